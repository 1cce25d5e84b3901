import json
from pathlib import Path

import openpyxl
import pytest

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.rule_file import open_rule_file

BOTH = ["a.example", "b.example"]
HOSTS = """\
# Title: scams, "all" of them
127.0.0.1 localhost
127.0.0.1\tlocalhost.localdomain local
255.255.255.255 broadcasthost
::1 localhost ip6-loopback
fe80::1%lo0 localhost
ff02::2 ip6-allrouters
0.0.0.0 0.0.0.0
#0.0.0.0 retired.example
0.0.0.0 a.example\tB.example # since May, see c.example
"""
LISTS = {
    "hosts": HOSTS,
    "hosts with tabs": "127.0.0.1\ta.example\n::\tb.example\n",
    "hosts from a spreadsheet": "0.0.0.0;a.example;\n0.0.0.0;b.example;\n",
    "adblock": "[Adblock Plus 2.0]\n! Home: c.example\n||a.example^\n||b.example^$doc,important\n",
    "adblock with bare hosts": "! Title: scams\na.example\n||b.example^$all\n",
    "links": "https://bank.example@a.example:8443/x,y?z=1;2\nhxxp://b[.]example\n",
    "links without a scheme": "a.example/pay\nb.example # new\n",
    "domains with notes": "a.example,Fake bank\nb.example\n",
    "a heading": "Scams of May\n\nDomains\na.example\nb.example\n",
    "a table": "Scams;;\nday;Phishing URL;brand\n1.10.2025;http://a.example/x;X\n2;b.example;Y\n",
    "a table with its own links": "phish_id,url,phish_detail_url,target\n"
    "9000001,http://a.example/,http://lists.example/1,Other\n"
    "9000002,http://b.example/,http://lists.example/2,Other\n",
    "a commented header": "#" * 40 + "\n# A dump\n" * 80 + "# id,added,url,tags,lists_link\n"
    '"3000001","2025-10-01","http://a.example/x","elf,mips","https://lists.example/1"\n'
    '"3000002","2025-10-01","http://b.example/x","","https://lists.example/2"\n',
    "no header": "2025-10-01,http://a.example/,URL\n2025-10-02,http://b.example/,Link\n",
    "a type of scam": "url,type\na.example,phishing\nb.example,malware\n",
    "json": json.dumps([{"id": 1, "url": f"http://{host}/x", "more": [{}]} for host in BOTH]),
    "json of strings": json.dumps(BOTH),
}


def entries(text, kind=None, name="list.txt", encoding="utf-8"):
    if text:
        Path(name).write_bytes(text.encode(encoding))
    with open_rule_file(name, kind) as file:
        assert file.is_list
        return [*file.entries]


def values(*arguments, **options):
    """Return each entry's value, or else the number of the line that was passed over."""
    return [one.fields.get("value", one.line) for one in entries(*arguments, **options)]


@pytest.mark.parametrize("kind", [None, "domain"])
@pytest.mark.parametrize("name", LISTS)
def test_every_form_of_list_gives_the_same_domains(name, kind):
    assert values(LISTS[name], kind) == BOTH
    assert values(LISTS[name].replace("\n", "\r\n"), kind, "list.csv", "utf-16") == BOTH


def test_a_hosts_file_in_a_workbook():
    book = openpyxl.Workbook()
    for line in HOSTS.splitlines():
        book.active.append(line.split())
    book.save("hosts.xlsx")
    assert values("", name="hosts.xlsx") == BOTH


@pytest.mark.parametrize(
    "line",
    [
        "@@||bank.example^",
        "bank.example##.banner",
        "bank.example,shop.example#@#.banner",
        "bank.example#$#body { top: 0 }",
        "||bank.example^$third-party",
        "||bank.example^$popup",
        "||bank.example^$doc,domain=shop.example",
        "||bank.example^$dnsrewrite=203.0.113.9",
        "||bank.example^$badfilter",
        "||bank.example/ads/banner.js",
        "||bank.example^*/ads",
        "||bank*.example^",
        "||bank.",
        "bank.example/ads/",
        "banner.gif",
        "/^bank\\.example$/",
        "203.0.113.9 bank.example",
    ],
)
def test_what_blocks_no_whole_site_is_passed_over(line):
    assert values(f"||a.example^\n{line}\n||b.example^\n") == ["a.example", 2, "b.example"]


@pytest.mark.parametrize(
    "line",
    [
        "help@bank.example",
        "0.0.0.0",
        "12015550123",
        "Updated daily",
        "203.0.113.0/24",
        "bank.example##.ad",
    ],
)
def test_what_is_no_link_is_passed_over(line):
    assert values(f"a.example\n{line}\nb.example\n") == ["a.example", 2, "b.example"]


@pytest.mark.parametrize(
    ("exception", "is_lifted"),
    [
        ("@@||pay.bank.example^", True),
        ("@@||bank.example^|", True),
        ("@@||eu.pay.bank.example^$important", True),
        ("||pay.bank.example^$badfilter", True),
        ("@@||www2.bank.example^", False),
        ("@@||pay.bank.example^$script,domain=shop.example", False),
    ],
)
def test_an_exception_lifts_the_rules_that_would_block_its_host(exception, is_lifted):
    assert values(f"||pay.bank.example^\n{exception}\n") == [is_lifted or "pay.bank.example", 2]


def test_a_table_can_call_a_link_harmless():
    assert values("url,type\na.example,phishing\nbank.example,benign\n") == ["a.example", 3]


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("https://bit.ly/3xYzAbc", "phrase bit.ly/3xYzAbc"),
        ("||forms.gle/aB3dE5fG7h^$all", "phrase forms.gle/aB3dE5fG7h"),
        ("wa.me/447700900123", "phrase wa.me/447700900123"),
        ("https://www.dropbox.com/s/k2j4h5g6/a?dl=1", "phrase dropbox.com/s/k2j4h5g6/a?dl=1"),
        ("https://zz.gd/4K5eLx", "phrase zz.gd/4K5eLx"),
        ("https://scam.weebly.com/login", "domain scam.weebly.com"),
        ("https://bit.ly.scam.example/3xYzAbc", "domain bit.ly.scam.example"),
        ("http://203.0.113.9:8080/x", "domain 203.0.113.9"),
        ("https://BIT.LY./", None),
        ("*.bit.ly", None),
        ("0.0.0.0 www.bit.ly", None),
        ("||t.co^", None),
        ("https://t.me/shop", None),
        ("https://github.com/someone/tool", None),
        ("https://docs.google.com/forms/", None),
        ("https://www.google.co.jp/url?q=a", None),
        ("https://forms.office.com/Pages/ResponsePage.aspx", None),
        ("https://www.weebly.com/login", None),
    ],
)
def test_a_shared_host_is_never_blocked_whole(line, rule):
    [entry] = entries(line)
    assert (None if entry.problem else "{kind} {value}".format(**entry.fields)) == rule


def test_a_list_never_blocks_a_whole_ending():
    found = entries("*.a.example\n*.top\n*.co.uk\n", "domain")
    assert [bool(entry.problem) for entry in found] == [False, True, True]


@pytest.mark.parametrize("kind", ["number", "sender"])
@pytest.mark.parametrize(
    "text",
    [
        "+12015550123,Loans\n+12015550124,Phone\n",
        "sep=;\nLoans;+12015550123\nPhone;+12015550124\n",
        "# Ours\n+12015550123 # Loans\n+12015550124 # Phone\n",
        '="+12015550123";Loans\n\'+12015550124;Phone\n',
        "2025-10-01\t+12015550123\tLoans\n2025-10-02\t+12015550124\tPhone\n",
        "Name,Company_Phone_Number,Type,Comment\nA,+12015550123,call,Loans\nB,+12015550124,,Phone",
    ],
)
def test_numbers_keep_their_notes(text, kind):
    assert [one.fields for one in entries(text, kind)] == [
        {"kind": kind, "value": "+12015550123", "note": "Loans"},
        {"kind": kind, "value": "+12015550124", "note": "Phone"},
    ]


def test_a_note_may_have_commas():
    listed = entries("+12015550123,Loans, cheap\n+12015550124,Reno\\, NV\n", "sender")
    assert [one.fields["note"] for one in listed] == ["Loans, cheap", "Reno, NV"]


def test_a_markdown_fence_around_a_list_is_no_sender():
    assert values("```csv\nPROMO\n+12015550123\n```\n", "sender") == ["PROMO", "+12015550123"]


def test_senders_may_be_names_but_a_header_is_none():
    assert values("PROMO\nWin, Inc\n+12015550123,Loans\n", "sender")[:2] == ["PROMO", "Win, Inc"]
    assert values("PROMO,Loans\nWIN,Prizes\n", "sender") == ["PROMO", "WIN"]
    assert values("Telefon;Notiz\n+12015550123;Kredit\n", "sender") == [1, "+12015550123"]
    assert entries("Sender,To\nPROMO,+12015550123\n")[0].fields["value"] == "PROMO"


def test_a_list_keeps_its_customers_and_expiries_and_shortens_a_long_note():
    [entry] = entries(f"url,customer,for,description,seen\na.example,acme,7d,{'x' * 999},May\n")
    assert (entry.fields["customer"], entry.fields["expires_in"]) == ("acme", "7d")
    assert entry.fields["note"] == "x" * 512


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("+12015550123,Loans\n", None, "--kind sender .* --kind number"),
        ("number,source url\n+12015550123,https://lists.example/1\n", None, "both domains and"),
        ("+12015550123,+12015550124\n", "sender", "several columns"),
        ("url,label\na.example,1\nbank.example,0\n", None, "0 or 1"),
        (HOSTS, "sender", "lists domains"),
    ],
)
def test_an_ambiguous_list_is_refused_with_the_cause(text, kind, cause):
    with pytest.raises(SmsFilterError, match=cause):
        entries(text, kind)
