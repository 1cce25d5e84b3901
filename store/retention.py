"""The limits that `lua/lib/retention.lua` applies."""

from typing import Self

from msgspec import Struct

from smsfilter.config.settings import Settings


class Retention(Struct, frozen=True):
    """How much Redis keeps, and for how long."""

    messages: int
    message_ms: int
    early_labels: int
    early_label_ms: int
    dead_letters: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            messages=settings.retention_messages,
            message_ms=round(settings.retention_s * 1000),
            early_labels=settings.max_early_labels,
            early_label_ms=round(settings.early_label_wait_s * 1000),
            dead_letters=settings.max_dead_letters,
        )
