"""Define the running totals in the `{sms}:metrics` hash.

The Lua scripts, `smsfilter metrics` and the Prometheus export all use these field names.
"""

from msgspec import Struct


class Totals(Struct, frozen=True):
    """Holds the metrics' running totals, such as messages scored. Only a reset lowers them."""

    scored: int = 0
    learned: int = 0
    duplicates: int = 0
    dead: int = 0
    drifts: int = 0
    lost: int = 0
    reports: int = 0


TOTALS = Totals.__struct_fields__
