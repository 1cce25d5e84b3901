"""Translate the values in a file's label column, such as "junk" or "0", into labels."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import starmap
from unicodedata import normalize

import regex

from smsfilter.config.errors import SmsFilterError

_WORDS = {
    "spam": "spam, smishing, smish, phishing, scam, fraud, junk",
    "ham": "ham, normal, legitimate, legit, not spam, non spam, nonspam, notspam, no spam, genuine",
    "forget": "forget",
    "undo": "undo",
}
WORDS = {word: label for label, words in _WORDS.items() for word in words.split(", ")}
# `FLAGS` maps yes/no values to labels. A column of such values could mean anything, so it usually
# counts as the label column only if it has a heading such as "is spam".
FLAGS = {"1": "spam", "true": "spam", "yes": "spam", "0": "ham", "false": "ham", "no": "ham"}

_MAX_LISTED = 8
_number, _small_number = re.compile(r"-?\d+"), re.compile(r"-?\d\d?")
_words = regex.compile(r"[\p{L}\p{M}]{1,15}(?: [\p{L}\p{M}]{1,15})?")


@lru_cache(1000)
def fold(value: str) -> str:
    """Normalise a value from a label column, so that different spellings of it compare equal.

    >>> fold(" Not_Spam "), fold("1.0"), fold("1.000e+00")
    ('not spam', '1', '1')
    """
    value = re.sub(
        r"(?<=\w)[_-](?=\w)", " ", normalize("NFKC", value).strip().removesuffix(".").casefold()
    )
    return re.sub(r"^(-?\d+)(?:[.,]0*)?(?:e[+ ]?0+)?$", r"\1", value)


class Labels:
    """Maps the values in a label column to labels such as spam and ham.

    It knows the built-in words, and the values given with `--spam-labels` and `--ham-labels`.
    """

    def __init__(self, spam: Iterable[str] = (), ham: Iterable[str] = ()) -> None:
        self.chosen = {fold(value): "spam" for value in spam}
        for value in map(fold, ham):
            if self.chosen.setdefault(value, "ham") != "ham":
                raise SmsFilterError(f"{value!r} is in both --spam-labels and --ham-labels")
        # If the user reverses a yes/no value, as with `--spam-labels 0`, drop the default meanings
        # of all yes/no values (1, 0, true, false, yes and no).
        has_own_flags = any(
            FLAGS.get(value, label) != label for value, label in self.chosen.items()
        )
        self._meanings = WORDS | ({} if has_own_flags else FLAGS) | self.chosen

    def meaning(self, value: str) -> str | None:
        return self._meanings.get(value) or self._meanings.get(fold(value))

    def refuse_unclear(self, values: Iterable[str], where: str) -> None:
        """Raise an error if a label column has unknown values that the user needs to explain.

        Unknown values need explaining if they are frequent, or if the column holds only numbers,
        such as 0, 1 and 2. They may then be a real class of message, and not just typing mistakes.
        Other unknown values raise no error here, and their rows are skipped later.
        """
        counts = Counter(fold(value) for value in values if value.strip())
        unknown = {value: count for value, count in counts.items() if value not in self._meanings}
        strays, total = sum(unknown.values()), counts.total()
        is_numeric = all(map(_number.fullmatch, counts))
        if not strays or not (strays == total or is_numeric or strays >= max(5, total / 10)):
            return

        # Quote the column's values in the error only if they are few and look like labels.
        # Otherwise they may be the texts of messages, which must stay out of logs.
        if len(counts) > _MAX_LISTED or not all(starmap(_may_be_shown, unknown.items())):
            raise SmsFilterError(
                f"{where} has {strays:,} values that are not known labels: name the right column "
                "with --label-column, or its values with --spam-labels and --ham-labels; "
                "or --no-labels"
            )
        found = ", ".join(f"{value!r} ({n:,})" for value, n in counts.most_common())
        spam, ham = (
            [v for v in sorted(counts) if self.meaning(v) == kind] for kind in ("spam", "ham")
        )
        if spam or ham:
            as_spam, as_ham = _options([*spam, *unknown], ham), _options(spam, [*ham, *unknown])
            fix = f"if {' or '.join(unknown)} is spam, add {as_spam}; if it is ham, add {as_ham}"
        else:
            first, *others = unknown
            fix = f"say which are spam and which are ham, for example {_options([first], others)}"
        raise SmsFilterError(f"{where} has the values {found}: {fix}; or --no-labels")


def _may_be_shown(value: str, count: int) -> bool:
    """Return whether a cell's value looks like a label, and so is safe to quote in an error.

    The value must be a small number, or one or two words that occur in more than one row.
    """
    return bool(_small_number.fullmatch(value) or (count > 1 and _words.fullmatch(value)))


def _options(spam: list[str], ham: list[str]) -> str:
    given = {"--spam-labels": spam, "--ham-labels": ham}
    return " ".join(f"{name} {shlex.quote(','.join(v))}" for name, v in given.items() if v)
