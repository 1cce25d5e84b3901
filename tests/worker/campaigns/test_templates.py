"""A template stands for its texts: folding digits and paths hides no target and no disguise."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLE

from smsfilter.worker.campaigns.targets import targets_in
from smsfilter.worker.campaigns.templates import Templates
from smsfilter.worker.model.text.cleaning import DISGUISED
from smsfilter.worker.model.text.folding import readable
from smsfilter.worker.model.text.links import hosts_named
from smsfilter.worker.model.text.triage import clean

PIECES = [
    *[
        "Call ",
        "to ",
        "code ",
        " ",
        " ",
        " ",
        ".",
        ",",
        "/",
        "-",
        "@",
        "%",
        "。",
        "，",
        "?u=",
        "(",
        ")",
    ],
    *["0", "1", "47", "269", "2024", "07700900123", "+44 7700 900123", "(212) 555-0188", "٠١٢٣"],
    *[
        "https://",
        "www.",
        "bank.com",
        "evil",
        ".top",
        " dot com",
        "bit.ly/",
        "AbCd",
        "3xYz",
        "0x7f",
    ],
    *[
        "203.0.113.9",
        "3405803785",
        "%65",
        "xn--80ak6aa92e",
        "w1n",
        "pr",
        "ze",
        "f r 3 3",
        "快递",
        "ｗ",
    ],
]


def assert_as_if_unfolded(texts, templates):
    found = templates.of_each(texts)
    assert [one.cleaned for one in found] == readable(texts)
    for text, cleaned, template in zip(texts, clean(texts), found, strict=True):
        assert (template.targets_of(text, "GB"), template.hosts) == targets_in(
            text, cleaned, "GB"
        ), text
        assert template.hosts_named(text) == hosts_named(text, cleaned), text
        assert template.cleaned.startswith(DISGUISED) == cleaned.startswith(DISGUISED), text


def with_other_digits(text, rng):
    return re.sub("[0-9]", lambda _: rng.choice("0123456789"), text)


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join), st.randoms())
def test_a_template_has_the_targets_of_each_of_its_texts(text, rng):
    assert_as_if_unfolded([text, with_other_digits(text, rng)], Templates())


def test_so_have_those_of_the_sample():
    rng, templates = random.Random(0), Templates()
    for _ in range(3):
        assert_as_if_unfolded([with_other_digits(text, rng) for text, _ in SAMPLE], templates)


@pytest.mark.parametrize(
    ("one", "other", "is_shared"),
    [
        ("Your code is 482913", "Your code is 007145", True),
        ("Track it: https://shop.com/t/Ab3dE.", "Track it: https://shop.com/t/zQ9xx.", True),
        ("Call 07700 900123 now", "Call 07700 900456 now", True),
        ("See shop.com/login", "See shop.com/offer", False),
        ("See shop1.com/login", "See shop3.com/login", False),
        ("See http://203.0.113.9/", "See http://198.5.100.7/", False),
        ("You w1n a prize", "You w0n a prize", False),
    ],
)
def test_texts_share_a_template_only_if_they_differ_in_codes(one, other, is_shared):
    first, second = Templates().of_each([one, other])
    assert (first is second) == is_shared
