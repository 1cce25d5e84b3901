"""Remember the scores of recent templates, since bulk traffic repeats them."""

from collections.abc import Sequence

import numpy as np

_MOST_TEXTS, _MOST_CHARACTERS = 2**14, 2**21


class Judged:
    """A cache of each scored text's log-odds and familiarity, cleared when the model changes."""

    def __init__(self) -> None:
        self.values = np.full((_MOST_TEXTS, 2), np.nan)  # The kernel fills in the rows.
        self._rows: dict[str, int] = {}
        self._characters = 0

    def clear(self) -> None:
        if self._rows:
            self.values[: len(self._rows)] = np.nan
            self._rows, self._characters = {}, 0

    def rows_for(self, cleaned: Sequence[str]) -> list[float] | None:
        """Return each text's row of `values`, or None if there are too many texts."""
        if len(self._rows) + len(cleaned) > _MOST_TEXTS or self._characters > _MOST_CHARACTERS:
            self.clear()
        if len(cleaned) > _MOST_TEXTS:
            return None
        rows = self._rows
        self._characters += sum([len(text) for text in cleaned if text not in rows])
        return [rows.setdefault(text, len(rows)) for text in cleaned]
