"""Validate the value of a rule that matches a sender, a recipient or a customer.

Each `check_` function returns the value in the form to store. It raises BadPolicyError if the rule
would not match what its author probably meant.
"""

import re

from smsfilter.store.customers.customer import NO_CUSTOMER
from smsfilter.store.policy.number_plans import (
    calling_code_of,
    can_start_a_mobile,
    can_start_a_number,
    country_code,
    trunk_prefix,
)
from smsfilter.store.policy.senders import (
    SHORTEST_NUMBER,
    canonical_prefix,
    digits_of,
    is_number,
    to_keep,
)
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.policy.text_values import (
    MOST_DIGITS,
    TOO_WIDE,
    is_domain_name,
    is_regular_expression,
)

ANY_MAILBOX = "*@"  # In a rule, `*@` before a domain matches every mail address at that domain.
_SHORTEST_PREFIX, _AREA_DIGITS = 3, 3
_LONGEST_NAME = 11  # Mobile networks limit an alphanumeric sender name to this many characters.

_mail_address = re.compile(r"[^\s@,;<>\"]+@[\w.-]+")
_wildcard = re.compile(r"\d{3}[xX]{2,}$|\d(?:[?%#_]+|\.{2,}|…)$|\w\?{2}|^%|[A-Za-z]%$")
_number_and_more = re.compile(r"^\+\d|\d{7}\s|\s\+?\d{7}|^(?=.*\d{5}).*[,;#=\t'\"]")


def check_party(value: str, region: str | None, *, is_recipient: bool) -> str:
    """Validate a rule's sender or recipient, and return it in the form to store.

    The value may be a number, a short code, a name, a mail address, or `*@` and a mail domain.
    """
    if value.startswith(ANY_MAILBOX) and re.fullmatch(r"(?:[\w-]+\.)+[\w-]+", value[2:]):
        return value.casefold()
    if is_number(value):
        return _check_whole_number(value, region)
    _check_name(value)
    if is_recipient and len(value) == 2 and (code := country_code(value.upper())):
        raise BadPolicyError(f"give a country by its calling code, as +{code}*")
    if not is_domain_name(value):
        return to_keep(value, region)
    if is_recipient or value.islower() or len(value) > _LONGEST_NAME:
        may_be_a_name = len(value) <= _LONGEST_NAME and not is_recipient
        raise BadPolicyError(
            "that is a domain; for links to it, use `block domain`, and for its mail addresses, "
            f"write *@{value}"
            + f". For a sender with that very name, write {value.title()}"
            * may_be_a_name
        )
    # Keep the capitals of a sender name that looks like a domain. Such a name is accepted only if
    # it has a capital letter: Amazon.com, but not amazon.com. If it were stored in lower case, the
    # rule would be refused when it is exported and imported again.
    return value


def check_prefix(value: str, region: str | None, *, needs_country: bool = False) -> str:
    """Validate a rule's prefix of numbers or names, such as +4470*, and return the form to store.

    With `needs_country`, a prefix of digits must begin with a real country's calling code, or with
    the 0 of a national number.
    """
    written = value[:-1].strip()
    if not is_number(written):
        _check_name(written, as_typed=value)
    start = canonical_prefix(written, region)
    is_a_country = _is_country_code(start)
    at_home = start.removeprefix(f"+{country_code(region)}") if region else start
    is_short = sum(map(str.isalnum, start)) < _SHORTEST_PREFIX and not is_a_country
    if is_short or len(at_home) < 2:
        raise BadPolicyError(
            f"so short a prefix {TOO_WIDE}; give more of it, or another country's code, as +43*"
        )
    if is_number(written):
        if len(digits_of(start)) > MOST_DIGITS:
            raise BadPolicyError("no phone number has so many digits")
        if region and "+" not in written and not written.startswith("00"):
            _refuse_unclear_digits(digits_of(written), start, region)
        if needs_country and not (calling_code_of(start) or start.startswith("0")):
            raise BadPolicyError("start the prefix with + and a country's code, as in +43*")
    return f"{start}*"


def check_blocked_recipient(value: str, region: str | None) -> str:
    """Validate the value of a `block recipient` rule, and return it in the form to store.

    A bare country code, such as +43, becomes the prefix +43*.
    """
    if _is_country_code(f"+{value}"):
        raise BadPolicyError(f"write a country's code with its plus, as +{value}")
    if _is_country_code(value) or value.endswith("*"):
        return check_prefix(value.removesuffix("*") + "*", region, needs_country=True)
    return check_party(value, region, is_recipient=True)


def check_reserved_name(value: str, region: str | None) -> str:
    """Validate the value of a `reserve sender` rule, and return it in the form to store.

    The value is a sender's name, short code or number that only certain customers may use.
    """
    if "*" in value:
        raise BadPolicyError("only a whole name can be reserved, with no *")
    if not any(map(str.isalnum, value)):
        raise BadPolicyError("a name needs a letter or a digit")
    if is_number(value):
        return _check_whole_number(value, region)
    _check_name(value)
    if is_domain_name(value) and len(value) > _LONGEST_NAME:
        raise BadPolicyError("that is a domain, and too long to be a sender's name")
    return to_keep(value, region)


def check_customer(value: str) -> str:
    """Validate the customer's name in a rule, and return it unchanged, as it must match exactly."""
    if value.startswith("*") or value.endswith("*"):
        raise BadPolicyError("a customer is matched by its exact name, with no *")
    if value == NO_CUSTOMER:
        raise BadPolicyError("those messages name no customer; block their sender or their link")
    return value


def _is_country_code(value: str) -> bool:
    """Return whether a value is exactly a plus and a country's calling code, such as +43."""
    return 1 < len(value) <= len("+999") and value[1:] == calling_code_of(value)


def _check_whole_number(value: str, region: str | None) -> str:
    digits = digits_of(value)
    if len(digits) > MOST_DIGITS:
        raise BadPolicyError("no phone number has so many digits; give one number alone")
    if "+" in value and len(digits) < SHORTEST_NUMBER:
        advice = f"; for all that start so, write +{digits}*" * bool(calling_code_of(f"+{digits}"))
        raise BadPolicyError(f"that is too short for a phone number{advice}")
    return to_keep(value, region)


def _check_name(name: str, as_typed: str | None = None) -> None:
    """Refuse a sender's or recipient's name that looks like a pattern, a link or a list.

    No real name looks like that, so a rule with such a name would never match.
    """
    if is_regular_expression(as_typed or name) or _wildcard.search(name):
        raise BadPolicyError(
            "that is a regular expression or has a wildcard; the only patterns are a prefix, as "
            "in +4470*, and a mail domain, as in *@mail.example"
        )
    if "*" in name:
        raise BadPolicyError(
            "a * can stand only at the end, as in +4470*, or for a mailbox, as in *@mail.example"
        )
    if name.startswith("@") and "." in name:
        raise BadPolicyError(f"no address starts with @; for all at that domain, write *{name}")
    if re.search(r"://|\w\.\w+/", name):
        raise BadPolicyError("that is a link; for links in the text, use `block domain`")
    if _number_and_more.search(name) and not _mail_address.fullmatch(name):
        raise BadPolicyError("that is a number with something else; give the number alone")
    if re.search(r"\w[,;] ?\S+@|^([\"']).*\1$|\w,\w", name):
        raise BadPolicyError("give one name or address alone, with no quotes around it")


def _refuse_unclear_digits(digits: str, start: str, region: str) -> None:
    """Raise BadPolicyError if a rule's prefix, typed without a plus, is ambiguous in `region`.

    Such digits could begin a short code, a national number or an international number. In the US,
    415* is refused: it would match only short codes, but its author may mean +1415*. `start` is how
    `canonical_prefix` read the digits: unchanged for a short code, or as +DIGITS for a phone
    number.
    """
    trunk, code = trunk_prefix(region), str(country_code(region))
    if trunk.startswith("0") and digits.startswith(trunk):
        return
    # To read the digits as a national number, strip the trunk prefix and any 0 after it. The 0 is
    # for Belarus, where national numbers are dialled with 8 and then 0.
    national = f"+{code}{re.sub(f'^{trunk}0?', '', digits) if trunk else digits}"
    area = national[: 1 + len(code) + _AREA_DIGITS]
    # Decide whether the digits could begin a national number. Where national numbers start with 0,
    # people drop that 0 only from mobile numbers (7700 for 07700 in Britain). So in those countries
    # the digits count as national only if a mobile number can begin with them.
    may_be_national = can_start_a_mobile(area) or (trunk != "0" and can_start_a_number(area))
    meant = national if may_be_national else None
    if start == digits:
        is_at_home = digits.startswith(code) and can_start_a_mobile(f"+{digits}")
        meant = meant or (f"+{digits}" if is_at_home or _is_country_code(f"+{digits}") else None)
        is_clear = not meant
    elif start == national:
        is_clear = may_be_national
    elif digits.startswith(code):
        is_clear = can_start_a_number(start[: len(area)])
    else:
        is_clear = not may_be_national and can_start_a_number(start)
    if not is_clear:
        reading = "short codes" if start == digits else f"numbers that start with {start}"
        advice = f"write {meant}*" if meant else "start with + and the country's code"
        if meant != f"+{digits}" and _is_country_code(f"+{digits}"):
            advice += f", or +{digits}* for the country with that code"
        raise BadPolicyError(
            f"with the region {region}, those digits would match only {reading}; for phone "
            f"numbers, {advice}, and give short codes whole"
        )
