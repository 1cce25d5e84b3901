"""The replay memory, which keeps the newest ham and spam lessons so they can be learned again."""

from collections.abc import Iterator, Set

from msgspec import Struct

from smsfilter.store.policy.senders import party_key
from smsfilter.worker.model.stages.parameters import HAM, SPAM


class Remembered(Struct, array_like=True, frozen=True, omit_defaults=True, gc=False):
    """A lesson in the replay memory."""

    key: int
    label: int
    text: str
    cleaned: str
    learned_at: int  # `learned_at` is how many lessons the model had learned before this lesson.
    # `place` is the sort key that orders the lessons when the model is rebuilt. A corrected label
    # keeps the `place` of the label that it replaces.
    place: int
    sender: str | None = None
    # `is_fair` is True if the lesson may teach the model how much weight to give a sender's
    # history. That requires a message that has a sender and arrived with its label. Such messages
    # are a fair sample of the traffic, whereas late labels are mostly of spam.
    is_fair: bool = False
    # `parties` holds the `party_key` hashes of the message's recipient and of its reporters.
    parties: tuple[int, ...] = ()


class Ring(Struct):
    """A ring buffer of the newest lessons of one class. When full, it overwrites the oldest."""

    slots: list[Remembered | None]  # An item of `slots` is None if its lesson was withdrawn.
    written: int = 0


class Memory:
    """The replay memory, which keeps the newest lessons in one ring buffer per class.

    The buffers are separate so that many lessons of one class never evict the other class.
    """

    def __init__(self, capacity: int, rings: tuple[Ring, Ring] | None = None) -> None:
        self._capacity = capacity
        self._rings = rings or (Ring([]), Ring([]))
        self._where = {
            lesson.key: (lesson, slot)
            for ring in self._rings
            for slot, lesson in enumerate(ring.slots)
            if lesson
        }

    def __len__(self) -> int:
        return len(self._where)

    def __iter__(self) -> Iterator[Remembered]:
        return (lesson for lesson, _ in self._where.values())

    def get(self, key: int) -> Remembered | None:
        found = self._where.get(key)
        return found[0] if found else None

    def of_parties(self, keys: Set[int]) -> list[Remembered]:
        """Return the lessons whose sender, recipient or reporter is among the hashes in `keys`.

        `party_key` makes the hashes.
        """
        senders = {one for one in {old.sender for old in self} if one and party_key(one) in keys}
        return [old for old in self if old.sender in senders or not keys.isdisjoint(old.parties)]

    def has_dropped_any(self, label: int) -> bool:
        return self._rings[label].written > self._capacity

    def add(self, lesson: Remembered) -> Remembered | None:
        """Store a lesson, and return the old lesson that was evicted to make room, if any."""
        ring, oldest = self._rings[lesson.label], None
        slot = ring.written % self._capacity
        if slot == len(ring.slots):
            ring.slots.append(None)
        elif oldest := ring.slots[slot]:
            del self._where[oldest.key]
        ring.slots[slot] = lesson
        ring.written += 1
        self._where[lesson.key] = lesson, slot
        return oldest

    def remove(self, key: int) -> None:
        lesson, slot = self._where.pop(key)
        self._rings[lesson.label].slots[slot] = None

    def pick(self, label: int, fraction: float, newest: int) -> Remembered | None:
        """Return one of the `newest` most recent lessons with this label, chosen by `fraction`.

        A `fraction` of 0 gives the latest lesson, and one near 1 gives the oldest. Return None if
        there are no such lessons, or if the chosen lesson was removed.
        """
        ring = self._rings[label]
        if not ring.slots:
            return None
        back = int(fraction * min(len(ring.slots), newest))
        return ring.slots[(ring.written - 1 - back) % self._capacity]

    def copy_rings(self) -> tuple[Ring, Ring]:
        ham, spam = self._rings[HAM], self._rings[SPAM]
        return Ring(ham.slots.copy(), ham.written), Ring(spam.slots.copy(), spam.written)
