"""Messages and rules are found as people type and paste them."""

from support import HAM, SPAM

from smsfilter.producer import Message
from smsfilter.producer.editors.rule_search import matching
from smsfilter.producer.records.search import Query, find_page


def test_messages(site):
    noon = "2026-03-01T12:00:00"
    site.client.send_many(
        [
            Message("I won't be late", "a", "MyBank", recipient="+447700900123", sent_at=noon),
            Message("Late, I won\u2019t be", "b", "MyShop", recipient="+447800900123"),
            Message(HAM, "c", recipient="+33612345678"),
            *(Message(SPAM, name) for name in "xyz"),
        ]
    )
    site.drain()
    cases = [
        ({"recipient": "\u202a+44 7700 900123\u202c"}, "a"),
        ({"recipient": "\uff0b\uff14\uff14\uff17\uff17\uff10\uff10900123"}, "a"),
        ({"recipient": '"+447700900123",'}, "a"),
        ({"until": "2026-03-01 12:00:01 UTC"}, "a"),
        ({"text": "I won't be la\u2026"}, "ab"),
        ({"recipient": "+44*"}, "ab"),
        ({"recipient": "+4477"}, "a"),
        ({"recipient": "07800*"}, "b"),
        ({"sender": "my*"}, "ab"),
        ({"sender": "my"}, ""),
        ({"text": "won\u2019t"}, "ab"),
        ({"text": "won't"}, "ab"),
        ({"text": '"be late"'}, "a"),
        ({"text": "\u201cbe late\u201d I"}, "a"),
        ({"since": "2026-03-01", "until": "2026-03-01"}, "a"),
        ({"since": "2026-03-01", "until": "2026-03-01 11:00"}, ""),
        ({"campaign": site.record("z")["campaign"]}, "xyz"),
    ]
    for given, expected in cases:
        found, _ = find_page(site.store(), Query(**given), 50, None, 10)
        assert "".join(sorted(one.id for one in found)) == expected, given


def test_rules(site):
    add = site.client.rules.add
    number, domain = add("block", "sender", "+447700900123"), add("block", "domain", "fee.example")
    prefix, name = add("block", "recipient", "+43*"), add("allow", "sender", "Shop", note="Case 7")
    for region in (None, "GB"):
        for typed, rule in {
            "07700 900123": number,
            "www.fee.example": domain,
            "https://pay.FEE.example/x": domain,
            domain.id: domain,
            "+43 664 1234567": prefix,
            '"case 7"': name,
        }.items():
            assert matching(site.client.rules.list(), typed, region) == [rule], typed
    assert matching(site.client.rules.list(), "coffee.example", None) == []
