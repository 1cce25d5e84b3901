"""Apply the steps that undo a text's disguises, such as look-alike letters, in the right order."""

from smsfilter.worker.model.text import links, lookalikes, spelling, styles

DISGUISED = "\ufdd3"
MARKS = links.MARKS + DISGUISED


# Each of these bit flags, called hints, says that a text may need one cleaning step.
BLANKS, LINKS, NUMBERS, SPELLING = 1, 2, 4, 8
# These three flags select the first cleaning steps, which `unmask` runs: Unicode normalisation,
# undoing styled letters, and replacing look-alike letters. `repair` then runs the other steps.
NFKC, STYLES, LOOKALIKES = 16, 32, 64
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
    # `hints` has a bit for each cleaning step that the text seemed to need. Once a step has changed
    # the text, all the later steps run whatever `hints` says, because one repair can expose another
    # disguise: joining "p-r-1-z-e" gives "pr1ze".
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
    """Append the link marker to `cleaned` if the original text had a link but cleaning left none.

    The model then still knows that the message has a link.
    """
    is_lost = links.LINK not in cleaned and cleaned != text and links.hosts_in(text)
    return cleaned + links.LINK if is_lost else cleaned
