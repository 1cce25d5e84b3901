"""Which messages a rule matches."""

import random

import pytest
from disguises import DISGUISES
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from smsfilter.store.learning.lessons import Unlabelled
from smsfilter.store.policy.rules import Rule, identified, new_rule
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.screening import screen_to_try

NO_VARIANTS = Standings()
NO_CAMPAIGNS = Campaigns()


def rulebook(*rules, region=None):
    book = Rulebook()
    book.set_policy(StoredPolicy(live={None: {"region": region}}))
    book.replace_rules(rules)
    return book


def rule(kind, value, action="block", customer=None, region=None):
    return new_rule(action, kind, value, customer, region)


def match(book, text="hello", now=0, **fields):
    steps = [Unlabelled(text, "m", **fields)]
    return screen_to_try(steps, book, NO_CAMPAIGNS, NO_VARIANTS, now)[1].matches.get("m")


CASES = {
    ("domain", "evil.top"): (
        [
            "evil.top",
            "Pay at https://a.b.EVIL.top:81/x?y now",
            "see (evil.top).",
            "hxxp://evil[.]top",
            "请访问evil.top领取",
            "http://bank.com@evil.top/",
            "go...evil.top...now",
            "Pay at evil.top.Reply STOP",
            "evil.top-reply stop",
            "see evil.Top",
            "see evil。Top",
            "write to a@evil.top",
            "ref_evil.top",
            "evil。top",
            "%65vil.top",
            "https://mybank.com%2Eevil%2Etop",
            "mybank.com/x?u=https%3A%2F%2Fevil.top%2Fa",
            "https://evil.top\\@mybank.com",
        ],
        [
            "notevil.top",
            "not-evil.top",
            "evil.top.example.com",
            "evil.tops",
            "evil top",
            "evii.top",
            "𝐇𝐞𝐥𝐥𝐨 𝐲𝐨𝐮, see evil.top.uk and evii.top",
        ],
    ),
    ("domain", "paypa1.com"): (["Cl41m y0ur pr1ze at paypa1.com"], ["paypal.com", "paypai.com"]),
    ("domain", "pаypal.com"): (["at pаypal.com", "xn--pypal-4ve.com"], ["at paypal.com"]),
    ("domain", "café.com"): (["at cafe\u0301.com", "at CAFÉ.com"], ["at cafe.com"]),
    ("domain", "пример.рф"): (["https://пример.рф", "xn--e1afmkfd.xn--p1ai"], ["пример.ru"]),
    ("domain", "evil.internal"): (["at a.evil.internal now"], []),
    ("domain", "203.0.113.9"): (
        [
            "http://203.0.113.9/a",
            "at 203.0.113.9.Reply",
            "https://mybank.com@203.0.113.9/",
            "http://3405803785",
            "http://0xCB007109/a",
            "http://0313.0.0161.011/",
            "0xcb.0.113.9",
        ],
        ["203.0.113.91", "call 3405803785"],
    ),
    ("number", "+449061701461"): (
        [
            "call 09061701461.",
            "Call 0906 170 1461 2 claim",
            "by 12.03 +44 (0)906-170-1461",
            "tel:00449061701461",
            "09061–701/461",
            "٠٩٠٦١٧٠١٤٦١",
        ],
        ["09161701461", "ref 909061701461", "090617014610", "0906, 170, 1461", "+91 90617 01461"],
    ),
    ("number", "87121"): (
        [
            "Txt WIN to 87121!",
            "on 12 87121",
            "to 87 121",
            "871-21 2 claim",
            "8 7 1 2 1",
            "87 121 150p",
        ],
        [
            *("code 187121", "187 121", "87 1210", "+91 98765 87121", "call 020 87 121 555"),
            *("Balance 87121.50", "87 121,50 EUR", "87 121 000", "87.121 TL", "87,121", "8/7/121"),
        ],
    ),
    ("number", "600 123"): (["to 600123", "to 60 01 23"], ["to 00123", "1600 123"]),
    ("domain", "*.top"): (
        ["see https://a.b.TOP/x", "at parcel.top now", "hxxp://fee[.]top"],
        ["paid 20 AED.Top up now", "https://top.com", "https://a.top.example.com", "on top"],
    ),
    ("domain", "*.github.io"): (["https://fee.github.io/a"], ["https://other.io/github.io"]),
    ("phrase", "free mail"): (
        ["FREE  Mail!", "a free-mail b", "fréé mail", "freemail", "free maiI"],
        ["carefree mail", "free mails", "free the mail", "free mall"],
    ),
    ("phrase", "you won"): (["'You won'"], ["If you won’t come"]),
    ("phrase", "you've £1000 große"): (["youve £1,000 GROSSE"], []),
    ("phrase", "therapist"): (["a therapist"], ["the rapist"]),
    ("phrase", "代开发票"): (["本司代开发票请", "代*开*发*票"], ["代开的发票"]),
    ("phrase", "win £500"): (["WIN £500!"], ["win 500", "win £900"]),
}


@pytest.mark.parametrize(("kind", "value"), CASES)
def test_what_a_rule_on_the_text_matches(kind, value):
    book, (matching, others) = rulebook(rule(kind, value), region="GB"), CASES[kind, value]
    assert [text for text in matching + others if match(book, text)] == matching


def test_an_ipv6_address_matches_however_it_is_written():
    book = rulebook(rule("domain", "[2001:db8::1]"))
    assert match(book, "see http://[2001:DB8:0::1]/a")
    assert not match(book, "see http://[2001:db8::2]/a")


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_phrase_is_seen_through_every_disguise(disguise):
    text = DISGUISES[disguise]("Please claim your mystery prize before midnight", random.Random(0))
    assert match(rulebook(rule("phrase", "claim your mystery prize")), text)


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize(
    ("kind", "value"), [("domain", "parcel-fee.com"), ("number", "09061701461")]
)
def test_a_domain_and_a_number_are_seen_through_disguises(disguise, kind, value):
    text = "Your parcel waits, visit http://parcel-fee.com/pay or call 09061701461 today"
    assert match(rulebook(rule(kind, value)), DISGUISES[disguise](text, random.Random(0)))


@pytest.mark.parametrize(
    ("value", "matching", "others"),
    [
        ("07700 900123", ["+447700900123", "447700900123", "07700900123"], ["+447700900124"]),
        ("+4470*", ["00447012345678", "070 1234 5678"], ["+447112345678", "4470"]),
        ("806*", ["80600"], ["18060", "+8061234567"]),
        ("Promo*", ["PROMO-1", "promo"], ["MyPromo"]),
        ("+43*", ["+436641234567", "00436641234567", "436641234567"], ["+447700900123", "43111"]),
        ("+1*", ["+12025550143", "12025550143"], ["07700900123", "12345"]),
        (
            "*@mail.example",
            ["Ann@Mail.example"],
            ["a@gmail.example", "mail.example", "a@b.example"],
        ),
        ("87 121", ["87121"], ["871210"]),
        ("Booking.com", ["BOOKING.COM"], ["Booking"]),
        ("HSBC", ["hsbc "], ["НSBC", "HSBC1"]),
    ],
)
def test_what_a_rule_on_the_sender_matches(value, matching, others):
    book = rulebook(rule("sender", value, "allow"), region="GB")
    assert [name for name in matching + others if match(book, sender=name)] == matching
    assert not match(book, recipient=matching[0])


def test_a_region_that_is_set_later_applies_to_the_rules_that_are_there():
    book = rulebook(rule("sender", "07700900123"))
    assert not match(book, sender="+447700900123")
    book.set_policy(StoredPolicy(live={None: {"region": "GB"}}))
    assert match(book, sender="+447700900123")


@pytest.mark.parametrize(
    ("region", "value", "sender"),
    [
        ("US", "415555*", "4155550123"),
        ("IN", "98765*", "9876543210"),
        ("US", "2125550199", "+12125550199"),
    ],
)
@pytest.mark.parametrize("is_region_first", [True, False])
def test_national_digits_need_no_leading_zero(region, value, sender, is_region_first):
    book = rulebook(
        rule("sender", value, region=region if is_region_first else None), region=region
    )
    assert [bool(match(book, sender=name)) for name in (sender, "+41555501234")] == [True, False]


def test_a_block_rule_wins_and_each_has_its_customer_and_its_time():
    block = replace(rule("phrase", "prize", customer="acme"), expires_at=10)
    book = rulebook(block, rule("recipient", "+15551234567", "allow"))
    fields = {"text": "a prize", "recipient": "15551234567"}
    assert match(book, customer="acme", now=9, **fields).rule == block.id
    for other in ({"customer": "acme", "now": 10}, {"customer": "other"}, {}):
        found = match(book, **fields, **other)
        assert (found.verdict, found.reason) == ("ham", "rule")
    book.update({block.id: None})
    assert match(book, customer="acme", **fields).verdict == "ham"


@pytest.mark.parametrize("value", ["+43", "+43664*", "0043 664 1234567"])
def test_a_recipient_is_blocked_by_its_country_its_prefix_or_its_number(value):
    book = rulebook(rule("recipient", value, region="GB"), region="GB")
    assert match(book, recipient="436641234567").verdict == "spam"
    assert not match(book, recipient="07700900123", sender="+436641234567")


def test_a_customer_is_blocked_by_its_exact_name_until_the_rule_expires():
    block = replace(rule("customer", "Acme"), expires_at=10)
    book = rulebook(block, rule("sender", "Shop", "allow"))
    assert match(book, customer="Acme", sender="Shop", now=9).rule == block.id
    assert not any(match(book, customer=other) for other in ("acme", "Acme2", None))
    assert not match(book, customer="Acme", now=10)
    assert block.id != rule("customer", "acme").id


LOOK_ALIKES = ["NovaBank", "N0vaBank", "Nova Bank", "NovaBank.", "NоvаBank", "ΝovaBank", "NóvaBänk"]


@pytest.mark.parametrize("sender", LOOK_ALIKES)
def test_only_its_holders_may_use_a_reserved_name_or_a_look_alike(sender):
    held = [rule("sender", "NovaBank", "reserve", holder) for holder in ("nova", "agency")]
    book = rulebook(*held)
    assert [match(book, sender=sender, customer=one) for one in ("nova", "agency")] == [None] * 2
    for other in ("reseller", None):
        found = match(book, sender=sender, customer=other)
        assert (found.verdict, found.reason) == ("spam", "rule")
    book.update({held[1].id: None})
    assert match(book, sender=sender, customer="agency").rule == held[0].id


def test_a_reservation_covers_no_other_name_and_a_short_code_has_no_look_alikes():
    book = rulebook(*(rule("sender", one, "reserve", "nova") for one in ("NovaBank", "80555")))
    others = ["Nova", "NovaBanks", "BOSSS", "+447700900123", "xn--😀", "xn--zz", "...", None]
    assert [one for one in [*others, "80 555"] if match(book, sender=one)] == ["80 555"]


def test_a_reservation_wins_over_an_allow_rule_and_spares_no_holder_a_block_rule():
    held = replace(rule("sender", "NovaBank", "reserve", "nova"), expires_at=10)
    block = rule("phrase", "prize")
    book = rulebook(held, block, rule("sender", "NovaBank", "allow"))
    assert match(book, sender="NovaBank").rule == held.id
    assert match(book, sender="NovaBank", customer="nova").verdict == "ham"
    assert match(book, "a prize", sender="NovaBank", customer="nova").rule == block.id
    assert match(book, sender="NovaBank", now=10).verdict == "ham"


def test_stored_rules_that_would_now_be_refused_still_load_and_match_as_they_did():
    stored = [
        identified(Rule("", "block", kind, value, kind == "sender" and value.endswith("*")))
        for kind, value in [
            *(("sender", one) for one in ("978*", "+900555*", "@mail.example", "bol.com", "+4470")),
            ("phrase", "free.*prize"),
            ("number", "+87121"),
        ]
    ]
    book = rulebook(*stored, region="US")
    assert all(match(book, sender=name) for name in ("97812", "Bol.com"))
    assert match(book, "a free prize")
    assert not match(book, sender="9785550123")


def test_an_overlay_leaves_its_rulebook_as_it_was():
    book = rulebook(rule("sender", "NovaBank", "reserve", "nova"))
    overlay, added = book.overlay(), rule("sender", "NovaBank", "reserve", "agency")
    overlay.update({added.id: added})
    fields = {"sender": "NovaBank", "customer": "agency"}
    assert match(book, **fields)
    assert not match(overlay, **fields)
    assert match(overlay, sender="NovaBank")


WORDS = st.lists(st.sampled_from(["aaaa", "bbbb", "cccc"]), min_size=1, max_size=6).map(" ".join)


@given(st.lists(WORDS, max_size=4), WORDS)
def test_phrases_match_as_a_plain_search_does(phrases, text):
    book = rulebook(*(rule("phrase", phrase) for phrase in phrases))
    assert bool(match(book, text)) == any(phrase in text for phrase in phrases)


@given(st.text(st.sampled_from("ab1.-+ ()发\u0660\u200b/"), min_size=1, max_size=40))
def test_no_text_trips_the_scanner(text):
    book = rulebook(*(rule(*key) for key in CASES))
    assert not match(book, text)


@pytest.mark.parametrize(
    ("text", "is_blocked"),
    [("Get your fr33 prize", True), ("Get your Fr33 pr1z3!", True), ("Code FR33 PR1Z3X", False)],
)
def test_a_phrase_is_found_with_digits_at_the_edges_of_its_words(text, is_blocked):
    assert bool(match(rulebook(rule("phrase", "free prize")), text)) == is_blocked
