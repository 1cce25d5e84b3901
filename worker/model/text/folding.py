"""Turn ("fold") a text into its template, so that texts that differ only in codes become equal.

Every digit becomes "2", because that digit imitates no letter. Every random-looking code in a
link's path becomes a row of "x". So "Code 4829, see bit.ly/3xYz" becomes
"Code 2222, see bit.ly/xxxx". The model reads the template, so messages with the same template are
cleaned and scored only once. A text whose digits may stand for letters, as in "pr1ze", is left as
it is.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.text.characters import Characters, code_points
from smsfilter.worker.model.text.links import LINK, links_in
from smsfilter.worker.model.text.triage import clean

_TWO, _X, _DOT, _SLASH, _BLANK = b"2x./ "
_NO_LETTERS, _LETTER_SIGNS = tuple(b"269"), tuple(b"@$")
_PATH_SIGNS, _CLOSING_SIGNS = tuple(b"/?=&#_-"), tuple(b".,!)")
_FIRST_HAN, _LAST_HAN, _WIDE_COMMA = map(ord, "一鿿，")
# A word in a link's path needs `_SHORTEST_CODE` characters to count as a random code, because a
# shorter word could easily be a name.
_SHORTEST_CODE = 4
# A word in a link's path is not replaced with x's if it has `_LONG_NUMBER` digits in a row, because
# the digits may be a number to call.
_LONG_NUMBER = 4
_among_letters = re.compile(r"2(?<=[A-Za-zÀ-ɏ]2)2?[A-Za-zÀ-ɏ]")
_DIGIT = re.compile(r"\d")
# `_may_be_a_host` matches digits in a template that may be part of a link's host, such as an IP
# address or a percent-escape. A template shows every digit as "2".
_may_be_a_host = re.compile(r"2(?:[xX]|[.。]2+[.。]2+[.。]2|(?<=[%@]2)|(?<=[/\\]{2}2))")


def readable(texts: Sequence[str]) -> list[str]:
    """Return the texts as the model reads them: cleaned, and turned into templates where safe.

    >>> readable(["Code 4829, see bit.ly/3xYz", "w1n at shop4.com"]) == [
    ...     "Code 2222, see \\ufdd0\\ufdd1bit.ly/xxxx", "win at \\ufdd0shop4.com"]
    True
    """
    found = clean_templates(fold(texts))
    unsafe = iter(clean([text for text, one in zip(texts, found, strict=True) if one is None]))
    return [next(unsafe) if one is None else one for one in found]


def fold(texts: Sequence[str]) -> list[str]:
    """Return each text's template, such as "Code 2222" for "Code 4829". The length is unchanged."""
    codes, ends = code_points(texts)
    folded = codes.copy()
    _fold_all(codes, ends, folded)
    joined, stops = str(folded.data, "utf-32-le", "surrogatepass"), ends.tolist()
    return [joined[start:end] for start, end in zip([0, *stops], stops, strict=False)]


def clean_templates(templates: Sequence[str]) -> list[str | None]:
    """Return each template cleaned, or None for a template whose real digits matter.

    The digits matter if they may be part of a link's host, or may stand for letters. The caller
    must then clean the original texts instead.
    """
    return [
        cleaned if _is_safe(template, cleaned) else None
        for template, cleaned in zip(templates, clean(templates), strict=True)
    ]


def _is_safe(template: str, cleaned: str) -> bool:
    if cleaned != template and _DIGIT.findall(cleaned) != _DIGIT.findall(template):
        return False
    if "2" not in template and "xx" not in template:
        return True
    if _may_be_a_host.search(cleaned) or (("--" in cleaned) and "xn--" in cleaned.lower()):
        return False
    if cleaned == template:
        return True
    if LINK in cleaned and any(may_be_folded(link.host) for link in links_in(template, cleaned)):
        return False
    # A template is unsafe to use if cleaning it has put more digits between letters, because those
    # digits may stand for letters. For example, "p-r-1-z-e" has the template "p-r-2-z-e", which is
    # cleaned to "pr2ze". Only the original text, with its "1", can be cleaned to "prize".
    return len(_among_letters.findall(cleaned)) == len(_among_letters.findall(template))


def may_be_folded(host: str) -> bool:
    """Return whether a host found in a template may differ from the host in the original text.

    It may differ if it contains "2" or "xx", which are what folding writes in place of digits and
    random codes. For example, "shop2.com" in a template may have been "shop4.com".
    """
    return "2" in host or "xx" in host


@kernel
def _fold_all(texts: Characters, ends: NDArray[np.int64], out: Characters) -> None:
    for number in range(len(ends)):
        at, end = ends[number - 1] if number else 0, ends[number]
        if _may_spell(texts[at:end]):
            continue
        for place in range(at, end):
            out[place] = _TWO if _is_digit(texts[place]) else texts[place]
        # The loop below finds where a link's path starts, by looking for a dot, letters and a
        # slash, as in "bit.ly/". `dot` is the index of the dot in such a possible match, or -1 if
        # no match is under way.
        dot = -1
        start = at
        while at < end:
            if texts[at] == _SLASH and 0 <= dot < at - 2:
                at, dot = _fold_path(texts, at, end, out), -1
            elif not _is_letter(texts[at]):
                dot = at if texts[at] == _DOT and at > start and _is_letter(texts[at - 1]) else -1
            at += 1


@subroutine
def _may_spell(text: Characters) -> bool:
    """Return whether some word may use digits as letters, as "pr1ze" does.

    Such a word has one or two digits between letters. A word does not count if it has a slash,
    which suggests a link. Nor does it count if it has a 2, 6 or 9: those digits imitate no letter,
    so the word is probably a code.
    """
    # `digits` counts consecutive digits. "@" and "$" count too, because they also imitate letters.
    digits = 0
    follows_letter = is_spelled = is_code = is_link = False
    for at in range(len(text) + 1):
        code = text[at] if at < len(text) else _BLANK
        if _is_digit(code) or code in _LETTER_SIGNS:
            digits += 1
            is_code |= code in _NO_LETTERS
        elif _is_letter(code) or 0xC0 <= code < 0x2000 or code >= 0xFF21:
            is_spelled |= follows_letter and 0 < digits <= 2
            digits, follows_letter = 0, True
        else:
            digits, follows_letter, is_link = 0, False, is_link or code == _SLASH
            if code <= _BLANK and is_spelled and not (is_code or is_link):
                return True
            if code <= _BLANK:
                is_spelled = is_code = is_link = False
    return False


@subroutine
def _fold_path(texts: Characters, start: int, end: int, out: Characters) -> int:
    """Replace the random-looking codes in a link's path with x's. Return the path's last index.

    A path with unusual characters is left unchanged, because it may hide another link.
    """
    stop = start
    while stop < end and (_is_in_word(texts[stop]) or texts[stop] in _PATH_SIGNS):
        stop += 1
    after = stop + (stop < end and texts[stop] in _CLOSING_SIGNS)
    following = texts[after] if after < end else _BLANK
    if following <= _BLANK or following == _WIDE_COMMA or _FIRST_HAN <= following <= _LAST_HAN:
        word = start
        for at in range(start, stop + 1):
            if at == stop or not _is_in_word(texts[at]):
                for place in range(word, at if _is_random(texts[word:at]) else word):
                    out[place] = _X
                word = at + 1
    return stop - 1


@subroutine
def _is_random(word: Characters) -> bool:
    """Return whether a word in a link's path looks like a random code, such as "3xYz".

    Such a word mixes letters with a few digits, or has a capital after its first character.
    """
    letters = digits = in_a_row = capitals = 0
    for at in range(len(word)):
        in_a_row = in_a_row + 1 if _is_digit(word[at]) else 0
        if in_a_row >= _LONG_NUMBER:
            return False
        digits, letters = digits + (in_a_row > 0), letters + (in_a_row == 0)
        capitals += at > 0 and ord("A") <= word[at] <= ord("Z")
    return len(word) >= _SHORTEST_CODE and letters > 0 and (digits > 0 or capitals > 0)


@subroutine
def _is_digit(code: int) -> bool:
    return ord("0") <= code <= ord("9")


@subroutine
def _is_letter(code: int) -> bool:
    return ord("a") <= code | 0x20 <= ord("z")


@subroutine
def _is_in_word(code: int) -> bool:
    return _is_letter(code) or _is_digit(code)
