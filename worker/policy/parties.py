"""Index the rules on senders and recipients, to find them by whole value, prefix or mail domain."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from smsfilter.store.policy.party_values import ANY_MAILBOX
from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.senders import canonical, canonical_prefix, digits_of, is_number
from smsfilter.worker.campaigns.imitation import skeleton


class Ids(dict[str | int, tuple[str, ...]]):
    """Maps a lookup key, such as a sender or a phrase's hash, to the ids of its rules."""

    def put(self, key: str | int, rule_id: str, *, is_there: bool) -> None:
        others = tuple(other for other in self.pop(key, ()) if other != rule_id)
        if ids := others + (rule_id,) * is_there:
            self[key] = ids


class Parties:
    """Finds the rules that match a sender, or those that match a recipient.

    A lookup takes about the same time however many rules there are.
    """

    def __init__(self) -> None:
        self._names, self._prefixes, self._mail_domains = Ids(), Ids(), Ids()

    def __bool__(self) -> bool:
        return bool(self._names or self._prefixes or self._mail_domains)

    def put(self, rule: Rule, region: str | None, *, is_there: bool) -> None:
        """Add a rule to the index if `is_there` is true, and otherwise remove it.

        A phone number in the rule that has no country code is read as a number in `region`.
        """
        if rule.value.startswith(ANY_MAILBOX):
            self._mail_domains.put(rule.value.removeprefix(ANY_MAILBOX), rule.id, is_there=is_there)
            return
        if not rule.is_prefix:
            name = canonical(rule.value, region)
            for form in {name, _without_gaps(name)}:
                self._names.put(form, rule.id, is_there=is_there)
            return
        start = canonical_prefix(rule.value[:-1], region)
        # With no region, a prefix of bare digits is indexed both with and without a "+". It may be
        # the start of a short code, or of an international number written without its "+".
        for form in (start, f"+{start}") if start.isdigit() and not region else (start,):
            self._prefixes.put(form, rule.id, is_there=is_there)
        self.__dict__.pop("_lengths", None)

    def find(self, names: Sequence[str | None]) -> Iterator[tuple[int, str]]:
        """Find the rules that match each of these senders or recipients.

        Yield an index into `names` and a rule's id for each match.
        """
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
        """A table that says which lengths of prefix are worth looking up for a sender or recipient.

        The table is a pair. The first item is N, the length of the shortest prefix in any rule. The
        second maps the first N characters of each prefix to the lengths of all prefixes that start
        that way. The prefixes "+44" and "+4479" give `(3, {"+44": {3, 5}})`.
        """
        prefixes, lengths = [*map(str, self._prefixes)], dict[str, set[int]]()
        width = min(map(len, prefixes), default=0)
        for prefix in prefixes:
            lengths.setdefault(prefix[:width], set()).add(len(prefix))
        return width, lengths


class Reservations:
    """Finds the `reserve sender` rules that cover a sender's name, or a look-alike of that name."""

    def __init__(self) -> None:
        self._ids = Ids()

    def __bool__(self) -> bool:
        return bool(self._ids)

    def put(self, rule: Rule, region: str | None, *, is_there: bool) -> None:
        for look in _looks_of(canonical(rule.value, region)):
            self._ids.put(look, rule.id, is_there=is_there)

    def find(self, sender: str) -> list[str]:
        """Return the ids of the `reserve sender` rules on this sender or on a look-alike of it.

        `sender` must be normalised by `canonical`.
        """
        return [rule_id for look in _looks_of(sender) for rule_id in self._ids.get(look, ())]


def _looks_of(name: str) -> tuple[str, ...]:
    """Return the lookup keys of a sender's name, which the name's look-alikes share.

    A phone number or a short code has no look-alikes, so its only key is the number itself.
    """
    if name[1:].isdecimal() and name[0] == "+":
        return (name,)
    if is_number(name):
        return (_without_gaps(name),)
    # A non-ASCII name gets a second key, made from the name in capitals. `name` is in lower case,
    # but some letters look Latin only as capitals: the Cyrillic capital En looks like "H".
    return (skeleton(name),) if name.isascii() else (skeleton(name), skeleton(name.upper()))


def _without_gaps(name: str) -> str:
    """Join the digits of a short code that is written in groups: "87 121" becomes "87121".

    Any other name is returned unchanged. This is needed because `canonical` leaves such gaps in.
    """
    return digits_of(name) or name if "+" not in name and is_number(name) else name
