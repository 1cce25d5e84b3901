"""Filter, order and describe a campaign's variants, for the CLI, the HTTP API and the console."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args, get_type_hints

from smsfilter.producer.editors.campaigns import ShownVariant

STANDINGS: tuple[str, ...] = get_args(get_type_hints(ShownVariant)["standing"])
_UNITS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000))


def listed(
    variants: Sequence[ShownVariant], first: str | None, standing: str | None = None
) -> list[ShownVariant]:
    """Return the variants, with the variant whose id is `first` moved to the top.

    If `standing` is given, keep only the variants with that status, such as "established".
    """
    found = [one for one in variants if not standing or one.standing == standing]
    return sorted(found, key=lambda one: one.id != first)


def standings(variants: Sequence[ShownVariant]) -> dict[str, int]:
    """Count the variants by `standing` (a status such as "established"), omitting zero counts."""
    counts = Counter[str](one.standing for one in variants)
    return {name: counts[name] for name in STANDINGS if counts[name]}


def age(first_seen: int, last_seen: int) -> str:
    """Return the time from a variant's first message to its newest, in words.

    >>> age(0, 59_000), age(0, 3_600_000), age(0, 200_000_000)
    ('under a minute', '1 hour', '2 days')
    """
    for unit, unit_ms in _UNITS:
        if (count := (last_seen - first_seen) // unit_ms) > 0:
            return f"{count:,} {unit}{'s' * (count > 1)}"
    return "under a minute"
