"""Get answers from the model for a command, such as the score of a text.

A running worker is asked if possible, because loading the model in this process takes seconds.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from smsfilter.config.logs import configure_logging
from smsfilter.store.policy.stored import Configured
from smsfilter.store.processes import probes
from smsfilter.store.processes.probes import NoWorkerError, Probe
from smsfilter.store.server.connection import Store

if TYPE_CHECKING:
    from smsfilter.worker.learning.policy_reader import PolicyReader
    from smsfilter.worker.policy.filter import Filter


class Asker:
    """Gets answers from the model, such as a text's score, for a command.

    A live worker is asked if possible. Otherwise the model is loaded in this process.

    If `flags` is None, verdicts follow the policy that is stored in Redis. Otherwise the command's
    own settings for thresholds and trusted senders are applied on top of that policy. `flags` then
    names the settings that came from the command line, which override even a customer's own values.
    """

    def __init__(self, store: Store, flags: Collection[str] | None = None) -> None:
        self._store, self._flags = store, flags
        has_own = store.settings.model_fields_set & {*Configured.__struct_fields__}
        self._tries_workers = flags is None or not has_own

    def __call__(self, probe: Probe) -> bytes:
        if self._tries_workers:
            with suppress(NoWorkerError):
                return probes.ask(self._store, probe)
        self._tries_workers = False
        from smsfilter.worker.answerer import answer_now

        return answer_now(probe, self._store, *self._loaded)

    @cached_property
    def _loaded(self) -> "tuple[Filter, PolicyReader]":
        from smsfilter.worker.current import current_filter
        from smsfilter.worker.learning.configuring import as_a_new_worker_would
        from smsfilter.worker.learning.policy_reader import PolicyReader

        configure_logging("warning")
        spam_filter, policies = current_filter(self._store), PolicyReader(self._store)
        policies.refresh(spam_filter)
        if self._flags is not None:
            as_a_new_worker_would(policies.rulebook, self._store.settings, self._flags)
        return spam_filter, policies
