"""The policy and the rules as a worker holds them, and which rule decides each message."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from copy import copy
from operator import attrgetter

from smsfilter.store.entries import RULE, TRUSTED_SENDER
from smsfilter.store.lessons import Step
from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.senders import canonical
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.store.policy.terms import Match, Policy, Terms
from smsfilter.worker.policy.rule_index import RuleIndex

_PRECEDENCE = {"allow": 0, "reserve": 1, "block": 2}  # The highest that applies decides.


class Rulebook:
    """The policy, and the rules with their index."""

    def __init__(self) -> None:
        self.stored = StoredPolicy()
        self._everyone = Policy()
        self.rules: MutableMapping[str, Rule] = {}
        self._indexes = [RuleIndex()]  # Only a copy for a preview has a second one.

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

        That leaves this rulebook as it is. Making one is quick, however many rules there are.
        """
        other = copy(self)
        other.rules, other._indexes = ChainMap({}, self.rules), [*self._indexes, RuleIndex()]
        return other

    def region_of(self, customer: str | None) -> str | None:
        return self._everyone.terms_for(customer).region

    def make_canonical(self, steps: Sequence[Step]) -> None:
        """Put senders, recipients and reporters in the form that they are compared in."""
        everyones = self.terms.region
        for step in steps:
            if step.sender or step.recipient or step.reporter:
                region = self.region_of(step.customer) if step.customer else everyones
                step.sender = step.sender and canonical(step.sender, region)
                step.recipient = step.recipient and canonical(step.recipient, region)
                step.reporter = step.reporter and canonical(step.reporter, region)

    def matches(
        self, messages: Sequence[Step], cleaned: Sequence[str], now_ms: int
    ) -> dict[str, Match]:
        """Return, by id, the verdicts that rules give messages whose parties are canonical."""
        rules = self.rules
        applying = [
            (_PRECEDENCE[rule.action], name, message.id)
            for index in self._indexes
            for message, name in index.find(messages, cleaned, rules, self.region_of)
            if (rule := rules[name]).customer in (None, message.customer)
            and rule.is_in_force(now_ms)
        ]
        if any(index.reservations for index in self._indexes):
            misused = self._reserved_for_others(messages, now_ms)
            applying += [(_PRECEDENCE["reserve"], name, message.id) for message, name in misused]
        return {message: _match(rules[name]) for _, name, message in sorted(applying)}

    def _reserved_for_others(
        self, messages: Sequence[Step], now_ms: int
    ) -> Iterator[tuple[Step, str]]:
        """Yield each message whose sender only other customers hold, with one reservation's id."""
        held: dict[str | None, tuple[set[str | None], str]] = {}
        for sender in filter(None, {*map(attrgetter("sender"), messages)}):
            ids = [name for index in self._indexes for name in index.reservations.find(sender)]
            if ids := [name for name in ids if self.rules[name].is_in_force(now_ms)]:
                held[sender] = {self.rules[name].customer for name in ids}, max(ids)
        for message in messages if held else ():
            if (found := held.get(message.sender)) and message.customer not in found[0]:
                yield message, found[1]


def _regions(policy: Policy) -> tuple[str | None, dict[str, str | None]]:
    """Return the namespace's region, and the customers' regions that differ from it."""
    region = policy.terms.region
    return region, {name: t.region for name, t in policy.customers.items() if t.region != region}


def _match(rule: Rule) -> Match:
    if rule.action != "allow":
        return Match("spam", RULE, rule.id)
    return Match("ham", TRUSTED_SENDER if rule.kind == "sender" else RULE, rule.id)
