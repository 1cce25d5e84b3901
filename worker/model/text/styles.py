"""Remove invisible characters and stray accents, and turn styled letters ("𝐅") into plain ones."""

import re
import unicodedata
from functools import lru_cache

import disarm
import regex

from smsfilter.worker.model.text.scripts import EAST_ASIAN

_HIDDEN = r"[\p{Default_Ignorable_Code_Point}\p{Noncharacter_Code_Point}\0-\x08\x0e-\x1b\x7f]"
_DIACRITIC = r"[\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]"
_STYLED = (
    r"[\u0250-\u02af\u1d00-\u1dbf\u249c-\u24ff\u2776-\u2793\ua720-\ua7ff"
    r"\U0001d400-\U0001d7ff\U0001f110-\U0001f189\U0001f1e6-\U0001f1ff]"
)
# `_PLAIN` matches Chinese characters, and the letters of alphabets that have upper and lower case.
# An invisible character between two such characters counts as a disguise. `_PLAIN` does not match
# Persian, Hindi, Thai or emoji, because ordinary text in those needs invisible joiners.
_PLAIN = r"[\p{Cased}\p{Han}]"

# `UNUSUAL` matches the invisible, combining and styled characters that `unstyle` deals with. A text
# with none of them, and no combining mark on a Latin letter, needs only NFKC normalisation.
UNUSUAL = rf"{_HIDDEN}|{_DIACRITIC}|{_STYLED}|[\uff21-\uff3a\uff41-\uff5a]"
_hidden = regex.compile(rf"{_HIDDEN}+")
_hidden_in_word = regex.compile(
    rf"{_PLAIN}[{_HIDDEN}--[\xad\p{{Bidi_Control}}]]+{_PLAIN}", regex.V1
)
_stray_marks = regex.compile(rf"(?:{_DIACRITIC}|(?<=[\p{{Latin}}0-9])\p{{M}})\p{{M}}*")
# Matches a Latin letter with a combining mark, except the combinations that Yoruba uses.
_marked_latin = regex.compile(r"(?![ẹọẸỌ][\u0300\u0301])\p{Latin}\p{M}")
# Matches a word that has a combining mark.
_word = regex.compile(r"(?<![\p{L}\p{M}])\p{L}*+\p{M}[\p{L}\p{M}]*")
_styled = regex.compile(_STYLED)
_flag = regex.compile(r"\p{RI}{2}")
_half_a_flag = regex.compile(r"(?<!\p{RI})(?:\p{RI}{2})*\p{RI}(?!\p{RI})")
_styled_word = regex.compile(rf"{_STYLED}{{3}}")
_wide_word = regex.compile(r"[\uff21-\uff3a\uff41-\uff5a]{3}")
_east_asian = regex.compile(f"[{EAST_ASIAN}]")

_MARKS_IN_A_DISGUISE = 3

# Before NFKC normalisation, a text is limited to _MOST_MARKS combining marks in a row and to
# _MOST_LIGATURES long ligatures. NFKC takes quadratic time to sort consecutive marks, and can
# expand one ligature into eighteen characters.
_MOST_MARKS, _MOST_LIGATURES = 12, 2
_MARK = r"[\p{M}\uff9e\uff9f]"
_too_many_marks = regex.compile(rf"({_MARK}{{{_MOST_MARKS}}}){_MARK}+")
_ligatures = map(chr, (*range(0x2000, 0x3400), *range(0xFB00, 0xFE00), *range(0x1F100, 0x1F300)))
_long_ligature = re.compile(
    f"([{''.join(one for one in _ligatures if len(unicodedata.normalize('NFKC', one)) > 3)}])"
)


def normalize(text: str) -> str:
    """Return the text in Unicode's NFKC form, in linear time and without growing it much."""
    *first, rest = _long_ligature.split(text, maxsplit=_MOST_LIGATURES)
    text = "".join([*first, _long_ligature.sub("\ufffd", rest)]) if first else text
    return unicodedata.normalize("NFKC", _too_many_marks.sub(r"\1", text))


def unstyle(text: str) -> tuple[str, bool]:
    """Return the text without invisible or styled characters, and whether it was disguised.

    >>> unstyle("𝐅𝐫𝐞𝐞 p\\u200br\\u0336ize")
    ('Free prize', True)
    >>> unstyle("Günaydın, नमस्ते")
    ('Günaydın, नमस्ते', False)
    """
    # Full-width Latin letters count as a disguise only in a text with no East Asian characters,
    # because East Asian keyboards type them normally.
    disguised = bool(_wide_word.search(text)) and not _east_asian.search(text)
    # A flag emoji is a pair of regional-indicator letters, and is replaced with "⚑". If any such
    # letter is unpaired, the letters probably spell words, so none is replaced.
    if not _half_a_flag.search(text):
        text = _flag.sub("⚑", text)
    disguised |= bool(_hidden_in_word.search(text))
    text = _hidden.sub("", text)
    disguised |= bool(_styled_word.search(text))
    text = _styled.sub(lambda found: _plain_letter(found[0]), text)
    # NFKC merges each real accent into its letter, so real accents survive when stray combining
    # marks are removed below.
    text = normalize(text)
    if marked := len(_marked_latin.findall(text)):
        text = _word.sub(_split_accents_if_marked, text)
    return _stray_marks.sub("", text), disguised or marked >= _MARKS_IN_A_DISGUISE


@lru_cache(maxsize=4096)
def _plain_letter(styled: str) -> str:
    plain = unicodedata.normalize("NFKC", styled).strip("()")
    if plain.isascii():
        return plain
    if (digit := unicodedata.digit(styled, None)) is not None:
        return str(digit)
    if named := regex.search(r"(?:CAPITAL|SYMBOL) LETTER ([A-Z])$", unicodedata.name(styled, "")):
        return named[1]
    return str(disarm.normalize_confusables(plain))


def _split_accents_if_marked(found: regex.Match[str]) -> str:
    """Separate a word's accents from its letters, if the word is disguised by combining marks.

    NFKC has already merged ordinary accents into their letters. A combining mark that remains on a
    Latin letter, such as a strike-through, is therefore a disguise, and the word's accents may be
    too. Such a word is decomposed, and the caller removes the marks: "café" with a struck-through
    "a" becomes "cafe". A plain "café" is returned unchanged.
    """
    word = found[0]
    return unicodedata.normalize("NFD", word) if _marked_latin.search(word) else word
