"""Keep a worker's copy of the policy and the rules, and find which rule decides each message."""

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

# If several rules match a message, the rule whose action has the highest `_PRECEDENCE` decides.
_PRECEDENCE = {"allow": 0, "reserve": 1, "block": 2}


class Rulebook:
    """Holds a worker's copy of the policy and the rules, and matches messages against the rules."""

    def __init__(self) -> None:
        self.stored = StoredPolicy()
        self._everyone = Policy()
        self.rules: MutableMapping[str, Rule] = {}
        # `_indexes` normally has one index of rules. A copy made by `overlay` has a second, for the
        # rules that are added to that copy.
        self._indexes = [RuleIndex()]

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
        # If any region has changed, index the rules again. A phone number with no country code is a
        # different number in another region.
        if not is_read_alike:
            self.replace_rules([*self.rules.values()])

    def replace_rules(self, rules: Iterable[Rule]) -> None:
        self.rules, self._indexes = {}, [RuleIndex()]
        self.update({rule.id: rule for rule in rules})

    def update(self, changed: dict[str, Rule | None]) -> None:
        """Add, replace or remove rules.

        `changed` maps a rule's id to the rule, or to None to remove it. A replaced rule is not
        indexed again, because two rules with the same id always match the same things.
        """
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
        """Return a copy of this rulebook, to which rules can be added or another policy can be set.

        Such changes to the copy do not affect the original. The copy shares the original's rules
        and index, so making it is quick however many rules there are.
        """
        other = copy(self)
        other.rules, other._indexes = ChainMap({}, self.rules), [*self._indexes, RuleIndex()]
        return other

    def region_of(self, customer: str | None) -> str | None:
        return self._everyone.terms_for(customer).region

    def make_canonical(self, steps: Steps) -> None:
        """Normalise the steps' senders, recipients and reporters in place, for comparison.

        A phone number becomes +DIGITS, and a name is put in lower case.
        """
        regions = [*map(self.region_of, steps.customers)] if self.customers else self.terms.region
        steps.senders = each_canonical(steps.senders, regions)
        steps.recipients = each_canonical(steps.recipients, regions)
        for step in steps.objects.values():
            if step.reporter:
                step.reporter = canonical(step.reporter, self.region_of(step.customer))

    def matches(self, messages: Steps, now_ms: int) -> dict[str, Match]:
        """Return the verdict and the deciding rule for each message that a rule matches.

        The result is keyed by message id. The senders and recipients must already have been
        normalised by `make_canonical`.
        """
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
        """Find the messages whose sender is reserved only for other customers.

        For each such message, yield its index in the batch and the id of a `reserve sender` rule.
        """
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
