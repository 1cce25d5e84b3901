"""The rules on senders, or on recipients, by their names, prefixes and mail domains."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from smsfilter.store.policy.party_values import ANY_MAILBOX
from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.senders import canonical, canonical_prefix, digits_of, is_number
from smsfilter.worker.campaigns.imitation import skeleton


class Ids(dict[str | int, tuple[str, ...]]):
    """The ids of the rules that are found under each key."""

    def put(self, key: str | int, rule_id: str, *, is_there: bool) -> None:
        others = tuple(other for other in self.pop(key, ()) if other != rule_id)
        if ids := others + (rule_id,) * is_there:
            self[key] = ids


class Parties:
    """Finds the rules that match a name, in a time that hardly grows with their number."""

    def __init__(self) -> None:
        self._names, self._prefixes, self._mail_domains = Ids(), Ids(), Ids()

    def __bool__(self) -> bool:
        return bool(self._names or self._prefixes or self._mail_domains)

    def put(self, rule: Rule, region: str | None, *, is_there: bool) -> None:
        """Add a rule if `is_there`, or else remove it. Its value is read for the given region."""
        if rule.value.startswith(ANY_MAILBOX):
            self._mail_domains.put(rule.value.removeprefix(ANY_MAILBOX), rule.id, is_there=is_there)
            return
        if not rule.is_prefix:
            name = canonical(rule.value, region)
            for form in {name, _without_gaps(name)}:
                self._names.put(form, rule.id, is_there=is_there)
            return
        start = canonical_prefix(rule.value[:-1], region)
        # Digits alone may start a short code, or a number that lacks its plus.
        for form in (start, f"+{start}") if start.isdigit() and not region else (start,):
            self._prefixes.put(form, rule.id, is_there=is_there)
        self.__dict__.pop("_lengths", None)

    def find(self, names: Sequence[str | None]) -> Iterator[tuple[int, str]]:
        """Yield the index of each name that a rule matches, with the rule's id."""
        exact, (width, lengths) = self._names, self._lengths
        for index, name in enumerate(names):
            if name and (name in exact or name[:width] in lengths):
                found = exact.get(name, ())
                for length in lengths.get(name[:width], ()):
                    found += self._prefixes.get(name[:length], ())
                for rule_id in found:
                    yield index, rule_id
        for index, name in enumerate(names) if self._mail_domains else ():
            if name and "@" in name:
                for rule_id in self._mail_domains.get(name.rpartition("@")[2].rstrip(">."), ()):
                    yield index, rule_id

    @cached_property
    def _lengths(self) -> tuple[int, dict[str, set[int]]]:
        """The shortest prefix's length N, and the prefixes' lengths by their first N characters."""
        prefixes, lengths = [*map(str, self._prefixes)], dict[str, set[int]]()
        width = min(map(len, prefixes), default=0)
        for prefix in prefixes:
            lengths.setdefault(prefix[:width], set()).add(len(prefix))
        return width, lengths


class Reservations:
    """Finds the reservations of a sender's name, and of the names that look like it."""

    def __init__(self) -> None:
        self._ids = Ids()

    def __bool__(self) -> bool:
        return bool(self._ids)

    def put(self, rule: Rule, region: str | None, *, is_there: bool) -> None:
        for look in _looks_of(canonical(rule.value, region)):
            self._ids.put(look, rule.id, is_there=is_there)

    def find(self, sender: str) -> list[str]:
        """Return the ids of the reservations that cover a sender, which is in canonical form."""
        return [rule_id for look in _looks_of(sender) for rule_id in self._ids.get(look, ())]


def _looks_of(name: str) -> tuple[str, ...]:
    """Return the forms that a name shares with its look-alikes. A number has no look-alikes."""
    if name[1:].isdecimal() and name[0] == "+":
        return (name,)
    if is_number(name):
        return (_without_gaps(name),)
    # A canonical name is in lower case, and some letters look Latin only as capitals.
    return (skeleton(name),) if name.isascii() else (skeleton(name), skeleton(name.upper()))


def _without_gaps(name: str) -> str:
    """Remove the gaps from a short code written in groups, which `canonical` does not do."""
    return digits_of(name) or name if "+" not in name and is_number(name) else name
