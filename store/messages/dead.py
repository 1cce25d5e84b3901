"""Dead letters: refused entries, kept with their reasons."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from smsfilter.store.messages.entries import entry_order
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store, decoded

# Dead letters are read and requeued only `_PAGE` at a time, because each can be 256 KiB.
_PAGE = 20
_UP_TO = "up to"
_SEND_AGAIN = "Requeued, it would fail again. Send it anew"
# `_ADVICE` maps the first words of a dead letter's reason to a pair: whether requeueing the dead
# letter can help, and what the operator should do.
_ADVICE = {
    "unknown or expired id": (True, "Requeue it once its message has been sent."),
    "it crashed": (True, "Requeue it after an upgrade. Until then it may crash workers again."),
    "lost": (False, "Its text is gone. Send it anew, and stop whatever trims the input stream."),
    "this message was forgotten": (False, "Nothing is left to label, so there is nothing to do."),
    "this id": (False, f"{_SEND_AGAIN}, under an id of its own."),
    "unknown label": (False, f"{_SEND_AGAIN}, with a label that the contract has."),
    "no text": (False, f"{_SEND_AGAIN}, with a text or with an id and a label."),
}


def advice_on(letter: dict[str, str]) -> tuple[bool, str]:
    """Return whether requeueing a dead letter can help, and what to do about it."""
    reason = letter.get("reason", "")
    mend = "in UTF-8" if "UTF-8" in reason else "with that field shortened"
    found = (advice for start, advice in _ADVICE.items() if reason.startswith(start))
    can_help, words = next(found, (False, f"{_SEND_AGAIN}, {mend}."))
    if can_help and "truncated" in letter:
        return False, "It was cut short here, so send it anew."
    return can_help, words


def read_dead_letters(store: Store, before: str | None = None) -> Iterator[dict[str, str]]:
    """Yield the dead letters' fields, newest first, with each stream id added as `dead_letter`."""
    before = f"({before}" if before else "+"
    while page := store.redis.xrevrange(store.keys.dead, max=before, count=_PAGE):
        for letter_id, fields in page:
            assert isinstance(letter_id, bytes)
            before = f"({letter_id.decode()}"
            yield decoded(fields) | {"dead_letter": letter_id.decode()}


class Dismissed:
    """The set of dead letters that an operator has dismissed. Dismissing does not delete them.

    Redis keeps the dismissed ids as the fields of a hash. The special field "up to" holds a stream
    id, and every dead letter up to that id is dismissed too.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._ids = store, decoded(store.redis.hgetall(store.keys.dismissed))
        self._up_to = entry_order(self._ids.pop(_UP_TO, "0-0"))

    def __contains__(self, letter_id: str) -> bool:
        return letter_id in self._ids or entry_order(letter_id) <= self._up_to

    def others(self, most: int) -> list[str]:
        """Return the ids of the newest dead letters that have not been dismissed."""
        ids = (letter["dead_letter"] for letter in read_dead_letters(self._store))
        newer = takewhile(lambda name: entry_order(name) > self._up_to, ids)
        return [*islice((name for name in newer if name not in self._ids), most)]

    def add(self, letter_id: str, *, with_older: bool) -> None:
        """Dismiss a dead letter and, if `with_older` is set, all older dead letters too."""
        redis, key, order = self._store.redis, self._store.keys.dismissed, entry_order(letter_id)
        if not with_older:
            redis.hset(key, letter_id, "")
        elif order > self._up_to:
            redis.hset(key, _UP_TO, letter_id)
            if covered := [name for name in self._ids if entry_order(name) <= order]:
                redis.hdel(key, *covered)


def requeue(store: Store, ids: Sequence[str]) -> int:
    pages = (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))
    return sum(requeue_letters(store, ids=page) for page in pages)


@script
def requeue_letters(store: Store, *, ids: Sequence[str]) -> int:
    """Move the dead letters with these ids back to the input, and return how many were moved."""
