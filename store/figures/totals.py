"""The totals in the metrics hash. Scripts, `metrics` and Prometheus use the names given here."""

from msgspec import Struct


class Totals(Struct, frozen=True):
    """Counts that only grow, until a reset."""

    scored: int = 0
    learned: int = 0
    duplicates: int = 0
    dead: int = 0
    drifts: int = 0
    lost: int = 0
    reports: int = 0


TOTALS = Totals.__struct_fields__
