"""Apply a starting worker's shared settings and policy settings to the whole namespace."""

from collections.abc import Collection

import structlog
from msgspec import json, structs

from smsfilter.config.settings import Settings
from smsfilter.store.learning.lessons import Configure, SharedSettings
from smsfilter.store.learning.log import log_change
from smsfilter.store.policy import stored
from smsfilter.store.policy.rules import trusted_rules
from smsfilter.store.policy.terms import shown_value
from smsfilter.store.processes.shared_settings import given_values, limits_in_force, others_values
from smsfilter.store.server.connection import Store
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.policy.rulebook import Rulebook

log = structlog.get_logger()


def configure(store: Store, reader: LogReader, *, is_starting: bool) -> bool:
    """Append this worker's shared settings to the log, if they differ from the namespace's.

    Shared settings are the limits on kept data, such as `retention_s`, that all workers must agree
    on. Lowering a limit deletes data, so a limit is lowered only if no other live worker has a
    higher value. A worker that is already running (`is_starting` is False) appends its settings
    only if Redis has lost the namespace's settings.

    Return False if another worker appended its settings first, so that the caller must try again.
    """
    current = reader.replica.settings or SharedSettings()
    is_stored = bool(reader.replica.settings) and limits_in_force(store) == current.limits()
    if is_stored and not is_starting:
        return True
    changes, others = {}, others_values(store)
    for name, value in given_values(store.settings).items():
        old = current.limits()[name]
        against = [who for who, theirs in others.items() if theirs.get(name, old) > value]
        if value < old and against:
            log.warning(
                "setting not applied: it is lower than what other live workers were given",
                setting=name,
                given=value,
                in_force=old,
                workers=against,
            )
        elif value != old:
            changes[name] = value
    settings = structs.replace(current, **changes)
    is_new = changes or not is_stored
    if is_new and not log_change(store, Configure(settings), seen=reader.cursor.position):
        return False
    for name, value in changes.items():
        old = current.limits()[name]
        log.warning("setting changed for the namespace", setting=name, old=old, new=value)
    return True


def configure_policy(store: Store, worker: str, *, is_starting: bool) -> None:
    """Update the policy in Redis with the settings that have changed since a worker last started.

    An edit to the settings file therefore takes effect when a worker next starts. Settings that
    have not changed are not written, so a restart with the same file never undoes a change that an
    operator made to the live policy.
    """
    if not is_starting and store.redis.exists(store.keys.policy):
        return
    old, new = stored.read_policy(store).configured, stored.Configured.of(store.settings)
    if old == new:
        return
    change = stored.PolicyChange(f"the settings of worker {worker}")
    change.configured = json.encode(new, order="deterministic").decode()
    for key, value in new.terms().items():
        if value != old.terms()[key]:
            change.set(key, None, None)
            change.history.append(f"set {key} to {shown_value(key, value)}")
            log.warning("policy changed by this worker's settings", key=key, value=value)
    before, after = trusted_rules(old.trusted_senders), trusted_rules(new.trusted_senders)
    now = stored.now_ms(store)
    for rule in (before[name] for name in sorted(before.keys() - after.keys())):
        change.remove(rule.id)
        change.history.append(f"removed rule {rule.id}: {rule.describe()}")
    for rule in (after[name] for name in sorted(after.keys() - before.keys())):
        change.add(structs.replace(rule, added_at=now, added_by=change.by))
        change.history.append(f"added rule {rule.id}: {rule.describe()}")
    stored.change_policy(store, change=change)


def as_a_new_worker_would(rulebook: Rulebook, settings: Settings, flags: Collection[str]) -> None:
    """Apply a command's settings to its in-memory copy of the policy, as a starting worker would.

    `flags` names the settings that were given on the command line. These override every other
    value, including one that is set for a single customer.
    """
    policy, given = rulebook.stored, settings.model_fields_set
    changed = {
        key: value
        for key, value in stored.Configured.of(settings).terms().items()
        if key in flags or (key in given and value != policy.configured.terms()[key])
    }
    live = {None: {}, **policy.live}
    for customer, values in live.items():
        live[customer] = values | {k: v for k, v in changed.items() if k in flags or not customer}
    rulebook.set_policy(stored.StoredPolicy(policy.configured, live))
    rulebook.update({**trusted_rules(settings.trusted_senders - policy.configured.trusted_senders)})
