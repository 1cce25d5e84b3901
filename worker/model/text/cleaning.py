"""The steps that clean a text, in order."""

from smsfilter.worker.model.text import links, lookalikes, spelling, styles

DISGUISED = "\ufdd3"
MARKS = links.MARKS + DISGUISED


# Hints: bits that say which steps a text may need.
BLANKS, LINKS, NUMBERS, SPELLING = 1, 2, 4, 8
NFKC, STYLES, LOOKALIKES = 16, 32, 64  # These are for `unmask`, which comes first.


def unmask(text: str, hints: int) -> str:
    is_styled = is_mixed = False
    if hints & STYLES:
        text, is_styled = styles.unstyle(text)
    elif hints & NFKC:
        text = styles.normalize(text)
    if hints & (STYLES | LOOKALIKES):
        text, is_mixed = lookalikes.unmix(text)
    return DISGUISED + text.lstrip() if is_styled or is_mixed else text


def repair(text: str, hints: int) -> str:
    is_disguised, given = text.startswith(DISGUISED), text.removeprefix(DISGUISED)
    text = given
    if hints & SPELLING:
        text, is_strewn = spelling.drop_symbols(text)
        text, is_spaced = spelling.join_letters(text)
        text, is_respelled = spelling.restore_letters(text)
        is_disguised |= is_strewn or is_spaced or is_respelled
    # One repair can lay bare the need for the next.
    if hints & NUMBERS or text != given:
        text = spelling.join_numbers(text)
    if hints & LINKS or text != given:
        text = links.mark_links(links.join_links(text))
    return DISGUISED * is_disguised + " ".join(text.split())
