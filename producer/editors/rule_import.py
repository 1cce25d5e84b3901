"""Work out what importing some rules would do, before any of them is added."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from smsfilter.producer.editors.policy import RuleEditor
from smsfilter.producer.files.rules.listed import Listed
from smsfilter.store.hosts import domain_of, with_parents
from smsfilter.store.policy import stored
from smsfilter.store.policy.rules import Rule
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import written_since
from smsfilter.store.variants.targets import is_domain
from smsfilter.store.variants.variant import Variant

# Phone numbers are compared by their last `_LAST_DIGITS` digits, which are the same with or without
# a country code.
_LAST_DIGITS = 9


class Conflict(NamedTuple):
    """Pairs an imported rule with the established variants that it could block, largest first."""

    line: int
    rule: Rule
    variants: list[Variant]


class ImportPlan(NamedTuple):
    """Describes what importing a file of rules would do.

    It lists the rules to add, the existing rules that they replace, the invalid lines, and the
    rules that could block an established variant (`conflicts`).
    """

    # `rules` has the valid rules by id. If two lines give the same rule, the later line wins.
    rules: dict[str, Rule]
    # `problems` has the number of each line that gives no valid rule, and the reason.
    problems: list[tuple[int, str]]
    # `existing` has the rules in force that the import would replace, by id.
    existing: dict[str, Rule]
    conflicts: list[Conflict]


def plan_import(store: Store, entries: Sequence[Listed], given: Mapping[str, Any]) -> ImportPlan:
    """Validate the rules that were read from a file, and return what importing them would do.

    `given` has default values for the fields that a rule in the file leaves out.
    """
    usable = [entry for entry in entries if not entry.problem]
    checked, refused = RuleEditor(store).check({**given, **entry.fields} for entry in usable)
    problems = [(entry.line, entry.problem) for entry in entries if entry.problem]
    problems += [(usable[index].line, problem) for index, problem in refused.items()]
    rules = {rule.id: rule for rule in checked.values()}
    lines = {rule.id: usable[index].line for index, rule in checked.items()}
    existing = _in_force(store, [*rules])
    in_use = _InUse(one for one in written_since(store, 0) if one.is_established)
    conflicts = [
        Conflict(lines[rule.id], rule, variants)
        for rule in rules.values()
        if (variants := in_use.blocked_by(rule)) and _blocks_more(rule, existing.get(rule.id))
    ]
    return ImportPlan(rules, sorted(problems), existing, conflicts)


def _in_force(store: Store, ids: Sequence[str]) -> dict[str, Rule]:
    now, starts = stored.now_ms(store), range(0, len(ids), stored.PAGE)
    pages = (stored.read_rules(store, ids[start : start + stored.PAGE]) for start in starts)
    return {
        rule.id: rule
        for page in (pages if stored.count_rules(store) else ())
        for rule in page
        if rule and (not rule.expires_at or rule.expires_at > now)
    }


def _blocks_more(rule: Rule, old: Rule | None) -> bool:
    """Return whether an imported rule is new, or expires later than the `old` rule it replaces."""
    return not old or (rule.expires_at or float("inf")) > (old.expires_at or float("inf"))


class _InUse:
    """Indexes established variants by domain, phone number and sender name.

    The index finds the established variants that a rule could block.
    """

    def __init__(self, variants: Iterable[Variant]) -> None:
        self._domains = defaultdict[str, list[Variant]](list)
        # `_parents` maps a domain, such as co.uk, to the variants that link to a domain under it,
        # such as bank.co.uk.
        self._parents = defaultdict[str, list[Variant]](list)
        self._numbers = defaultdict[str, list[Variant]](list)
        # `_senders` maps a sender name to its variants. Each prefix of the name followed by `*`,
        # such as "Ba*" for "Bank", is also a key, so that a wildcard rule is found by one lookup.
        self._senders = defaultdict[str, list[Variant]](list)
        for variant in variants:
            for target in variant.targets:
                if is_domain(target):
                    self._domains[target].append(variant)
                    for parent in with_parents(target)[1:]:
                        self._parents[parent].append(variant)
                else:
                    self._numbers[target[-_LAST_DIGITS:]].append(variant)
            for name in _with_prefixes(variant.name) if variant.name else ():
                self._senders[name].append(variant)

    def blocked_by(self, rule: Rule) -> list[Variant]:
        """Return the variants whose messages a rule could block, the largest first."""
        if rule.action != "block" or not (found := self._using(rule.kind, rule.value)):
            return []
        reached = {one.id: one for one in found if rule.customer in (None, one.customer)}
        return sorted(reached.values(), key=lambda one: -one.size)

    def _using(self, kind: str, value: str) -> Collection[Variant]:
        if kind == "number":
            return self._numbers.get(value[-_LAST_DIGITS:], ())
        if kind == "sender":
            return self._senders.get(value, ())
        if kind != "domain" or not self._domains:
            return ()
        # A variant stores only the registrable domain of its links, such as bank.com for a link to
        # pay.bank.com. So a rule on pay.bank.com is assumed to block every variant with bank.com.
        host = value.lstrip("*.")
        is_under = not self._domains.keys().isdisjoint(with_parents(host))
        own = self._domains.get(domain_of(host), ()) if is_under else ()
        return [*own, *self._parents.get(host, ())]


def _with_prefixes(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name[:end]}*" for end in range(1, len(name) + 1))
