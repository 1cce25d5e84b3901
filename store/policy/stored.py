"""The policy and the rules in Redis, with their history.

They are not part of the model, so they outlast its reset, import or rollback. Each change gives
them a new version, which a worker looks at after it has read a batch and before it decides it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from msgspec import Struct, field, json
from msgspec.structs import asdict, replace

from smsfilter.config.settings import Settings
from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.terms import MODES, Terms
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store, decoded

PAGE = 1000  # Rules in one call.
_HISTORY_PAGE = 200
_decode_rule = json.Decoder(Rule).decode


class Configured(Struct, frozen=True):
    """The part of the policy that a worker's settings give."""

    spam_threshold: float = Terms().spam_threshold
    unsure_threshold: float = Terms().unsure_threshold
    max_blocked_ham: float = Terms().max_blocked_ham
    trusted_senders: frozenset[str] = frozenset()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(*(getattr(settings, name) for name in cls.__struct_fields__))

    def terms(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "trusted_senders"}


class StoredPolicy(Struct):
    """The policy's values.

    A customer's values override the namespace's values, which override the workers' settings.
    """

    configured: Configured = Configured()
    live: dict[str | None, dict[str, Any]] = {}  # By customer. None is the namespace.

    def terms(self, customer: str | None = None) -> Terms:
        own = self.live.get(customer, {})
        return Terms(**self.configured.terms() | self.live.get(None, {}) | own)

    def with_values(self, values: dict[str, Any], customer: str | None) -> "StoredPolicy":
        """Return a copy in which a customer, or the namespace, has these values. None unsets."""
        merged = self.live.get(customer, {}) | values
        own = {key: value for key, value in merged.items() if value is not None}
        return StoredPolicy(self.configured, self.live | {customer: own})

    def customers(self) -> dict[str, Terms]:
        return {customer: self.terms(customer) for customer in self.live if customer}

    def blocking_more(self) -> list[str]:
        """Return the customers whose own mode blocks more than the namespace's does."""
        rank = MODES.index(self.terms().mode)
        own = ((name, values.get("mode")) for name, values in self.live.items() if name)
        return sorted(name for name, mode in own if mode in MODES[rank + 1 :])


class PolicyChange(Struct):
    """What one call of `change_policy` writes."""

    by: str
    history: list[str] = field(default_factory=list)  # Lines to add, if anything changes.
    values: list[tuple[str, str]] = field(default_factory=list)  # Field and JSON, or "" to unset.
    rules: list[tuple[str, str, int]] = field(default_factory=list)  # Id, JSON or "", and expiry.
    hits: dict[str, int] = {}  # For each rule id, the hits that the rule had before it was removed.
    configured: str | None = None
    event: str | None = None  # A random name for something that changes only the history.

    def set(self, key: str, customer: str | None, value: object) -> None:
        stored = "" if value is None else json.encode(value).decode()
        self.values.append((f"{key} {customer}" if customer else key, stored))

    def add(self, rule: Rule) -> None:
        self.rules.append((rule.id, json.encode(rule).decode(), rule.expires_at or 0))

    def remove(self, rule_id: str) -> None:
        self.rules.append((rule_id, "", 0))


class HistoryEntry(Struct):
    """A change of the policy or the rules, or an erasure."""

    at: int  # Unix ms.
    by: str
    change: str


class Versions(NamedTuple):
    """What a worker must know before it decides a batch."""

    now_ms: int
    policy: str
    signatures: int  # How many campaign signatures have ever been added to the shared list.
    hold_begun_by: str  # Changes whenever a worker begins to hold.
    observed: int  # How many observations of the traffic there have been.
    # The newest observations, or None if the caller already has them.
    observations: list[str] | None
    head: int  # The position of the log's newest entry.
    variants: int  # The number of the newest write to any variant.


def read_policy(store: Store) -> StoredPolicy:
    stored = decoded(store.redis.hgetall(store.keys.policy))
    policy = StoredPolicy(json.decode(stored.pop("configured", "{}"), type=Configured))
    for name, value in sorted(stored.items()):
        key, _, customer = name.partition(" ")
        policy.live.setdefault(customer or None, {})[key] = json.decode(value)
    return policy


def all_rules(store: Store) -> Iterator[Rule]:
    """Yield the rules in no order. A rule may come twice, and expired rules may be among them."""
    return (_decode_rule(rule) for _, rule in store.redis.hscan_iter(store.keys.rules, count=PAGE))


def read_rules(store: Store, ids: Sequence[str]) -> list[Rule | None]:
    found: Any = store.redis.hmget(store.keys.rules, ids) if ids else []
    return [_decode_rule(rule) if rule else None for rule in found]


def count_rules(store: Store) -> int:
    count: Any = store.redis.hlen(store.keys.rules)
    return int(count)


def list_rules(store: Store) -> list[Rule]:
    """Return the rules in force, with their hits, oldest first."""
    now, hits = now_ms(store), dict(store.redis.hscan_iter(store.keys.rule_hits, count=PAGE))
    rules = {
        rule.id: replace(rule, hits=int(hits.get(rule.id.encode(), 0)))
        for rule in all_rules(store)
        if rule.is_in_force(now)
    }
    return sorted(rules.values(), key=lambda rule: (rule.added_at, rule.value))


def changed_since(store: Store, version: str) -> list[str] | None:
    """Return the ids of the rules changed since a version, or None if that is no longer known."""
    changes: Any = store.redis.xrange(store.keys.policy_changes, version) if version else []
    if not changes or changes[0][0].decode() != version:
        return None
    return [
        *{one for _, fields in changes[1:] for one in fields.get(b"rules", b"").decode().split()}
    ]


def history_back(store: Store, before: str | None = None) -> Iterator[tuple[str, HistoryEntry]]:
    """Yield the changes from the newest back, each with its stream id to go on from."""
    while page := store.redis.xrevrange(
        store.keys.policy_history, f"({before}" if before else "+", count=_HISTORY_PAGE
    ):
        for entry_id, fields in page:
            assert isinstance(entry_id, bytes)
            before = entry_id.decode()
            yield before, HistoryEntry(int(before.partition("-")[0]), **decoded(fields))


def now_ms(store: Store) -> int:
    seconds, microseconds = store.redis.time()
    return int(1000 * seconds + microseconds // 1000)


@script
def change_policy(store: Store, *, change: PolicyChange) -> bool:
    """Write a change. Return False if Redis held all of it already."""


@script
def read_versions(store: Store, *, observed: int) -> Versions:
    """Return the versions. `observed` is how many observations the caller knows of."""
