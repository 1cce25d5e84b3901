"""The settings that turn a score into a verdict."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, structs

from smsfilter.config.settings import Settings, fold_sender
from smsfilter.store.message import Message


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """The thresholds, and the senders whose messages are always `ham`."""

    spam_threshold: float
    unsure_threshold: float
    trusted_senders: frozenset[str] = frozenset()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.spam_threshold, settings.unsure_threshold, settings.trusted_senders)

    def trusts(self, sender: str) -> bool:
        return fold_sender(sender) in self.trusted_senders

    def narrowed_to(self, messages: Iterable[Message]) -> Self:
        """Return a policy that decides these messages alike, and names no other sender."""
        senders = {fold_sender(message.sender) for message in messages if message.sender}
        return structs.replace(self, trusted_senders=self.trusted_senders & senders)
