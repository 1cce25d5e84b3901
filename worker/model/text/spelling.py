"""Undo disguises of spelling: spaced letters, digits for letters, broken-up phone numbers."""

import re

import regex

_GAP = r"[ .\-_*·•|/,~+]"
_SINGLE = r"[\p{Cased}0-9]"
_IN_A_WORD = r"[\p{Cased}\p{Nd}\p{M}'’]"
_spaced = regex.compile(
    rf"(?<!{_IN_A_WORD}){_SINGLE}({_GAP}|[.\-*] | [.\-*] ){_SINGLE}(?:\1{_SINGLE})*(?!{_IN_A_WORD})"
)
_every_character_spaced = re.compile(r"(?<!\S)\S(?: \S){3,}(?!\S)")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_spaced_script = regex.compile(rf"{_UNSPACED}({_GAP})(?:{_UNSPACED}\1){{4}}{_UNSPACED}")
_LETTERS_IN_A_DISGUISE = 4

_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_STAND_INS = str.maketrans("0134578@$", "oieastbas")
_stand_in_inside = re.compile(rf"[{_LATIN}][013457@$]{{1,2}}[{_LATIN}]")
_word = re.compile(rf"[{_LATIN}0-9@$]+")
# A code, a price or a quantity: "X92K", "$5", "150p", "Rp50rb".
_figure = re.compile(r"[269]|\d{4}|^\$?\d{2,}\D{0,2}$|^[\d@$]+$|^\D{0,2}[1-9]0\D{0,2}$")
_WORDS_IN_A_DISGUISE = 3

_digit_groups = re.compile(r"(?<!\d)\d{1,6}(?:(?: ?[\-._*] ?| )\d{1,8}(?!\d))+")
_not_a_phone = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|\d+\.\d\d?|\d\d?([-.])\d\d?\1\d{2,4}.*")
PHONE_DIGITS = range(9, 16)


def join_letters(text: str) -> tuple[str, bool]:
    """Close up words whose letters stand apart. Also return whether that was a disguise.

    >>> join_letters("F.R.E.E p r i z e for y-o-u")
    ('FREE prize for you', True)
    >>> join_letters("r u ok x x x x")
    ('r u ok xxxx', False)
    """
    if not text.isascii() and (found := _spaced_script.search(text)):
        gap = regex.escape(found[1])
        text = regex.sub(rf"(?<={_UNSPACED}){gap}(?=\S)|(?<=\S){gap}(?={_UNSPACED})", "", text)
        is_disguised = True
    else:
        is_disguised = any(map(_spells_a_word, _spaced.finditer(text)))
    if is_disguised:
        text = _every_character_spaced.sub(lambda run: run[0][::2], text)
    # Two single letters in a row are everyday texting, unless the rest is spelled out.
    shortest = 2 if is_disguised else _LETTERS_IN_A_DISGUISE

    def join(run: regex.Match[str]) -> str:
        characters = run[0].split(run[1])
        is_address = run[1] == "." and len(characters) == 4 and "".join(characters).isdigit()
        return "".join(characters) if len(characters) >= shortest and not is_address else run[0]

    return _spaced.sub(join, text), is_disguised


def _spells_a_word(run: regex.Match[str]) -> bool:
    letters = [*filter(str.isalpha, run[0])]
    return len(letters) >= _LETTERS_IN_A_DISGUISE and len({*letters}) > 2


def restore_letters(text: str) -> tuple[str, bool]:
    """Turn digits that stand for letters back into letters.

    >>> restore_letters("Cl41m y0ur fr33 pr1ze, 150p")
    ('Claim your free prize, 150p', True)
    >>> restore_letters("w1n b4 10pm, 赢5元")
    ('win b4 10pm, 赢5元', False)
    """
    if not _stand_in_inside.search(text):
        return text, False
    sure = sum(map(_is_respelled, text.split()))

    def restore(found: re.Match[str]) -> str:
        word = found[0]
        if word.isalpha() or _figure.search(word) or not (sure > 1 or _is_respelled(word)):
            return word
        plain = word.translate(_STAND_INS)
        return plain.upper() if word.isupper() else plain

    return _word.sub(restore, text) if sure else text, sure >= _WORDS_IN_A_DISGUISE


def _is_respelled(word: str) -> bool:
    """Codes, links and mail addresses mix digits and letters without hiding anything."""
    return bool(_stand_in_inside.search(word)) and not (
        _figure.search(word) or "/" in word or "." in word.strip(".")
    )


def join_numbers(text: str) -> str:
    """Close up phone numbers written in groups.

    >>> join_numbers("Call 0906-170 1461 by 12.03.2026 18:00")
    'Call 09061701461 by 12.03.2026 18:00'
    """

    def join(found: re.Match[str]) -> str:
        digits = "".join(filter(str.isdigit, found[0]))
        is_phone = len(digits) in PHONE_DIGITS and not _not_a_phone.fullmatch(found[0])
        return digits if is_phone else found[0]

    return _digit_groups.sub(join, text)
