"""Find the column of labels, and make sure that its values are understood."""

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.header import NAMES, label_columns
from smsfilter.producer.files.labels import FLAGS, Labels, fold
from smsfilter.producer.files.sample import Sample

# Our own results, when a file that `produce --out` wrote is read again, and other models' ones.
_NOT_LABELS = {"verdict", "prediction", "predicted", "predicted label", *NAMES["text"]}
_VAGUE = {"type", "category", "class", "classification"}
_CLEAR = {*NAMES["label"]} - _VAGUE


def find_label_column(sample: Sample, labels: Labels) -> int | None:
    """The clearer a column's heading, the less its values have to say for themselves."""
    headings = sample.headings
    flagged = label_columns(sample.rows, labels, flags=True)
    worded = label_columns(sample.rows, labels, flags=False) if sample.names else flagged
    candidates = (
        [index for index in flagged if headings[index] in _CLEAR]
        or [index for index in worded if headings[index] in _VAGUE]
        or [index for index in worded if headings[index] not in _NOT_LABELS]
    )
    # Columns that say the same in other words leave nothing to choose.
    distinct = {tuple(map(labels.meaning, sample.values(i))): i for i in reversed(candidates)}
    return sample.only(sorted(distinct.values()), "label") if distinct else sample.named("label")


def refuse_vague_flags(sample: Sample, index: int) -> None:
    """In a phone's export, a "type" of 1 means received."""
    values, name = {*map(fold, sample.values(index))} - {""}, sample.headings[index]
    is_vague = name == "type" or (name in _VAGUE and len(values) == 1)
    if is_vague and values and values <= FLAGS.keys():
        raise SmsFilterError(
            f"is its column {sample.describe(index)} a label, with 1 for spam? If so add "
            f"--label-column {index + 1}; if not, add --no-labels"
        )
