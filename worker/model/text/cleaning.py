"""The steps that clean a text, in order."""

from enum import IntEnum

from smsfilter.worker.model.text import links, lookalikes, spelling, styles

DISGUISED = "\ufdd3"
MARKS = links.MARKS + DISGUISED


class Hint(IntEnum):
    """Bits that say which repairs a text may need."""

    BLANKS, LINKS, NUMBERS, SPELLING = 1, 2, 4, 8


def unmask(text: str) -> str:
    """The steps that printable ASCII does not need."""
    text, is_styled = styles.unstyle(text)
    text, is_mixed = lookalikes.unmix(text)
    return DISGUISED + text.lstrip() if is_styled or is_mixed else text


def repair(text: str, hints: int) -> str:
    is_disguised, given = text.startswith(DISGUISED), text.removeprefix(DISGUISED)
    text = given
    if hints & Hint.SPELLING:
        text, is_spaced = spelling.join_letters(text)
        text, is_respelled = spelling.restore_letters(text)
        is_disguised |= is_spaced or is_respelled
    # One repair can lay bare the need for the next.
    if hints & Hint.NUMBERS or text != given:
        text = spelling.join_numbers(text)
    if hints & Hint.LINKS or text != given:
        text = links.mark_links(links.join_links(text))
    return DISGUISED * is_disguised + " ".join(text.split())
