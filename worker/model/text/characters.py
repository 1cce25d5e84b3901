"""Lookup tables that describe every Unicode character to the model's compiled code.

They give a character's kind (such as letter or digit), the normalised form in which it is compared,
and the cleaning steps that it may need.
"""

import sys
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np
import regex
from numpy.typing import NDArray

from smsfilter.worker.model.text import cleaning, lookalikes, scripts, styles

# These are the kinds of character. Words consist of LOWER, UPPER and DIGIT characters. UNSPACED is
# for scripts such as Thai, and WIDE is for Chinese, Japanese and Korean.
LOWER, UPPER, DIGIT, UNSPACED, WIDE, CURRENCY, OTHER, SPACE, MARK = range(9)
KIND_SHIFT = 24
FORM_MASK = (1 << KIND_SHIFT) - 1

_KINDS = {
    r"[\p{L}\p{M}]": LOWER,
    r"\p{Lu}": UPPER,
    f"[{scripts.SOUTH_EAST_ASIAN}]": UNSPACED,
    f"[{scripts.EAST_ASIAN}]": WIDE,
    r"\p{Nd}": DIGIT,
    r"\p{Sc}": CURRENCY,
    r"[\s\x1c-\x1f]": SPACE,
    f"[{cleaning.MARKS}]": MARK,
}
# In the table of the cleaning steps that each character may need, the COMBINING bit flags a
# combining mark, such as an accent. If such a mark follows an ASCII or Latin character, `triage.py`
# runs the step that removes stray marks (STYLES).
COMBINING = 128
_HINTS = {
    r"\p{NFKC_QC=N}|\p{NFKC_QC=M}": cleaning.NFKC,
    styles.UNUSUAL: cleaning.STYLES,
    lookalikes.FOREIGN: cleaning.LOOKALIKES,
    r"\p{M}": COMBINING,
}
# From the code point `_ASSIGNED` up, Unicode has only invisible and private-use characters.
_ASSIGNED = 0x34000

Characters = NDArray[np.uint32]


def code_points(texts: Sequence[str]) -> tuple[Characters, NDArray[np.int64]]:
    """Return the texts' code points joined in one array, and the offset where each text ends."""
    ends = np.array([*accumulate(map(len, texts))], np.int64)
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32), ends


@cache
def character_table() -> Characters:
    """Return an array that gives each code point's kind (such as DIGIT) and normalised form.

    The kind is shifted left by KIND_SHIFT bits. The low bits hold the character that the model
    compares in its place, such as "e" for "É".
    """
    forms = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    kinds = np.full_like(forms, OTHER)
    everything = _everything()
    for pattern, kind in _KINDS.items():
        for run in regex.finditer(f"{pattern}+", everything):
            kinds[run.start() : run.end()] = kind
    for letter in regex.findall(r"[\p{Lu}\p{Latin}\p{Greek}]", everything):
        forms[ord(letter)] = ord(_plain_form(letter))
    forms[kinds == DIGIT] = ord("0")
    return (kinds << KIND_SHIFT | forms).astype(np.uint32, copy=False)


@cache
def hint_table() -> NDArray[np.uint8]:
    """Return an array of bit flags that say which cleaning steps each code point may need."""
    hints, everything = np.zeros(sys.maxunicode + 1, np.uint8), _everything()
    hints[_ASSIGNED:] = cleaning.STYLES
    for pattern, hint in _HINTS.items():
        for run in regex.finditer(f"(?:{pattern})+", everything):
            hints[run.start() : run.end()] |= hint
    return hints


def _everything() -> str:
    return np.arange(_ASSIGNED, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _plain_form(letter: str) -> str:
    """Return a letter in lower case, and without its accent if it is Latin or Greek.

    Accents are removed because senders often omit them. "l" becomes "i", because I, l and 1 look
    alike.
    """
    lower = letter.lower()[0]
    if not regex.match(r"[\p{Latin}\p{Greek}]", lower):
        return lower
    plain = unicodedata.normalize("NFD", lower)[0]
    return {"l": "i", "ı": "i", "ς": "σ"}.get(plain, plain)
