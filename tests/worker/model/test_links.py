"""Where a text's links lead."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smsfilter.worker.model.text.links import LINK, Link, hosts_in, hosts_named, links_in
from smsfilter.worker.model.text.triage import clean


def links(text):
    return links_in(text, *clean([text]))


@pytest.mark.parametrize(
    ("written", "hosts"),
    [
        ("https://mybank.com@203.0.113.9/", "203.0.113.9"),
        ("https://mybank.com:x@a@evil.top:8080", "evil.top"),
        ("https://mybank.com%2F@evil.top", "evil.top"),
        ("https://evil.top\\@mybank.com", "evil.top mybank.com"),
        ("mybank.com。phish。top", "mybank.com.phish.top"),
        ("mybank.com．phish｡top", "mybank.com.phish.top"),
        ("mybank.com%2Ephish%2Etop", "mybank.com.phish.top"),
        ("https://mybank.com.Phish.Top", "mybank.com.phish.top"),
        ("https://mybank.com_a.evil.top", "mybank.com_a.evil.top"),
        ("%65vil.com", "evil.com"),
        ("my\u200bbank.com", "mybank.com"),
        ("cafe\u0301.com", "xn--caf-dma.com"),
        ("https://пример.рф", "xn--e1afmkfd.xn--p1ai"),
        ("пример.рф", "xn--e1afmkfd.xn--p1ai"),
        ("http://例子.中国/a", "xn--fsqu00a.xn--fiqs8s"),
        ("mybаnk.com", "xn--mybnk-6ve.com mybank.com"),
        ("http://3405803785", "203.0.113.9"),
        ("http://0313.0.0161.011/a", "203.0.113.9"),
        ("0xCB.0.113.9/a", "203.0.113.9"),
        ("http://[2001:DB8::1]/a", "[2001:db8::1]"),
        ("evil dot com", "evil.com"),
        ("hxxp://evil[.]top", "evil.top"),
        ("Cl41m y0ur pr1ze at paypa1.com", "paypa1.com"),
        ("mybank.com/x?u=https://evil.top", "mybank.com evil.top"),
        ("mybank.com/x?u=https%3A%2F%2Fevil.top%2Fa", "mybank.com evil.top"),
        ("mybank.com/x?u=evil.top", "mybank.com evil.top"),
        ("mybank.com/out/evil.top", "mybank.com evil.top"),
        ("mybank.com/x,evil.top/a", "mybank.com evil.top"),
        ("mybank.com/x EVIL.TOP e.top/a e.top/b", "mybank.com evil.top e.top"),
        ("mybank.com/a.do?b=c mybank.com/bill.zip mybank.com/?to=a@b.com", "mybank.com"),
        ("here.https://mybank.com.Call us", "mybank.com"),
        ("(www.mybank.com.Thanks)", "www.mybank.com"),
        ("请访问mybank.cn。回复TD退订", "mybank.cn"),
        ("usps-help.top abcd.bid wxyz.uk mybank.de", "usps-help.top abcd.bid wxyz.uk mybank.de"),
        ("usps-track.help, visit mybank.in", "usps-track.help mybank.in"),
    ],
)
def test_a_host_is_what_a_browser_would_open(written, hosts):
    assert [link.host for link in links(f"Please see {written} today")] == hosts.split()


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.mybank.com", "mybank.com"),
        ("login.mybank.co.uk", "mybank.co.uk"),
        ("www.gov.uk", "gov.uk"),
        ("a.evil.github.io", "evil.github.io"),
        ("203.0.113.9", "203.0.113.9"),
    ],
)
def test_a_domain_is_the_part_that_someone_registered(host, domain):
    assert links(f"See {host}") == (Link(host, domain),)


@pytest.mark.parametrize(
    "written",
    [
        *("home.then", "ok.so", "done.call", "sorry.my", "AED.Top", "A/c.No", "DECLINED.CALL"),
        *("Rs500.Net", "N100.top", "67.17.info", "1.250.000.000", "12.03.2026", "2.1.0.4"),
        *("Rs.500/-", "1.5GB/day", "N200.Valid/week", "AVL.BAL.RS", "bill.pdf", "50%25"),
        *("help@mybank.com", "ann.co@mail.mybank.co.uk", "好的。谢谢", "http://", "г.Москва"),
    ],
)
def test_a_missing_space_a_figure_or_an_email_address_is_no_link(written):
    assert LINK not in clean([f"We said {written} up"])[0]


def test_a_link_that_cleaning_makes_unreadable_is_still_found():
    assert links("at 0313.0000.0161.011/a") == (Link("203.0.113.9", "203.0.113.9"),)
    assert links("f r e e  p r i z e at a.b.c.de/x")[0] == Link("a.b.c.de", "c.de")


PIECES = [
    *"aZ1 .。．/\\@:%-_,[]?=é中а\u0301\u200b\n\ud800ⓐ",
    *(
        "http://",
        "www.",
        ".com",
        ".top",
        ".Call",
        "%2E",
        "%41",
        "%C3%A9",
        "xn--",
        "0x1",
        "20.1.1.1",
    ),
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_cleaning_hides_no_link_from_campaigns_or_rules(text):
    [cleaned] = clean([text])
    hosts = {link.host for link in links_in(text, cleaned)}
    assert {host.removeprefix("www.") for host in hosts} >= {*hosts_in(text)}
    assert hosts_named(text, cleaned) >= hosts
