"""The rules on senders, or on recipients, by their names and prefixes."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.senders import canonical, canonical_prefix


class Ids(dict[str | int, tuple[str, ...]]):
    """The ids of the rules that are found under each key."""

    def put(self, key: str | int, rule_id: str, *, is_there: bool) -> None:
        others = tuple(other for other in self.pop(key, ()) if other != rule_id)
        if ids := others + (rule_id,) * is_there:
            self[key] = ids


class Parties:
    """Finds the rules that match a name, in a time that hardly grows with their number."""

    def __init__(self) -> None:
        self._names, self._prefixes = Ids(), Ids()

    def __bool__(self) -> bool:
        return bool(self._names or self._prefixes)

    def put(self, rule: Rule, region: str | None, *, is_there: bool) -> None:
        """Add a rule or take it out. Its value is read again, since the region may be new."""
        if not rule.is_prefix:
            self._names.put(canonical(rule.value, region), rule.id, is_there=is_there)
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

    @cached_property
    def _lengths(self) -> tuple[int, dict[str, set[int]]]:
        """The shortest prefix's length and, by their starts of that length, those of all."""
        prefixes, lengths = [*map(str, self._prefixes)], dict[str, set[int]]()
        width = min(map(len, prefixes), default=0)
        for prefix in prefixes:
            lengths.setdefault(prefix[:width], set()).add(len(prefix))
        return width, lengths
