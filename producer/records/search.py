"""Search the records of messages, newest first.

A search scans the records. There is no index, because updating one would slow down every message.
"""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, get_args

from msgspec import Struct

from smsfilter.producer.records.mentions import folded, plainly
from smsfilter.store.messages.entries import VerdictName
from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import Record, pages_back, read_records
from smsfilter.store.policy.rules import check_words, duration_ms
from smsfilter.store.policy.senders import (
    SHORTEST_NUMBER,
    canonical,
    canonical_prefix,
    digits_of,
    is_number,
    number_parts,
    spellings,
)
from smsfilter.store.policy.stored import read_policy
from smsfilter.store.policy.terms import BadPolicyError, Policy
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import read_campaigns

# To find a phone number in a text, only the number's last `_LAST_DIGITS` digits are compared, so
# that a country code or a leading 0 makes no difference: "+447700900123" finds "07700 900123".
_LAST_DIGITS = 9
# In a search by sender or recipient, a number that starts with + or 0 and has fewer than
# `_SHORTEST_WHOLE` digits is treated as a prefix: "+4477" finds "+447700900123".
_SHORTEST_WHOLE = 10
_phrase_or_word = re.compile(r'"\s*([^"]*[^"\s])\s*"|([^"\s]+)')
_CHOICES = {"verdict": get_args(VerdictName), "label": get_args(Label)}

Test = Callable[[Record], object]


class Query(Struct, kw_only=True):
    """The filters of a search for messages. A message must match every filter that is set."""

    id: str | None = None
    sender: str | None = None
    recipient: str | None = None
    customer: str | None = None
    # `text` holds words that a message must all contain, in any order and in any case. Words in
    # double quotes must appear as a phrase.
    text: str | None = None
    verdict: str | None = None
    reason: str | None = None
    label: str | None = None
    campaign: str | None = None
    # `since` and `until` are each an age such as "2h", or a UTC time such as "2030-01-31 09:00".
    since: str | None = None
    until: str | None = None


class Found(NamedTuple):
    """One result of a search: a message's id, its record, and its position among the records."""

    id: str
    record: Record
    # Pass `position` as the `before` argument of `search` to continue with older messages.
    position: int


class Party:
    """Matches a sender, recipient or reporter, however the number or name is written.

    For example, in the region GB, "07700 900123" matches "+447700900123".
    """

    def __init__(self, store: Store, name: str) -> None:
        name = plainly(name) if is_number(plainly(name)) else name
        stored, self._name = read_policy(store), check_words("number or name", name)
        self._policy = Policy(stored.terms(), stored.customers())
        self._digits = digits_of(name) if is_number(name) else ""
        self._ending, self._folded = self._digits[-2:], self._name.casefold()
        # In a search for the numbers that start with a prefix, `_starts` caches that prefix in
        # international form for each region: "0770" is "+44770" in Britain but "+33770" in France.
        self._starts: dict[str | None, str] = {}

    def regions(self) -> set[str | None]:
        """Return every `region` (country) that the policy sets, for the namespace or a customer."""
        return {terms.region for terms in (self._policy.terms, *self._policy.customers.values())}

    def spellings(self) -> set[str]:
        return spellings(self._name, self.regions())

    def is_written(self, name: str | None, customer: str | None) -> bool:
        """Return whether `name`, from a message, is the number or sender name being searched for.

        A number with no country code is interpreted in the region of the message's `customer`.
        """
        if not name or not self._may_be(name):
            return False
        region = self._policy.terms_for(customer).region
        own = {canonical(self._name, one) for one in (region, self._policy.terms.region)}
        return canonical(name, region) in own

    def is_like(self, name: str | None, customer: str | None) -> bool:
        """Return whether `name`, from a message, may be the number or sender name searched for.

        This accepts all that `is_written` does, and one more case. If no region is set for the
        message's `customer`, a number without a country code matches the same number with any
        country code. For example, "07700900123" matches "+447700900123".
        """
        if not name or not self._may_be(name):
            return False
        if self.is_written(name, customer):
            return True
        if self._policy.terms_for(customer).region or not (self._digits and is_number(name)):
            return False
        short, long = sorted((name, self._name), key=lambda one: len(digits_of(one)))
        ending = digits_of(short).lstrip("0")
        return (
            "+" not in short and len(ending) >= SHORTEST_NUMBER and digits_of(long).endswith(ending)
        )

    def begins(self, name: str | None, customer: str | None) -> bool:
        """Return whether `name`, a message's sender or recipient, starts with the searched prefix.

        The prefix is the name that this `Party` was made with. Numbers are interpreted in the
        region of the message's `customer`.
        """
        if not (name and self._digits):
            return bool(name and name.strip().casefold().startswith(self._folded))
        region = self._policy.terms_for(customer).region
        if not (start := self._starts.get(region)):
            start = self._starts[region] = canonical_prefix(self._name, region)
        whole = canonical(name, region)
        # With no region, the country of a prefix such as "0770" is unknown. So it matches numbers
        # that are written that way ("07700900123"), and also international numbers that have 770
        # after any country code ("+447700900123").
        if start.startswith("0"):
            return whole.startswith(start) or number_parts(whole)[2].startswith(start[1:])
        return whole.lstrip("+").startswith(start.lstrip("+"))

    def _may_be(self, name: str) -> bool:
        """Return False if a quick check shows that `name` is not the number or name searched for.

        The exact comparison normalises each name with `canonical`, which is too slow to run on a
        million names. So this check comes first.
        """
        if not self._digits:
            return self._folded in name.casefold()
        if name[-SHORTEST_NUMBER:].isdecimal() and name.isascii():
            return name.endswith(self._digits[-SHORTEST_NUMBER:])
        return not name[-1].isalpha() and digits_of(name).endswith(self._ending)


def search(store: Store, query: Query, before: int | None = None) -> Iterator[Found | int]:
    """Yield a `Found` for each record that matches the query, newest first.

    After each page of records, also yield an int: the position that the search has reached. A
    caller can stop there, and later pass that position as `before` to continue.
    """
    since_ms, tests = _time_ms(query.since) if query.since else 0, _tests(store, query)
    firsts = _first_messages(store, query.campaign.strip()) if query.campaign else set()
    if query.id:
        [record] = read_records(store, [check_words("id", query.id) and query.id])
        _put_in_campaign([query.id], [record], firsts, query.campaign)
        if record and not record.early and all(test(record) for test in tests):
            yield Found(query.id, record, 0)
        return
    for first, ids, records in pages_back(store, before, since_ms):
        _put_in_campaign(ids, records, firsts, query.campaign)
        matches = [(at, r) for at, r in enumerate(records) if r and not (r.is_so_far or r.early)]
        for test in tests:
            matches = [pair for pair in matches if test(pair[1])]
        yield from (Found(ids[at], record, first + at) for at, record in reversed(matches))
        yield first


def find_page(
    store: Store, query: Query, limit: int, before: int | None, patience_s: float
) -> tuple[list[Found], int | None]:
    """Return up to `limit` matching records, and the position from which to continue the search.

    The position is None if the search has ended. After `patience_s` seconds, the search returns
    early if it has found at least one match.
    """
    found, until = list[Found](), time.monotonic() + patience_s
    for item in search(store, query, before):
        if isinstance(item, int):
            if found and time.monotonic() > until:
                return found, item
        elif len(found) == limit:
            return found, item.position + 1
        else:
            found.append(item)
    return found, None


def as_shown(message_id: str, record: Record) -> dict[str, Any]:
    """Return a record's publicly documented fields as a dict, for output."""
    names = "text sender recipient customer verdict score model reason rule campaign variant label"
    more = "imitates audit reporter is_released was_delivered"
    fields = {name: getattr(record, name) for name in (*names.split(), *more.split())}
    return {"id": message_id, "sent_at": record.time_ms, **fields}


def _first_messages(store: Store, campaign: str) -> set[str]:
    return {name for one in read_campaigns(store, [campaign]) for name in one.first_ids}


def _put_in_campaign(
    ids: list[str], records: list[Record | None], firsts: set[str], campaign: str | None
) -> None:
    """Fill in the campaign id on the records of a campaign's first messages, in memory only.

    Those messages arrived before the campaign had an id, so their stored records lack it, and a
    search by campaign would miss them. `firsts` has their message ids.
    """
    for name in firsts.intersection(ids):
        if (record := records[ids.index(name)]) and campaign:
            record.campaign = record.campaign or campaign.strip()


def _tests(store: Store, query: Query) -> list[Test]:
    tests = [
        _equals(name, check_words(name, value))
        for name in ("campaign", "customer", "reason", "verdict", "label")
        if (value := getattr(query, name))
    ]
    tests += [
        _of_party(store, role, given)
        for role in ("sender", "recipient")
        if (given := getattr(query, role))
    ]
    tests += _of_words(query.text) if query.text else []
    if query.since or query.until:
        span = range(
            _time_ms(query.since) if query.since else 0,
            _time_ms(query.until, is_end=True) if query.until else 2**53,
        )
        if span.start > span.stop:
            raise BadPolicyError("the time for since is later than that for until")
        tests.append(lambda record: record.time_ms in span)
    return tests


def _equals(name: str, value: str) -> Test:
    if name in _CHOICES and (value := value.lower()) not in _CHOICES[name]:
        raise BadPolicyError(f"the {name} must be one of {', '.join(_CHOICES[name])}")
    if (name, value) == ("reason", "score"):
        return lambda record: record.reason is None
    if name == "customer":
        return lambda record: (record.customer or "").strip() == value
    return lambda record: getattr(record, name) == value


def _of_party(store: Store, role: str, given: str) -> Test:
    """Return a function that tests whether a record's sender or recipient matches `given`.

    `given` is treated as a prefix if it ends in `*`, as "Bank*" does, or if it is a short number
    that starts with + or 0, such as "+4477".
    """
    if is_number(plain := plainly(given).strip().strip('",;')):
        given = plain
    is_start = is_number(plain) and plain[0] in "+0" and len(digits_of(plain)) < _SHORTEST_WHOLE
    party = Party(store, given.strip().removesuffix("*"))
    if plain.endswith("*") or is_start:
        return lambda record: party.begins(getattr(record, role), record.customer)
    return lambda record: party.is_like(getattr(record, role), record.customer)


def _of_words(given: str) -> list[Test]:
    def has(word: str) -> Test:
        if is_number(word) and len(digits := digits_of(word).lstrip("0")) >= SHORTEST_NUMBER:
            number = re.compile(r"[ ()./-]{0,3}".join(digits[-_LAST_DIGITS:]))
            return lambda record: number.search(folded(record.text or ""))
        if len(parts := word.split()) > 1:
            phrase = re.compile(r"\s+".join(map(re.escape, parts)))
            return lambda record: phrase.search(folded(record.text or ""))
        return lambda record: word in folded(record.text or "")

    # Drop a trailing "..." from the search text, because the user may have copied the text from a
    # display that shortened it.
    given = folded(check_words("text", given)).removesuffix("...")
    is_one_number = is_number(given) and len(digits_of(given)) >= SHORTEST_NUMBER
    words = [given] if is_one_number else [a or b for a, b in _phrase_or_word.findall(given)]
    return [*map(has, sorted(words, key=len, reverse=True))]


def _time_ms(given: str, *, is_end: bool = False) -> int:
    """Parse a time from a search filter, and return it in Unix ms.

    The time is an age such as "2h", an ISO 8601 time, or a Unix time in seconds or milliseconds.
    With `is_end`, a date with no time means the end of that day.

    >>> _time_ms("2030-01-31 09:00"), _time_ms("1896080400")
    (1896080400000, 1896080400000)
    """
    given = given.strip().removesuffix("UTC").strip()
    try:
        if re.fullmatch(r"\d{10}|\d{13}", given):
            return int(given.ljust(13, "0"))
        if "-" not in given:
            return round(1000 * time.time()) - duration_ms(given)
        moment = datetime.fromisoformat(given)
        moment += timedelta(days=is_end and len(given) <= len("2030-01-31"))
        return round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError, BadPolicyError):
        raise BadPolicyError(
            "a time is such as 30m, 2h or 7d ago, or 2030-01-31 09:00 in UTC"
        ) from None
