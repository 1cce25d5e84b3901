"""Cache the scores of recent texts, because bulk traffic repeats the same templates many times."""

from collections.abc import Sequence

import numpy as np

_MOST_TEXTS, _MOST_CHARACTERS = 2**14, 2**21


class Judged:
    """A cache of the model's results for recently scored texts, cleared when the model changes.

    Each text has a row with its log-odds of spam and its familiarity (how much of the text was seen
    in spam lessons).
    """

    def __init__(self) -> None:
        # A row of `values` is NaN until the compiled kernel scores that row's text and stores the
        # result there.
        self.values = np.full((_MOST_TEXTS, 2), np.nan)
        self._rows: dict[str, int] = {}
        self._characters = 0

    def clear(self) -> None:
        if self._rows:
            self.values[: len(self._rows)] = np.nan
            self._rows, self._characters = {}, 0

    def rows_for(self, cleaned: Sequence[str]) -> list[float] | None:
        """Return the index of each text's row in the cache, assigning rows to new texts.

        Return None if there are more texts than the cache can hold.
        """
        if len(self._rows) + len(cleaned) > _MOST_TEXTS or self._characters > _MOST_CHARACTERS:
            self.clear()
        if len(cleaned) > _MOST_TEXTS:
            return None
        rows = self._rows
        self._characters += sum([len(text) for text in cleaned if text not in rows])
        return [rows.setdefault(text, len(rows)) for text in cleaned]
