"""The settings that `lua/lib/retention.lua` applies."""

from smsfilter.config.settings import Settings


def retention(settings: Settings) -> dict[str, int]:
    return {
        "retention_messages": settings.retention_messages,
        "retention_ms": round(settings.retention_s * 1000),
        "early_label_wait_ms": round(settings.early_label_wait_s * 1000),
        "max_early_labels": settings.max_early_labels,
        "max_dead_letters": settings.max_dead_letters,
    }
