"""Show and change the policy and the rules, for the CLI, the HTTP API and the Python clients."""

import getpass
import os
import re
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.policy import stored
from smsfilter.store.policy.rules import (
    MAX_RULES,
    Replaced,
    Rule,
    check_words,
    duration_ms,
    new_rule,
)
from smsfilter.store.policy.stored import HistoryEntry, PolicyChange, StoredPolicy
from smsfilter.store.policy.terms import (
    BadPolicyError,
    Terms,
    check_key,
    check_value,
    shown_value,
)
from smsfilter.store.processes import probes
from smsfilter.store.processes.probes import Preview, Previewed, previewed
from smsfilter.store.server.connection import Store

Duration = str | float | timedelta
_MAX_CUSTOMERS = 10_000  # At most this many customers can have policy values of their own.
# When many rules are added at once, the change history lists only the first `_LISTED` of them.
_LISTED = 20
_RULE_FIELDS = {*Rule.__struct_fields__, "expires_in"}


class NoSuchRuleError(BadPolicyError, LookupError):
    """No rule has this id."""


class BadRulesError(BadPolicyError):
    """At least one rule in a list is invalid, so none of the rules was added."""

    def __init__(self, problems: dict[int, str]) -> None:
        # `problems` maps the index of each invalid rule to what is wrong with that rule.
        self.problems = problems
        first = min(problems)
        super().__init__(f"rule {first + 1}: {problems[first]}")


class Shown(Struct):
    """Holds the policy for display: the values in force, and each customer's own overrides."""

    terms: Terms
    customers: dict[str, dict[str, Any]]


class Editor:
    """The base class for the editors of the policy, rules, campaigns and customers.

    Each change is recorded in the history with its author. The author is `by`, or by default the
    user who runs this process.
    """

    def __init__(self, store: Store, by: str | None = None, timeout_s: float | None = None) -> None:
        self._store, self._by, self._timeout_s = store, by, timeout_s

    def _change(self, by: str | None) -> PolicyChange:
        return PolicyChange(check_words("author", by) if by else self._by or this_user())

    def _read(self) -> StoredPolicy:
        with self._store.plain_errors():
            return stored.read_policy(self._store)

    def _write(self, change: PolicyChange) -> None:
        start = partial(stored.change_policy.start, self._store, change=change)
        InputWriter(self._store).confirmed(start, self._timeout_s)

    def _ask_a_worker(self, change: Preview) -> Previewed:
        with self._store.plain_errors():
            return previewed(partial(probes.ask, self._store), change)


class PolicyEditor(Editor):
    """Shows and changes the policy. A change is in force as soon as its call returns."""

    def show(self, customer: str | None = None) -> Shown:
        """Return the policy. With `customer`, return the values that apply to that customer."""
        policy = self._read()
        own = {name: v for name, v in policy.live.items() if name and customer in (None, name)}
        return Shown(policy.terms(customer), own)

    def set(
        self, key: str, value: object, *, customer: str | None = None, by: str | None = None
    ) -> Terms:
        """Set a policy key for the namespace or for one customer, and return the new terms."""
        key = check_key(key)
        return self._put(key, check_value(key, value), _customer(customer), by)

    def unset(self, key: str, *, customer: str | None = None, by: str | None = None) -> Terms:
        """Unset a policy key, for the namespace or one customer, and return the resulting values.

        If the key is unset for a customer, that customer falls back to the namespace's value. If it
        is unset for the namespace, the value comes from the workers' settings.
        """
        return self._put(check_key(key), None, _customer(customer), by)

    def preview(self, key: str, value: object, *, customer: str | None = None) -> Previewed:
        """Return which recent verdicts would change if this policy key were set to `value`.

        Nothing is changed. A worker must be running, because it works out the answer.
        """
        return self._ask_a_worker(self.proposed(key, value, customer))

    def proposed(self, key: str, value: object, customer: str | None) -> Preview:
        """Validate a new value for a policy key, and return a request to preview its effect.

        The request is not sent here. A worker answers it with the verdicts that would change.
        """
        key = check_key(key)
        return self._proposed(key, check_value(key, value), _customer(customer))

    def proposed_unset(self, key: str, customer: str | None) -> Preview:
        """Return a probe that asks a worker to preview the effect of unsetting a policy key."""
        return self._proposed(check_key(key), None, _customer(customer))

    def _proposed(self, key: str, checked: object, customer: str | None) -> Preview:
        _with_value(self._read(), key, checked, customer)
        return Preview(None, {key: checked}, customer)

    def history(self, last: int = 1000) -> list[HistoryEntry]:
        """Return the newest changes of the policy and the rules, oldest first."""
        with self._store.plain_errors():
            newest = islice(stored.history_back(self._store), max(0, last))
            return [entry for _, entry in newest][::-1]

    def _put(self, key: str, value: object, customer: str | None, by: str | None) -> Terms:
        policy, change = self._read(), self._change(by)
        old, new = policy.terms(customer), _with_value(policy, key, value, customer).terms(customer)
        was, now = (shown_value(key, getattr(terms, key)) for terms in (old, new))
        whose = f" for customer {customer}" if customer else ""
        done = f"unset {key}{whose}, so it is" if value is None else f"set {key}{whose} to"
        change.set(key, customer, value)
        change.history.append(f"{done} {now} (was {was})")
        self._write(change)
        return new


class RuleEditor(Editor):
    """Shows and changes the rules. A change is in force as soon as its call returns."""

    def add(
        self,
        action: str,
        kind: str,
        value: str,
        *,
        customer: str | None = None,
        expires_in: Duration | None = None,
        note: str | None = None,
        by: str | None = None,
    ) -> Rule:
        """Add a rule, and return it.

        If the same rule already exists, its note and expiry are replaced, and its hit count is
        kept. The `replaced` field of the result then has the old note and expiry.
        """
        fields = {"customer": customer, "expires_in": expires_in, "note": note}
        try:
            return self.add_many(
                [{"action": action, "kind": kind, "value": value} | fields], by=by
            )[0]
        except BadRulesError as error:
            raise BadPolicyError(error.problems[0]) from None

    def preview(
        self,
        action: str,
        kind: str,
        value: str,
        *,
        customer: str | None = None,
        expires_in: Duration | None = None,
        note: str | None = None,
    ) -> Previewed:
        """Return which recent verdicts would change if this rule were added.

        Nothing is changed. A worker must be running, because it works out the answer.
        """
        fields = {"customer": customer, "expires_in": expires_in, "note": note}
        given = {"action": action, "kind": kind, "value": value} | fields
        return self._ask_a_worker(self.proposed(given))

    def proposed(self, fields: Mapping[str, Any]) -> Preview:
        """Validate a new rule, and return a request to preview its effect.

        The request is not sent here. A worker answers it with the verdicts that would change.
        """
        checked, problems = self.check([fields])
        if problems:
            raise BadPolicyError(problems[0])
        with self._store.plain_errors():
            [rule] = self._with_replaced([checked[0]], stored.now_ms(self._store))
        return Preview(rule)

    def add_many(
        self, rules: Iterable[Mapping[str, Any]], *, source: str = "", by: str | None = None
    ) -> Sequence[Rule]:
        """Add several rules, each given as a mapping of the arguments of `add`.

        If any rule is invalid, none is added.
        """
        checked, problems = self.check(rules)
        if problems:
            raise BadRulesError(problems)
        return self.add_checked(checked.values(), source=source, by=by)

    def check(self, rules: Iterable[Mapping[str, Any]]) -> tuple[dict[int, Rule], dict[int, str]]:
        """Validate rules, and return two dicts: the valid rules, and the others' error messages.

        Both dicts are keyed by the rule's index in `rules`.
        """
        policy, checked, problems = self._read(), {}, {}
        regions = {name: policy.terms(name).region for name in (None, *policy.live)}
        with self._store.plain_errors():
            now = stored.now_ms(self._store)
        for index, fields in enumerate(rules):
            if index >= MAX_RULES:
                raise BadPolicyError(f"that is over the limit of {MAX_RULES:,} rules")
            try:
                checked[index] = _checked_rule(fields, regions, now)
            except BadPolicyError as error:
                problems[index] = str(error)
        return checked, problems

    def add_checked(
        self, rules: Iterable[Rule], *, source: str = "", by: str | None = None
    ) -> Sequence[Rule]:
        """Add rules that `check` has validated.

        `source` is the name of the file that the rules came from, for the change history.
        """
        change = self._change(by)
        with self._store.plain_errors():
            now, room = stored.now_ms(self._store), MAX_RULES - stored.count_rules(self._store)
            new = [*{r.id: replace(r, added_at=now, added_by=change.by) for r in rules}.values()]
            added = [*self._with_replaced(new, now)]
        if sum(not rule.replaced for rule in added) > room:
            raise BadPolicyError(f"that would be over the limit of {MAX_RULES:,} rules")

        change.history = _history_of(added, source)
        for start in range(0, len(new), stored.PAGE):
            for rule in new[start : start + stored.PAGE]:
                change.add(rule)
            self._write(change)
            change = PolicyChange(change.by)
        return added

    def remove(self, id: str, *, by: str | None = None) -> Rule:
        """Remove the rule with this id, and return the rule with its hit count."""
        rule, change = self.show(id), self._change(by)
        change.remove(rule.id)
        change.history.append(f"removed rule {rule.id}: {rule.describe()}")
        self._write(change)
        return rule

    def show(self, id: str) -> Rule:
        """Return the rule with this id, including its hit count."""
        store = self._store
        with store.plain_errors():
            [rule] = stored.read_rules(store, [check_words("id", id)])
            hits: Any = rule and store.redis.hget(store.keys.rule_hits, rule.id)
        if not rule:
            raise NoSuchRuleError("no rule has this id; `smsfilter rules list` shows the ids")
        return replace(rule, hits=int(hits or 0))

    def restore(self, old: Rule) -> Rule:
        """Add a removed or replaced rule again, with its original date, author and hit count."""
        given = ("action", "kind", "value", "customer", "note", "expires_at")
        checked, problems = self.check([{name: getattr(old, name) for name in given}])
        if problems:
            raise BadPolicyError(problems[0])
        rule = replace(checked[0], added_at=old.added_at, added_by=old.added_by)
        change = self._change(None)
        change.add(rule)
        change.hits = {rule.id: old.hits} if old.hits > 0 else {}
        change.history.append(f"restored rule {rule.id}: {rule.describe(in_full=True)}")
        self._write(change)
        return rule

    def _with_replaced(self, rules: Sequence[Rule], now: int) -> Iterator[Rule]:
        """Yield the rules that are about to be added, marking those that replace an existing rule.

        If a rule with the same id is already in force, the new rule's `replaced` field gets the old
        rule's note, expiry, date and author.
        """
        for start in range(0, len(rules), stored.PAGE):
            page = rules[start : start + stored.PAGE]
            found = stored.read_rules(self._store, [rule.id for rule in page])
            for rule, old in zip(page, found, strict=True):
                if old and old.is_in_force(now):
                    had = Replaced(old.note, old.expires_at, old.added_at, old.added_by)
                    yield replace(rule, replaced=had)
                else:
                    yield rule

    def list(self) -> Sequence[Rule]:
        """Return the rules in force, with their hit counts, oldest first."""
        with self._store.plain_errors():
            return stored.list_rules(self._store)


def _with_value(
    policy: StoredPolicy, key: str, value: object, customer: str | None
) -> StoredPolicy:
    """Return a copy of the policy in which `key` is set to `value`, or unset if `value` is None.

    Raise BadPolicyError if the resulting policy would be invalid.
    """
    changed = policy.with_values({key: value}, customer)
    if len(changed.live) > _MAX_CUSTOMERS:
        raise BadPolicyError(f"at most {_MAX_CUSTOMERS:,} customers can have terms of their own")
    for name in changed.live if key.endswith("_threshold") else ():
        if customer in (None, name):
            _refuse_crossed_thresholds(changed.terms(name), name)
    return changed


def _checked_rule(
    fields: Mapping[str, Any], regions: dict[str | None, str | None], now: int
) -> Rule:
    if not isinstance(fields, Mapping) or not _RULE_FIELDS.issuperset(fields):
        raise BadPolicyError("a rule has only action, kind, value, customer, expires_in and note")
    customer, note, lasts = (
        _customer(fields.get("customer")),
        fields.get("note"),
        fields.get("expires_in"),
    )
    action, kind, value = (str(fields.get(name) or "") for name in ("action", "kind", "value"))
    return replace(
        new_rule(action, kind, value, customer, regions.get(customer, regions[None])),
        note=check_words("note", note) if note else None,
        expires_at=_unix_ms(fields.get("expires_at"))
        if lasts is None
        else now + duration_ms(lasts),
    )


def _unix_ms(given: object) -> int | None:
    """Validate a rule's `expires_at`, and return it as Unix ms, or None if it is absent.

    A rule has `expires_at` when it is imported from the output of `rules list --json`.
    """
    if given is not None and not re.fullmatch(r"[1-9]\d{12}", str(given)):
        raise BadPolicyError("expires_at must be in Unix milliseconds")
    return None if given is None else int(str(given))


def _history_of(rules: list[Rule], source: str) -> list[str]:
    lines = [
        f"added rule {rule.id}: {rule.describe(in_full=True)}"
        + (f"; it replaces {rule.replaced.describe()}" if rule.replaced else "")
        for rule in rules[:_LISTED]
    ]
    if len(rules) > _LISTED or source:
        summary = f"imported {len(rules):,} rules" + f" from {source}" * bool(source)
        if replaced := sum(bool(rule.replaced) for rule in rules):
            summary += f" ({replaced:,} replace the note and the expiry of a rule that was there)"
        lines.insert(0, summary + f", of which the first {_LISTED} follow" * (len(rules) > _LISTED))
    return [line.encode(errors="replace").decode() for line in lines]


def _customer(given: object) -> str | None:
    """Return a validated customer name, or None if no name is given.

    An empty name is refused. Otherwise an unset variable in a script could change the policy of all
    customers instead of one.
    """
    return None if given is None else check_words("customer", given)


def _refuse_crossed_thresholds(terms: Terms, customer: str | None) -> None:
    if terms.unsure_threshold > terms.spam_threshold:
        whose = f" for customer {customer}" if customer else ""
        raise BadPolicyError(
            f"unsure_threshold ({terms.unsure_threshold:g}) would be above spam_threshold "
            f"({terms.spam_threshold:g}){whose}; change the other one first"
        )


def this_user() -> str:
    """Return "user@host" for this process, to name the author in the change history."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # In a container, the user may have no name, so use the numeric user id.
        user = f"user {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
