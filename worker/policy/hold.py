"""The hold on unfamiliar traffic.

A model that has never seen a legitimate business message takes it for spam. No single message
shows that, but the traffic does: far too many of its would-be blocks are less familiar than the
model's own spam was. Each is ranked against that spam (see `campaigns/likeness.py`). For each of
some levels, Page's CUSUM test weighs whether too many ranks lie below it. What ranks below the
highest such level, or not far above it, is held.
"""

import math
from collections.abc import Sequence

import numpy as np

from smsfilter.worker.campaigns.signature import (
    HASHES,
    Signatures,
    find_near_copy,
    from_text,
    to_text,
)

# Each test has a level, and looks for this share of would-be blocks lying below it as foreign ones.
_TESTS = sorted(
    [(level, 0.5) for level in (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)]
    + [(0.03, 0.15), (0.1, 0.2), (0.2, 0.25)]
)
# For each: its level, and the evidence of a rank below that and of one above, in log-odds.
_WEIGHTS = [(at, math.log(1 + share * (1 - at) / at), math.log(1 - share)) for at, share in _TESTS]
_ALARM, _MOST = 7.0, 14.0  # Two wholly foreign messages begin a hold, and some dozens end it.
_MARGIN = 1.5  # Some foreign messages rank above the level.
_REMEMBERED = 100


class Hold:
    """Watches the would-be blocks. Workers share their observations through Redis."""

    def __init__(self, observed: int = 0, observations: Sequence[str] = ()) -> None:
        """`observations` are the newest of all that have been `observed`, newest first."""
        self.observed = observed - len(observations)
        self.level = 0.0  # Ranks up to this one are held.
        self._evidence = [0.0] * len(_TESTS)
        self._signatures = np.zeros((_REMEMBERED, HASHES), np.uint16)
        for rank, signature in map(str.split, reversed(observations)):
            self._add(float(rank), from_text(signature))

    def observe(self, rank: float, signature: Signatures) -> str | None:
        """Take note of a would-be block, and return the observation to share.

        Near-copies count once, or one flood of new spam would begin a hold.
        """
        if find_near_copy(self._signatures, signature) >= 0:
            return None
        self._add(rank, signature)
        return f"{rank!r} {to_text(signature)}"

    def _add(self, rank: float, signature: Signatures) -> None:
        self._signatures[self.observed % _REMEMBERED] = signature
        self.observed += 1
        self.level, evidence = 0.0, self._evidence
        for index, (level, below, above) in enumerate(_WEIGHTS):
            if rank <= level:
                evidence[index] = min(_MOST, evidence[index] + below)
            elif evidence[index]:
                evidence[index] = max(0.0, evidence[index] + above)
            if evidence[index] >= _ALARM:
                self.level = _MARGIN * level
