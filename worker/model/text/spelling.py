"""Undo disguises of spelling: spaced letters, digits for letters, broken links and numbers."""

import re

import regex

_GAP = r"[ .\-_*·•|/,~+]"
_spaced = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}\p{{M}}'’])[\p{{Cased}}0-9]({_GAP}|[.\-*] | [.\-*] )[\p{{Cased}}0-9]"
    rf"(?:\1[\p{{Cased}}0-9])*(?![\p{{L}}\p{{N}}\p{{M}}'’])"
)
_spaced_han = regex.compile(rf"\p{{Han}}(?:{_GAP}\p{{Han}}){{2,}}")
_han_gap = regex.compile(rf"(?<=\p{{Han}}){_GAP}(?=\p{{Han}})")
_LETTERS_IN_A_DISGUISE = 4

_STAND_INS = str.maketrans("0134578@$", "oieastbas")
_stand_in_inside = re.compile(r"(?<=[^\W\d_])[013457@$]{1,2}(?=[^\W\d_])")
_word_with_stand_ins = re.compile(r"[\w@$]+")
_code = re.compile(r"[269]|\d{4}|^\$?\d{2,}[^\W\d]{0,2}$|^[\d@$]+$")
_WORDS_IN_A_DISGUISE = 3

_digit_groups = re.compile(r"(?<!\d)\d{1,6}(?:(?: ?[\-._*] ?| )\d{1,8}(?!\d)){1,}")
_not_a_phone = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|\d+\.\d\d?|\d\d?([-.])\d\d?\1\d{2,4}")
_PHONE_DIGITS = range(9, 16)

_ENDING = r"(?:com|net|org|info|biz|co|uk|ly|io|cn|ru|xyz|top)\b"
_disguised_dot = re.compile(
    rf"(?<=\w) ?[\[({{] ?(?:\.|dot) ?[\])}}] ?(?=\w)|(?<=\w)(?: dot | \. ?|\. )(?={_ENDING})"
    r"|(?<=\bwww)(?: dot | \. ?|\. )",
    re.IGNORECASE,
)
_disguised_scheme = re.compile(r"\bh(?:xx|tt)p(s?) ?\[?:\]? ?/ ?/ ?", re.IGNORECASE)


def join_letters(text: str) -> tuple[str, bool]:
    """Close up words whose letters stand apart.

    >>> join_letters("F.R.E.E p r i z e for y-o-u")
    ('FREE prize for you', True)
    """
    text = _join_han(text)
    longest = max((_length(run) for run in _spaced.finditer(text) if _has_letter(run)), default=0)
    disguised = longest >= _LETTERS_IN_A_DISGUISE
    # Two single letters in a row are everyday texting ("r u"), unless the rest is spelled out.
    shortest = 2 if disguised else _LETTERS_IN_A_DISGUISE
    joined = _spaced.sub(
        lambda run: run[0].replace(run[1], "") if _length(run) >= shortest else run[0], text
    )
    return joined, disguised


def _length(run: regex.Match[str]) -> int:
    return run[0].count(run[1]) + 1


def _has_letter(run: regex.Match[str]) -> bool:
    return sum(map(str.isalpha, run[0])) > _length(run) / 2


def _join_han(text: str) -> str:
    return _han_gap.sub("", text) if _spaced_han.search(text) else text


def restore_letters(text: str) -> tuple[str, bool]:
    """Turn digits that stand for letters back into letters.

    >>> restore_letters("Cl41m y0ur fr33 pr1ze, 150p")
    ('Claim your free prize, 150p', True)
    >>> restore_letters("w1n b4 10pm")
    ('win b4 10pm', False)
    """
    sure = sum(_is_respelled(word) for word in text.split())
    if not sure:
        return text, False

    def restore(found: re.Match[str]) -> str:
        word = found[0]
        if _code.search(word) or not (sure > 1 or _stand_in_inside.search(word)):
            return word
        plain = word.translate(_STAND_INS)
        return plain.upper() if word.isupper() else plain

    return _word_with_stand_ins.sub(restore, text), sure >= _WORDS_IN_A_DISGUISE


def _is_respelled(word: str) -> bool:
    """Codes, links and mail addresses mix digits and letters without hiding anything."""
    return bool(_stand_in_inside.search(word)) and not (
        _code.search(word) or "/" in word or "." in word.strip(".")
    )


def join_numbers(text: str) -> str:
    """Close up phone numbers written in groups.

    >>> join_numbers("Call 0906-170 1461 by 12.03.2026")
    'Call 09061701461 by 12.03.2026'
    """

    def join(found: re.Match[str]) -> str:
        digits = "".join(filter(str.isdigit, found[0]))
        is_phone = len(digits) in _PHONE_DIGITS and not _not_a_phone.fullmatch(found[0])
        return digits if is_phone else found[0]

    return _digit_groups.sub(join, text)


def join_links(text: str) -> str:
    """Close up links that were broken to get past a filter.

    >>> join_links("hxxp://win[.]example dot com")
    'http://win.example.com'
    """
    return _disguised_dot.sub(".", _disguised_scheme.sub(r"http\1://", text))
