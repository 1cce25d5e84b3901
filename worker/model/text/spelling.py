"""Undo disguises of spelling: spaced letters, digits for letters, broken-up phone numbers."""

import re
from itertools import filterfalse, islice

import regex

from smsfilter.worker.model.text.scripts import WITHOUT_SPACES

_SINGLE = r"[\p{Cased}0-9]"
_IN_A_WORD = r"[\p{Cased}\p{Nd}\p{M}]"
_GAP = r"[^\p{L}\p{N}\p{M}]"
_SIGN = r"[^\p{L}\p{N}\p{M}\s]"
# `_spaced` matches a word spelled out one character at a time. The characters are separated by any
# punctuation ("F.R-E.E"), or by the same separator each time ("F R E E").
_spaced = regex.compile(
    rf"(?<!{_IN_A_WORD}|\w\w['’]){_SINGLE}"
    rf"(?:(?:{_SIGN}{{1,3}}{_SINGLE})+|({_GAP}{{1,3}}){_SINGLE}(?:\1{_SINGLE})*)(?!{_IN_A_WORD})"
)
_every_character_spaced = re.compile(r"(?<!\S)\S(?: \S){3,}(?!\S)")
_UNSPACED = f"[{WITHOUT_SPACES}]"
_spaced_script = regex.compile(rf"{_UNSPACED}((?![/,、]){_GAP})(?:{_UNSPACED}\1){{4}}{_UNSPACED}")
_gap_in_script = regex.compile(rf"(?<={_UNSPACED}){_GAP}(?=\S)|(?<=\S){_GAP}(?={_UNSPACED})")
# `_SYMBOL` matches a symbol that is suspicious between Chinese characters. It excludes brackets,
# slashes and sentence punctuation, which legitimate texts have there.
_SYMBOL = r"(?![,.!?:;、。\"'“”‘’/…\p{Ps}\p{Pe}<>])[\p{S}\p{P}]"
_symbols_in_script = regex.compile(rf"(?<=\p{{Han}})(?:{_SYMBOL}){{1,2}}(?=\p{{Han}})")
_any_in_script = regex.compile(rf"(?<=\p{{Han}})(?:{_SYMBOL}|[/. ]){{1,3}}+(?=\p{{Han}})")
STREWN = 3
# A text counts as disguised if it spaces out the letters ("F R E E") of one word of at least
# _LONG_WORD letters, or of two words of at least _WORD letters.
_WORD, _LONG_WORD = 4, 6
# `_SPELLED_WORD` is the fewest characters that a spaced-out word can have: 7, as in "F R E E".
_SPELLED_WORD = 2 * _WORD - 1

_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
STAND_INS = str.maketrans("0134578@$", "oieastbas")
_stand_in_inside = re.compile(rf"[{_LATIN}][013457@$]{{1,2}}[{_LATIN}]")
# `_word` matches a word that has a digit, "@" or "$", any of which may stand for a letter.
_word = re.compile(rf"(?<![{_LATIN}0-9@$])([{_LATIN}]*+[0-9@$][{_LATIN}0-9@$]*)")
# `_figure` matches a code, a price or a quantity, such as "X92K", "$5", "150p" or "Rp50rb". The
# digits of such a word are not turned into letters.
_figure = re.compile(r".*?(?:[269]|\d{4})|(?:\$?\d\d++\D{0,2}|[\d@$]++|\D{0,2}[1-9]0\D{0,2})$")
_code = re.compile(r"(?=[^a-z]*+$).*?\d[A-Z]\d")
_WORDS_IN_A_DISGUISE = 3

_digit_groups = re.compile(r"(?<!\d)(?=\d[\d ._*-]{9})\d{1,6}(?:(?: ?[\-._*] ?| )\d{1,8}(?!\d))+")
# `_not_a_phone` matches digit groups that are an IP address, a price or a date (with the year first
# or last), and so must not be joined into a phone number.
_not_a_phone = re.compile(
    r"\d{1,3}(?:\.\d{1,3}){3}|\d+\.\d\d?|(?:\d\d?([-.])\d\d?\1\d{4}|\d{4}-\d\d-\d\d)(?: .*)?"
)
PHONE_DIGITS = range(9, 16)


def join_letters(text: str) -> tuple[str, bool]:
    """Join spaced-out letters, so that "F R E E" becomes "FREE".

    Return the new text, and whether enough was spaced out for the text to count as disguised.

    >>> join_letters("F.R.E.E p r i z e for y-o-u")
    ('FREE prize for you', True)
    >>> join_letters("r u ok? А я и в субботу")
    ('r u ok? А я и в субботу', False)
    """
    if not text.isascii() and (found := _spaced_script.search(text)):
        text = _gap_in_script.sub(lambda gap: gap[0].strip(found[1]), text)
        is_disguised = True
    else:
        runs = [run[0] for run in _spaced.finditer(text) if len(run[0]) >= _SPELLED_WORD]
        if not runs:
            return text, False
        lengths = [*map(_letters_spelled, runs)]
        is_disguised = sum(n >= _WORD for n in lengths) > 1 or max(lengths) >= _LONG_WORD
    if is_disguised:
        text = _every_character_spaced.sub(lambda run: run[0][::2], text)

    def join(run: regex.Match[str]) -> str:
        if not is_disguised and len(run[0]) < _SPELLED_WORD:
            return run[0]
        word = "".join(filter(str.isalnum, run[0]))
        # Spaced-out digits are joined only if there are at least four, with spaces between them, as
        # in "8 7 1 2". Fewer digits, or digits with only punctuation between them ("1.2.3.4"), may
        # be a price, a time or an IP address. `join_numbers` handles phone numbers.
        if word.isdigit():
            return word if " " in run[0] and len(word) >= _WORD else run[0]
        # Unless the text is disguised, characters are joined only if there are at least four and
        # all are ASCII. Several one-letter words in a row are normal in Russian, Portuguese and
        # text-speak, and must stay apart.
        return word if is_disguised or (len(word) >= _WORD and word.isascii()) else run[0]

    return _spaced.sub(join, text), is_disguised


def drop_symbols(text: str) -> tuple[str, bool]:
    """Remove symbols scattered between Chinese characters. Also return whether any were removed.

    >>> drop_symbols("代*开~发#票,优^惠"), drop_symbols("上海-北京,周一/周三/周五")
    (('代开发票,优惠', True), ('上海-北京,周一/周三/周五', False))
    >>> drop_symbols("北京-天津-济南-徐州-南京-苏州-上海")[1]
    False
    """
    strewn = [] if text.isascii() else _symbols_in_script.findall(text)
    # Dashes between Chinese characters do not by themselves make a text disguised, because a train
    # timetable lists its stops with dashes between them.
    without_dashes = [symbols for symbols in strewn if symbols.strip("-–—")]
    if len({*strewn}) < STREWN and len(without_dashes) < 2 * STREWN:
        return text, False
    return _any_in_script.sub("", text), True


def _letters_spelled(run: str) -> int:
    letters = [*filter(str.isalpha, run)]
    return len(letters) if len({*letters}) > 2 else 0


def restore_letters(text: str) -> tuple[str, bool]:
    """Turn digits that stand for letters back into letters, so that "pr1ze" becomes "prize".

    Return the new text, and whether it had enough such words to count as disguised.

    >>> restore_letters("Cl41m y0ur fr33 pr1ze, 150p")
    ('Claim your free prize, 150p', True)
    >>> restore_letters("w1n b4 10pm, 赢5元")
    ('win b4 10pm, 赢5元', False)
    """
    if not _stand_in_inside.search(text):
        return text, False
    mixed = filterfalse(str.isalpha, text.split())
    sure = len([*islice(filter(_is_respelled, mixed), _WORDS_IN_A_DISGUISE)])
    if not sure:
        return text, False
    parts = _word.split(text)
    words = parts[1::2]
    parts[1::2] = [
        word
        if _figure.match(word) or not (sure > 1 or _is_respelled(word))
        else (plain.upper() if word.isupper() else plain)
        for word, plain in zip(words, " ".join(words).translate(STAND_INS).split(), strict=True)
    ]
    return "".join(parts), sure >= _WORDS_IN_A_DISGUISE


def _is_respelled(word: str) -> bool:
    """Return whether a word uses digits or signs for letters, as in "pr1ze".

    Codes, links and mail addresses do not count: they mix digits and letters without hiding
    anything.
    """
    return bool(_stand_in_inside.search(word)) and not (
        "/" in word or "." in word.strip(".") or _figure.match(word) or _code.match(word)
    )


def join_numbers(text: str) -> str:
    """Remove the spaces and punctuation between the digit groups of each phone number.

    >>> join_numbers("Call 0906-170 1461 by 12.03.2026 18:00")
    'Call 09061701461 by 12.03.2026 18:00'
    """

    def join(found: re.Match[str]) -> str:
        digits = "".join(filter(str.isdigit, found[0]))
        is_phone = len(digits) in PHONE_DIGITS and not _not_a_phone.fullmatch(found[0])
        return digits if is_phone else found[0]

    return _digit_groups.sub(join, text)
