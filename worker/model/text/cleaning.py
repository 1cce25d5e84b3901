"""The steps that clean a text, in order."""

from smsfilter.worker.model.text import links, lookalikes, spelling, styles

DISGUISED = "\ufdd3"
MARKS = links.MARKS + DISGUISED


# Hints: bits that say which steps a text may need.
BLANKS, LINKS, NUMBERS, SPELLING = 1, 2, 4, 8
NFKC, STYLES, LOOKALIKES = 16, 32, 64  # These hints are for `unmask`, which runs before `repair`.
BROKEN_LINKS, STAND_INS = 128, 256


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
        is_disguised |= is_strewn or is_spaced
    # If a step changed the text, the later steps run even without their hints, because one repair
    # can expose another disguise.
    if hints & STAND_INS or text != given:
        text, is_respelled = spelling.restore_letters(text)
        is_disguised |= is_respelled
    if hints & NUMBERS or text != given:
        text = spelling.join_numbers(text)
    if hints & BROKEN_LINKS or text != given:
        text = links.join_links(text)
    may_have_link = hints & LINKS or text != given
    text = " ".join(text.split())
    return DISGUISED * is_disguised + (links.mark_links(text) if may_have_link else text)


def mark_lost_link(text: str, cleaned: str) -> str:
    """End a cleaned text with a link's mark, if cleaning made its only links unreadable."""
    is_lost = links.LINK not in cleaned and cleaned != text and links.hosts_in(text)
    return cleaned + links.LINK if is_lost else cleaned
