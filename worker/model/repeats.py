"""Remember what was worked out for recent texts, since bulk traffic repeats them."""

from collections.abc import Sequence

import numpy as np

from smsfilter.worker.model.triage import clean

_MOST_TEXTS, _MOST_CHARACTERS = 2**14, 2**21


class Cleaner:
    """Cleans a text once, however often it comes."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._cleaned: dict[str, str] = {}
        self._characters = 0

    def each(self, texts: Sequence[str]) -> dict[str, str]:
        """Return the clean form of each text, by the text as it came."""
        if len(self._cleaned) > _MOST_TEXTS or self._characters > _MOST_CHARACTERS:
            self.clear()
        known = self._cleaned
        if new := [*{text for text in texts if text not in known}]:
            known.update(zip(new, clean(new), strict=True))
            self._characters += sum(map(len, new))
        return {text: known[text] for text in texts}


class Judged:
    """The log-odds and familiarity of the texts that were scored since the model last changed."""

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
