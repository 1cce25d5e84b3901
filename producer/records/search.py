"""Find records, newest first. There is no index, so that sending costs nothing more."""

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

# A number in a text is matched by this many last digits, to skip its country code or trunk prefix.
_LAST_DIGITS = 9
_SHORTEST_WHOLE = 10  # With fewer digits, a number that starts with + or 0 is read as a prefix.
_phrase_or_word = re.compile(r'"\s*([^"]*[^"\s])\s*"|([^"\s]+)')
_CHOICES = {"verdict": get_args(VerdictName), "label": get_args(Label)}

Test = Callable[[Record], object]


class Query(Struct, kw_only=True):
    """What to look for. A message must match all that is given."""

    id: str | None = None
    sender: str | None = None
    recipient: str | None = None
    customer: str | None = None
    text: str | None = None  # Words in any order and case, or a "phrase".
    verdict: str | None = None
    reason: str | None = None
    label: str | None = None
    campaign: str | None = None
    since: str | None = None  # Such as 2h, or 2030-01-31 09:00 in UTC.
    until: str | None = None


class Found(NamedTuple):
    """A record that matches."""

    id: str
    record: Record
    position: int  # Pass this as `before` to continue the search from here.


class Party:
    """A sender, recipient or reporter, which is recognised however it is written."""

    def __init__(self, store: Store, name: str) -> None:
        name = plainly(name) if is_number(plainly(name)) else name
        stored, self._name = read_policy(store), check_words("number or name", name)
        self._policy = Policy(stored.terms(), stored.customers())
        self._digits = digits_of(name) if is_number(name) else ""
        self._ending, self._folded = self._digits[-2:], self._name.casefold()
        self._starts: dict[str | None, str] = {}  # The name as a prefix, by region.

    def regions(self) -> set[str | None]:
        """Return the namespace's region and the customers' own."""
        return {terms.region for terms in (self._policy.terms, *self._policy.customers.values())}

    def spellings(self) -> set[str]:
        return spellings(self._name, self.regions())

    def is_written(self, name: str | None, customer: str | None) -> bool:
        """Return whether a name in a message of this customer means this party."""
        if not name or not self._may_be(name):
            return False
        region = self._policy.terms_for(customer).region
        own = {canonical(self._name, one) for one in (region, self._policy.terms.region)}
        return canonical(name, region) in own

    def is_like(self, name: str | None, customer: str | None) -> bool:
        """Return whether a name may mean this party.

        Unlike `is_written`, this accepts a missing country code if the customer has no region.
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
        """Return whether a name in a message of this customer starts with this party's name."""
        if not (name and self._digits):
            return bool(name and name.strip().casefold().startswith(self._folded))
        region = self._policy.terms_for(customer).region
        if not (start := self._starts.get(region)):
            start = self._starts[region] = canonical_prefix(self._name, region)
        whole = canonical(name, region)
        if start.startswith("0"):  # A national prefix, and no region to say of which country.
            return whole.startswith(start) or number_parts(whole)[2].startswith(start[1:])
        return whole.lstrip("+").startswith(start.lstrip("+"))

    def _may_be(self, name: str) -> bool:
        """Return False if a quick check shows that a name is not this party.

        This check comes first because `canonical` is too slow to run on a million names.
        """
        if not self._digits:
            return self._folded in name.casefold()
        if name[-SHORTEST_NUMBER:].isdecimal() and name.isascii():
            return name.endswith(self._digits[-SHORTEST_NUMBER:])
        return not name[-1].isalpha() and digits_of(name).endswith(self._ending)


def search(store: Store, query: Query, before: int | None = None) -> Iterator[Found | int]:
    """Yield what matches and, after each page, the position that the search has reached."""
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
    """Return some matches, and the position to go on from unless the search has ended.

    Once it has found something, it looks for no longer than `patience_s`.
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
    """Return the fields of a record that are documented."""
    names = "text sender recipient customer verdict score model reason rule campaign variant label"
    more = "imitates audit reporter is_released was_delivered"
    fields = {name: getattr(record, name) for name in (*names.split(), *more.split())}
    return {"id": message_id, "sent_at": record.time_ms, **fields}


def _first_messages(store: Store, campaign: str) -> set[str]:
    return {name for one in read_campaigns(store, [campaign]) for name in one.first_ids}


def _put_in_campaign(
    ids: list[str], records: list[Record | None], firsts: set[str], campaign: str | None
) -> None:
    """Name the campaign in the records of its first messages, which came before it had an id."""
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
    """Return a test that matches a record's sender or recipient.

    The value is a prefix if it ends in `*`, or is a short number that starts with + or 0.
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

    # A text that was copied from a shortened display ends in "...".
    given = folded(check_words("text", given)).removesuffix("...")
    is_one_number = is_number(given) and len(digits_of(given)) >= SHORTEST_NUMBER
    words = [given] if is_one_number else [a or b for a, b in _phrase_or_word.findall(given)]
    return [*map(has, sorted(words, key=len, reverse=True))]


def _time_ms(given: str, *, is_end: bool = False) -> int:
    """Read a time: so long ago, in ISO 8601, or in Unix seconds or milliseconds.

    As the end of a span, a date with no time means the end of that day.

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
