"""The steps that clean a text, each run only where a quick look says that it may apply."""

import re
import string

from smsfilter.worker.model.text import links, lookalikes, spelling, styles

DISGUISED = "\ufdd3"
MARKS = links.MARKS + DISGUISED


def _outline_table() -> bytes:
    """Letters become "a", digits and their kin "0", and the rest a space."""
    table = bytearray(b" " * 256)
    for characters, kind in ((string.ascii_letters + "?", "a"), (string.digits + "@$", "0")):
        for character in characters:
            table[ord(character)] = ord(kind)
    return bytes(table)


_OUTLINE = _outline_table()
_dot_in_word = re.compile(r"\.\w")
_broken_link = re.compile(
    r"dot|[\[({] ?\.| \.|www\. |p[s ]*\[?:|\. (?:co|net|org|inf|biz|uk|ly|io|cn|ru|xyz|top)"
)


def clean(text: str) -> str:
    """Return the text as the model reads it, with marks for links and for a disguise.

    >>> clean("F R E E  pr1ze") == DISGUISED + "FREE prize"
    True
    """
    styled = mixed = spaced = respelled = False
    if not text.isascii():
        text, styled = styles.unstyle(text)
        text, mixed = lookalikes.unmix(text)

    outline = f" {text} ".encode("ascii", "replace").translate(_OUTLINE)
    if _has_single_characters(outline):
        text, spaced = spelling.join_letters(text)
    if spaced or b"a0a" in outline or b"a00a" in outline:
        text, respelled = spelling.restore_letters(text)
    if b"0 0" in outline or b"0   0" in outline:
        text = spelling.join_numbers(text)
    if _broken_link.search(text.lower()):
        text = spelling.join_links(text)
    if _dot_in_word.search(text):
        text = links.mark_links(text)

    text = " ".join(text.split())
    return DISGUISED + text if styled or mixed or spaced or respelled else text


def _has_single_characters(outline: bytes) -> bool:
    outline = outline.replace(b"0", b"a")
    return b" a a a " in outline or b" a  a  a " in outline or b" a   a   a " in outline
