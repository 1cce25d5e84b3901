"""A share of some messages, with its 95% interval."""

import math

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


def interval(part: int, whole: int) -> tuple[float, float] | tuple[None, None]:
    """Return the ends of Wilson's 95% interval.

    >>> [round(end, 3) for end in (*interval(5, 5), *interval(5, 10))]
    [0.566, 1.0, 0.237, 0.763]
    """
    if not whole:
        return None, None
    spread, middle = _Z * math.sqrt(part * (whole - part) / whole + _Z**2 / 4), part + _Z**2 / 2
    low, high = (round((middle + way) / (whole + _Z**2), 9) + 0.0 for way in (-spread, spread))
    return low, high
