"""Read and write the policy, the rules and their history in Redis.

The policy and the rules are not part of the model, so they survive a reset, import or rollback of
the model. Each change gives them a new version. A worker checks that version after it reads a batch
of messages, and before it gives them verdicts.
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

# Rules, and other long lists, are read from and written to Redis in pages of this many items.
PAGE = 1000
_HISTORY_PAGE = 200
_decode_rule = json.Decoder(Rule).decode


class Configured(Struct, frozen=True):
    """Holds the policy's values that come from a worker's settings, not from `policy set`."""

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
    """Holds the policy's values at all three levels: settings, namespace and customer.

    A customer's values override the namespace's values, which override the workers' settings.
    """

    configured: Configured = Configured()
    # `live` maps each customer's name to the policy values that were set for that customer. The key
    # None has the values that were set for the whole namespace.
    live: dict[str | None, dict[str, Any]] = {}

    def terms(self, customer: str | None = None) -> Terms:
        own = self.live.get(customer, {})
        return Terms(**self.configured.terms() | self.live.get(None, {}) | own)

    def with_values(self, values: dict[str, Any], customer: str | None) -> "StoredPolicy":
        """Return a copy of the policy with `values` set for `customer`.

        If `customer` is None, the values are set for the namespace. A value of None unsets its key.
        """
        merged = self.live.get(customer, {}) | values
        own = {key: value for key, value in merged.items() if value is not None}
        return StoredPolicy(self.configured, self.live | {customer: own})

    def customers(self) -> dict[str, Terms]:
        return {customer: self.terms(customer) for customer in self.live if customer}

    def blocking_more(self) -> list[str]:
        """Return the customers whose own mode is stricter than the namespace's mode.

        From the least strict to the strictest, the modes are `shadow`, `rules` and `block`.
        """
        rank = MODES.index(self.terms().mode)
        own = ((name, values.get("mode")) for name, values in self.live.items() if name)
        return sorted(name for name, mode in own if mode in MODES[rank + 1 :])


class PolicyChange(Struct):
    """Collects changes to the policy and the rules, for `change_policy` to write atomically."""

    by: str
    # `history` has the lines to add to the policy's history. They are added only if the write
    # changes something.
    history: list[str] = field(default_factory=list)
    # Each item of `values` is a field of the policy's Redis hash ("KEY" or "KEY CUSTOMER"), and its
    # new value as JSON (or "" to unset it).
    values: list[tuple[str, str]] = field(default_factory=list)
    # Each item of `rules` is a rule's id, the rule as JSON (or "" to remove it), and the Unix ms at
    # which the rule expires (or 0 for never).
    rules: list[tuple[str, str, int]] = field(default_factory=list)
    # When a removed rule is restored, `hits` has its earlier hit count, keyed by the rule's id.
    hits: dict[str, int] = {}
    configured: str | None = None
    # `event` is a random id that keeps a retried write from adding the same lines to the policy's
    # history twice. It is set only for a write that changes no value or rule, such as the note of
    # an erasure.
    event: str | None = None

    def set(self, key: str, customer: str | None, value: object) -> None:
        stored = "" if value is None else json.encode(value).decode()
        self.values.append((f"{key} {customer}" if customer else key, stored))

    def add(self, rule: Rule) -> None:
        self.rules.append((rule.id, json.encode(rule).decode(), rule.expires_at or 0))

    def remove(self, rule_id: str) -> None:
        self.rules.append((rule_id, "", 0))


class HistoryEntry(Struct):
    """Records one event in the policy's history: a change to a value or a rule, or an erasure."""

    at: int  # `at` is when the change was made, in Unix ms.
    by: str
    change: str


class Versions(NamedTuple):
    """Holds the version numbers of the state that workers share, such as the policy and the log.

    A worker reads them before it gives verdicts to a batch, to learn what it must reload.
    """

    now_ms: int
    policy: str
    # `signatures` counts the campaign signatures ever added to the list that workers share.
    signatures: int
    # `hold_begun_by` names the last worker to begin a hold, and changes with every new hold.
    hold_begun_by: str
    # `observed` counts all the observations that workers have shared. An observation says how
    # unfamiliar one message was, and the workers use the newest ones to decide on a hold.
    observed: int
    # `observations` has the newest measurements of how unfamiliar messages were, which workers
    # share in order to decide on a hold. It is None if the caller already has them.
    observations: list[str] | None
    head: int  # `head` is the position of the newest entry in the log of lessons.
    variants: int  # `variants` is the sequence number of the newest write to any variant.


def read_policy(store: Store) -> StoredPolicy:
    stored = decoded(store.redis.hgetall(store.keys.policy))
    policy = StoredPolicy(json.decode(stored.pop("configured", "{}"), type=Configured))
    for name, value in sorted(stored.items()):
        key, _, customer = name.partition(" ")
        policy.live.setdefault(customer or None, {})[key] = json.decode(value)
    return policy


def all_rules(store: Store) -> Iterator[Rule]:
    """Yield all stored rules, in no particular order.

    A rule may be yielded twice, and rules that have expired may be included.
    """
    return (_decode_rule(rule) for _, rule in store.redis.hscan_iter(store.keys.rules, count=PAGE))


def read_rules(store: Store, ids: Sequence[str]) -> list[Rule | None]:
    found: Any = store.redis.hmget(store.keys.rules, ids) if ids else []
    return [_decode_rule(rule) if rule else None for rule in found]


def count_rules(store: Store) -> int:
    count: Any = store.redis.hlen(store.keys.rules)
    return int(count)


def list_rules(store: Store) -> list[Rule]:
    """Return the rules that have not expired, oldest first, with their hit counts filled in."""
    now, hits = now_ms(store), dict(store.redis.hscan_iter(store.keys.rule_hits, count=PAGE))
    rules = {
        rule.id: replace(rule, hits=int(hits.get(rule.id.encode(), 0)))
        for rule in all_rules(store)
        if rule.is_in_force(now)
    }
    return sorted(rules.values(), key=lambda rule: (rule.added_at, rule.value))


def changed_since(store: Store, version: str) -> list[str] | None:
    """Return the ids of the rules that have changed since `version` of the policy.

    Return None if Redis's list of recent changes does not reach back to that version.
    """
    changes: Any = store.redis.xrange(store.keys.policy_changes, version) if version else []
    if not changes or changes[0][0].decode() != version:
        return None
    return [
        *{one for _, fields in changes[1:] for one in fields.get(b"rules", b"").decode().split()}
    ]


def history_back(store: Store, before: str | None = None) -> Iterator[tuple[str, HistoryEntry]]:
    """Yield the entries of the policy's history, newest first, each with its stream id.

    Pass a stream id as `before` to continue from the entry before that id.
    """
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
    """Write a change to the policy or the rules. Return False if it changed nothing in Redis."""


@script
def read_versions(store: Store, *, observed: int) -> Versions:
    """Return the current versions of the policy, the log and the other state that workers share.

    `observed` is the value of `Versions.observed` that the caller last saw. `Versions.observations`
    is filled in only if that count has changed.
    """
