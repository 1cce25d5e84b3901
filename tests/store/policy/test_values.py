"""Senders in one form, and what a policy key or a rule may be."""

import phonenumbers
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from smsfilter.store.policy.rules import duration_ms, new_rule
from smsfilter.store.policy.senders import canonical
from smsfilter.store.policy.terms import BadPolicyError, check_value


@pytest.mark.parametrize("region", [None, "GB", "US", "DE", "IN", "NG", "CN"])
@pytest.mark.parametrize(
    "written",
    ["+447700900123", "447700900123", "00447700900123", " +44 (0)7700-900 123", "+٤٤٧٧٠٠٩٠٠١٢٣"],
)
def test_a_number_with_its_country_code_is_one_sender_in_any_region(written, region):
    assert canonical(written, region) == "+447700900123"


def test_every_regions_mobile_numbers_are_one_sender_in_every_form():
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number_for_type(region, PhoneNumberType.MOBILE)
        if not number or len(str(number.national_number)) < 8:
            continue
        whole = phonenumbers.format_number(number, PhoneNumberFormat.E164)
        national = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
        forms = (whole, whole[1:], f"00{whole[1:]}", national)
        assert [canonical(form, region) for form in forms] == [whole] * 4, region


@pytest.mark.parametrize(
    ("written", "expected"),
    [("7726", "7726"), ("080600", "080600"), ("GTBank ", "gtbank"), ("НSBC", "нsbc"), ("-", "-")],
)
def test_short_codes_and_names_lose_only_their_case(written, expected):
    assert canonical(written, "GB") == expected


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        *(("domain", suffix, "public suffix") for suffix in ("com", ".co.uk", "*.github.io")),
        *(
            ("domain", bad, "not a domain")
            for bad in ("a b.com", "a@b.com", "1.2.3", "*", "a..com")
        ),
        *(("phrase", short, "nearly everything") for short in ("ok", "t h e", "!!!!!", "的")),
        ("domain", "https://docs.google.com/forms/d/abc", "every link to its host"),
        ("phrase", "https://", "nearly everything"),
        *(("sender", odd, "number alone") for odd in ("+447700900123,Bob", '="07700900124"')),
        ("sender", "447700900125.0", "spreadsheet"),
        ("phrase", "123456", "as a number"),
        ("phrase", " ", "empty"),
        ("phrase", "x" * 513, "too long"),
        ("number", "2026", "one-time codes"),
        ("number", "call me", "not a phone number"),
        *(
            ("sender", wide, "nearly everything")
            for wide in ("*", "+*", "+44*", "447*", "07*", "0*", "a*")
        ),
        ("sender", "+44*0", "only at the end"),
        ("sender", "4.47701E+11", "spreadsheet"),
        ("sender", "\udcff", "UTF-8"),
        ("recipient", "+447700900123", "can block only"),
    ],
)
def test_a_rule_that_is_too_wide_or_makes_no_sense_is_refused(kind, value, cause):
    with pytest.raises(BadPolicyError, match=cause):
        new_rule("block", kind, value, None, "GB")


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        ("domain", "https://Evil.co.uk:8080/", "evil.co.uk"),
        ("domain", "*.evil.com.", "evil.com"),
        ("domain", "pаypal.com", "xn--pypal-4ve.com"),
        ("domain", "203.0.113.9", "203.0.113.9"),
        ("domain", "http://0xCB007109/", "203.0.113.9"),
        ("domain", "%65vil。com", "evil.com"),
        ("domain", "cafe\u0301.com", "xn--caf-dma.com"),
        ("number", "0906 170 1461", "+449061701461"),
        ("sender", "070*", "+4470*"),
        ("sender", "+44 (0)7700*", "+447700*"),
        ("phrase", "लॉटरी", "लॉटरी"),
        ("phrase", " 发票 ", "发票"),
    ],
)
def test_a_value_is_stored_as_it_is_compared(kind, value, stored):
    assert new_rule("block", kind, value, None, "GB").value == stored


@pytest.mark.parametrize("key", ["mode", "spam_threshold", "max_blocked_ham", "region", "holds"])
@pytest.mark.parametrize("value", ["", "nan", "inf", -0.1, 1.5, "x%", "101%", "UK", None, True])
def test_a_bad_value_names_its_key(key, value):
    with pytest.raises(BadPolicyError, match=f"^{key} must be"):
        check_value(key, value)


@pytest.mark.parametrize(
    "duration", ["", "24", "0h", "-1d", "1y", "9999d", 0, float("nan"), [1], True]
)
def test_a_bad_duration(duration):
    with pytest.raises(BadPolicyError, match="duration"):
        duration_ms(duration)
