"""Export the labelled messages as rows that `smsfilter produce` can read back."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import json

from smsfilter.store.messages.records import id_for_key, message_key, pages_back, read_records
from smsfilter.store.processes.probes import Ask, KeptLesson, ListLessons
from smsfilter.store.server.connection import Store

_PAGE = 500


def labelled_rows(store: Store, ask: Ask) -> Iterator[list[str | None]]:
    """Return the labelled messages, oldest first, as rows with the columns `EXPORT_COLUMNS`.

    A message whose record has expired is included if the model still keeps it as a lesson. The
    messages are found before this function returns, and their rows are then read lazily.
    """
    lessons = {lesson.key: lesson for lesson in kept_lessons(ask)}
    newest_first = (
        name
        for page in pages_back(store)
        for name, record in zip(page.ids[::-1], page.records[::-1], strict=True)
        if record and record.label and record.text
    )
    ids = [*dict.fromkeys(newest_first)][::-1]
    for name in ids:
        lessons.pop(message_key(name), None)
    return _rows(store, [*lessons.values()], ids)


def kept_lessons(ask: Ask, parties: tuple[int, ...] = ()) -> Iterator[KeptLesson]:
    after = -1
    while page := json.decode(ask(ListLessons(after, parties)), type=list[KeptLesson]):
        yield from page
        after = page[-1].turn


def _rows(store: Store, lessons: list[KeptLesson], ids: list[str]) -> Iterator[list[str | None]]:
    for one in lessons:
        yield [id_for_key(one.key), one.label, one.text, one.sender, None, None, None, None]
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        for name, r in zip(page, read_records(store, page), strict=True):
            if r and r.label and r.text:
                sent_at = datetime.fromtimestamp(r.time_ms / 1000, UTC).isoformat(
                    timespec="milliseconds"
                )
                audit = "1" if r.audit else None
                yield [name, r.label, r.text, r.sender, r.recipient, r.customer, sent_at, audit]
