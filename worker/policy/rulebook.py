"""The policy and the rules as a worker holds them, and which rule decides each message."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping
from copy import copy

from smsfilter.store.messages.entries import RULE, TRUSTED_SENDER
from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.senders import canonical, each_canonical
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.store.policy.terms import Match, Policy, Terms
from smsfilter.worker.policy.rule_index import RuleIndex
from smsfilter.worker.policy.steps import Steps

# If several rules match a message, the action with the highest number decides.
_PRECEDENCE = {"allow": 0, "reserve": 1, "block": 2}


class Rulebook:
    """The policy, and the rules with their index."""

    def __init__(self) -> None:
        self.stored = StoredPolicy()
        self._everyone = Policy()
        self.rules: MutableMapping[str, Rule] = {}
        self._indexes = [RuleIndex()]  # Only a rulebook made by `overlay` has a second index.

    @property
    def terms(self) -> Terms:
        return self._everyone.terms

    @property
    def customers(self) -> dict[str, Terms]:
        return self._everyone.customers

    def set_policy(self, stored: StoredPolicy) -> None:
        everyone = Policy(stored.terms(), stored.customers())
        is_read_alike = _regions(everyone) == _regions(self._everyone)
        self.stored, self._everyone = stored, everyone
        if not is_read_alike:  # A rule's number means something else in another region.
            self.replace_rules([*self.rules.values()])

    def replace_rules(self, rules: Iterable[Rule]) -> None:
        self.rules, self._indexes = {}, [RuleIndex()]
        self.update({rule.id: rule for rule in rules})

    def update(self, changed: dict[str, Rule | None]) -> None:
        """Add rules, and remove those that are None. An id always has the same value."""
        new = [rule for name, rule in changed.items() if rule and name not in self.rules]
        old = [
            self.rules[name] for name, rule in changed.items() if not rule and name in self.rules
        ]
        self._indexes[-1].put(old, self.region_of, is_there=False)
        self._indexes[-1].put(new, self.region_of, is_there=True)
        self.rules.update({name: rule for name, rule in changed.items() if rule})
        for rule in old:
            del self.rules[rule.id]

    def overlay(self) -> "Rulebook":
        """Return a rulebook that shares these rules, and can be given more, or another policy.

        Changes to the new rulebook do not affect this one. The call is quick, however many rules
        there are.
        """
        other = copy(self)
        other.rules, other._indexes = ChainMap({}, self.rules), [*self._indexes, RuleIndex()]
        return other

    def region_of(self, customer: str | None) -> str | None:
        return self._everyone.terms_for(customer).region

    def make_canonical(self, steps: Steps) -> None:
        """Put senders, recipients and reporters in the form that they are compared in."""
        regions = [*map(self.region_of, steps.customers)] if self.customers else self.terms.region
        steps.senders = each_canonical(steps.senders, regions)
        steps.recipients = each_canonical(steps.recipients, regions)
        for step in steps.objects.values():
            if step.reporter:
                step.reporter = canonical(step.reporter, self.region_of(step.customer))

    def matches(self, messages: Steps, now_ms: int) -> dict[str, Match]:
        """Return, by id, the verdicts that rules give messages whose parties are canonical."""
        rules = self.rules
        applying = [
            (_PRECEDENCE[rule.action], name, row)
            for index in self._indexes
            for row, name in index.find(messages, rules, self.region_of)
            if (rule := rules[name]).customer in (None, messages.customers[row])
            and rule.is_in_force(now_ms)
        ]
        if any(index.reservations for index in self._indexes):
            misused = self._reserved_for_others(messages, now_ms)
            applying += [(_PRECEDENCE["reserve"], name, row) for row, name in misused]
        return {messages.ids[row]: _match(rules[name]) for _, name, row in sorted(applying)}

    def _reserved_for_others(self, messages: Steps, now_ms: int) -> Iterator[tuple[int, str]]:
        """Yield each row whose sender is reserved only for other customers, with a rule's id."""
        held: dict[str | None, tuple[set[str | None], str]] = {}
        for sender in filter(None, {*messages.senders}):
            ids = [name for index in self._indexes for name in index.reservations.find(sender)]
            if ids := [name for name in ids if self.rules[name].is_in_force(now_ms)]:
                held[sender] = {self.rules[name].customer for name in ids}, max(ids)
        for row, name_used in enumerate(messages.senders) if held else ():
            if (found := held.get(name_used)) and messages.customers[row] not in found[0]:
                yield row, found[1]


def _regions(policy: Policy) -> tuple[str | None, dict[str, str | None]]:
    """Return the namespace's region, and the customers' regions that differ from it."""
    region = policy.terms.region
    return region, {name: t.region for name, t in policy.customers.items() if t.region != region}


def _match(rule: Rule) -> Match:
    if rule.action != "allow":
        return Match("spam", RULE, rule.id)
    return Match("ham", TRUSTED_SENDER if rule.kind == "sender" else RULE, rule.id)
