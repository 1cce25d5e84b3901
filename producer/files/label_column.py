"""Find the column of labels, and make sure that its values are understood."""

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.header import label_columns
from smsfilter.producer.files.headings import INCOMING, NAMES, OUTGOING, SERVICES
from smsfilter.producer.files.labels import FLAGS, Labels
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.sample import Sample

_NOT_LABELS = {*NAMES["not label"], *NAMES["text"]}
_MOST_COLUMNS_FOR_A_BARE_FLAG = 3


def find_label_column(sample: Sample, options: ReadOptions, labels: Labels) -> int | None:
    """Return the index of the label column, or None if there is none.

    The column is looked for even if the user has chosen to ignore the file's labels. Otherwise it
    could be mistaken for the column of message texts.
    """
    is_chosen, is_wanted = "label" in options.columns, not (options.no_labels or options.label)
    candidates = (
        [sample.chosen(options.columns["label"])] if is_chosen else _candidates(sample, labels)
    )
    index = sample.only(candidates, "label") if is_wanted else next(iter(candidates), None)
    if index is None:
        return None
    if is_wanted:
        labels.refuse_unclear(sample.values(index), f"its label column ({sample.describe(index)})")
    if is_wanted and not (is_chosen or labels.chosen) and _may_be_another_flag(sample, index):
        raise SmsFilterError(
            f"is its column {sample.describe(index)} a label, with 1 for spam? If so add "
            f"--label-column {index + 1}; if not, add --no-labels"
        )
    others = {*map(labels.meaning, sample.words(index))} - {options.label, None}
    if options.label and others and not _may_be_another_flag(sample, index):
        raise SmsFilterError(
            f"its column {sample.describe(index)} has other labels; leave out --label"
        )
    return index


def _candidates(sample: Sample, labels: Labels) -> list[int]:
    """Return the indexes of the columns that may hold the labels.

    The first choice is a column with a heading such as "label", whose values are label words
    ("spam", "ham") or yes/no values (1, 0). The second choice is another column of label words. The
    third, only in a file with no header, is a column of yes/no values. As a last resort, a column
    is chosen by its heading alone.
    """
    clear, vague = sample.under("label"), sample.under("vague label")
    flagged = label_columns(sample.rows, labels, flags=True)
    worded = label_columns(sample.rows, labels, flags=False)
    bare_flags = [] if sample.names else flagged
    by_values = (
        [index for index in flagged if index in clear]
        or [index for index in worded if index in vague]
        or [index for index in worded if sample.headings[index] not in _NOT_LABELS]
        or [i for i in bare_flags if len(sample.words(i)) > 1 or len(sample.indexes) == 2]
    )
    # If several columns give the same label in every row, keep only the first of them, so that the
    # user is not asked to choose between equivalent columns.
    distinct = {tuple(map(labels.meaning, sample.values(i))): i for i in reversed(by_values)}
    by_heading = [index for index in clear + vague if not _is_something_else(sample, index)]
    filled = [index for index in by_heading if sample.filled(index)]
    return sorted(distinct.values()) or (filled or by_heading)[:1]


def _is_something_else(sample: Sample, index: int) -> bool:
    """Return whether a column holds no labels, although its heading suggests that it does.

    For example, a "type" column may hold directions such as "incoming", or a single constant value.
    """
    words, name = sample.words(index), sample.headings[index]
    is_direction = bool(words) and words <= INCOMING | OUTGOING | SERVICES
    if is_direction and (name == "type" or not any(map(str.isdigit, words))):
        return True
    return name in NAMES["vague label"] and len(words) <= 1


def _may_be_another_flag(sample: Sample, index: int) -> bool:
    """Return whether a column of flags, such as 1 and 0, may mean something other than spam.

    For example, it may say whether a message has been read.
    """
    words = sample.words(index)
    if not words or not words <= FLAGS.keys():
        return False
    if sample.names:
        # A file with sender and recipient columns may be a gateway's export. In such a file, a
        # "class" column may hold the SMS message class, in which 0 means "flash message" rather
        # than "ham".
        is_a_gateways = sample.under("sender") and sample.under("recipient")
        return sample.headings[index] in (("type", "class") if is_a_gateways else ("type",))
    is_constant = len(words) == 1 and len(sample.rows) > 1
    return is_constant or len(sample.indexes) > _MOST_COLUMNS_FOR_A_BARE_FLAG
