"""Senders in one form, and what a policy key or a rule may be."""

import re
from contextlib import suppress

import phonenumbers
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from smsfilter.store.policy.rules import duration_ms, new_rule
from smsfilter.store.policy.senders import canonical, digits_of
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
        *(("domain", suffix, "public suffix") for suffix in ("com", ".co.uk", "github.io", "top")),
        *(("domain", wide, "nearly everything") for wide in ("*.com", "*.uk", "*.co.uk")),
        *(("domain", odd, "not a domain") for odd in ("*.tpo", "evil.*", "*evil.com", "e*l.com")),
        *(
            ("phrase", pattern, "regular expression")
            for pattern in (
                *("free.*prize", "win(ner)?", r"\bfree\b", "prize|winner", "^Dear", "now$"),
                *("colou?r", "[Ff]ree", r"code \d+", "code [0-9]{6}", "(?i)free", "/prize/i"),
                *("prize*", "*prize*", "free * prize", "%prize%", "Dear {name}", "claim.+now"),
            )
        ),
        *(
            ("sender", pattern, "regular expression")
            for pattern in ("Promo.*", "^Promo", "A1|B2", "+4470xxxx", "+4470???", "+44[0-9]*")
        ),
        ("sender", "@mail.example", r"write \*@mail.example"),
        *(("sender", one, "a domain") for one in ("mail.example", "evil.com", "Parcel-Fee.top")),
        ("sender", "https://evil.com", "a link"),
        ("sender", "+4470", r"write \+4470\*"),
        ("sender", "+447700900000-+447700900999", "number alone"),
        ("sender", "07700900123 07700900124", "one number"),
        *(("sender", odd, "alone") for odd in ("a@b.com, c@d.com", "'Promo'", "Promo,Deals")),
        ("sender", "+4*", "nearly everything"),
        ("number", "+87121", "has no \\+"),
        ("customer", "acme*", "exact name"),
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
        ("recipient", "AT", r"\+43\*"),
        ("recipient", "234", r"as \+234"),
        *(("recipient", start, "country's code") for start in ("+999*", "978*")),
        ("recipient", "+44", "nearly everything"),
        ("subject", "hello", "can block only"),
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
        ("sender", "+4407700*", "+447700*"),
        ("sender", "447700900*", "+447700900*"),
        ("sender", "+1*", "+1*"),
        ("sender", "*@Mail.example", "*@mail.example"),
        ("sender", "Booking.com", "Booking.com"),
        ("sender", "+15551234567@sms.example", "+15551234567@sms.example"),
        *(("sender", one, one.lower()) for one in ("AD-650025", "M&S", "Dr. Oz", "McDonald's")),
        ("recipient", "+43", "+43*"),
        ("recipient", "0043*", "+43*"),
        ("customer", "Acme", "Acme"),
        ("domain", "*.TOP", "*.top"),
        ("domain", "*.github.io", "*.github.io"),
        *(
            ("phrase", plain, plain)
            for plain in (
                *("Won a prize? Call", "win 100$", "50% off", "dial *123#", "[Bank] notice"),
                *("bit.ly/abc?x=1", "Tel.+44 now", "wait...+1 more", "Disney+ free", "(free) gift"),
            )
        ),
        ("phrase", "लॉटरी", "लॉटरी"),
        ("phrase", " 发票 ", "发票"),
    ],
)
def test_a_value_is_stored_as_it_is_compared(kind, value, stored):
    rule = new_rule("block", kind, value, None, "GB")
    assert rule.value == stored
    assert new_rule("block", kind, stored, None, "GB") == rule  # So a list can be imported again.


@pytest.mark.parametrize(
    ("region", "value", "advice"),
    [
        ("US", "978*", "+1978*"),
        ("US", "1978*", "+1978*"),
        ("US", "900555*", "+1900555*"),
        ("US", "01143*", "start with +"),
        ("GB", "234*", "+234*"),
        ("GB", "770090*", "+44770090*"),
        ("GB", "87121*", "short codes whole"),
        ("IN", "9876*", "+919876*"),
        ("RU", "891612*", "+791612*"),
        ("RU", "7916*", "+7916*"),
    ],
)
def test_digits_that_the_region_would_misread_are_refused(region, value, advice):
    with pytest.raises(BadPolicyError, match=re.escape(advice)):
        new_rule("block", "sender", value, None, region)


def test_in_every_region_the_start_of_a_mobile_number_matches_it_or_is_refused():
    accepted = 0
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        if not (number := phonenumbers.example_number_for_type(region, PhoneNumberType.MOBILE)):
            continue
        whole = phonenumbers.format_number(number, PhoneNumberFormat.E164)
        national = digits_of(phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL))
        # Argentina dials its mobiles at home with other digits, which come after the area code.
        for written in (whole, national) if region != "AR" else (whole,):
            for length in range(3, len(written)):
                with suppress(BadPolicyError):
                    rule = new_rule("block", "sender", f"{written[:length]}*", None, region)
                    assert whole.startswith(rule.value[:-1]), (region, written[:length])
                    accepted += 1
    assert accepted > 2500


@pytest.mark.parametrize(
    ("words", "customer", "cause"),
    [
        ("reserve sender NovaBank", None, "needs the customer"),
        ("reserve sender Nova*", "nova", "whole name"),
        ("reserve sender ...", "nova", "a letter"),
        ("reserve domain nova.com", "nova", "only these: sender"),
        ("block customer acme", "other", "only one customer"),
        ("allow customer acme", None, "can allow only"),
    ],
)
def test_a_rule_with_the_wrong_customer_or_kind_is_refused(words, customer, cause):
    with pytest.raises(BadPolicyError, match=cause):
        new_rule(*words.split(), customer, None)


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
