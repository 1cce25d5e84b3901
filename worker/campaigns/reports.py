"""Decide which subscribers' reports count, and when enough of them agree to teach a text."""

from collections import Counter, OrderedDict
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from smsfilter.store.learning.lessons import Report
from smsfilter.store.learning.questions import Question
from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import fingerprint
from smsfilter.store.policy.senders import PARTY_KEYS, party_key
from smsfilter.worker.campaigns.near_copies import NearCopies
from smsfilter.worker.campaigns.signature import Signatures

REPORTERS_TO_TEACH = 3
HEARD_AN_HOUR = 10
_HOUR_MS = 3_600_000
_MAX_GROUPS, _MAX_REPORTERS, _MAX_IN_A_GROUP = 10_000, 100_000, 20
_ASK_ANEW_MS = 24 * _HOUR_MS  # The record that review was shown may have expired since.


class Group(Struct, frozen=True, array_like=True):
    """The reports on one text and its near-copies."""

    signature: bytes
    question: Question
    asked_at: int
    said: dict[
        int, tuple[Label, int]
    ] = {}  # Each reporter's label and hash of the links, by the reporter's fingerprint.
    taught: tuple[int, Label] | None = None  # The key and the label of its lesson.


class ReportsState(Struct):
    """`Reports` as plain data, for a snapshot. It holds no message text and no phone number."""

    groups: list[Group] = []
    written: int = 0
    heard: dict[int, tuple[int, ...]] = {}


class Reports:
    """Counts reports in the log's order, so that every worker learns from the same report."""

    def __init__(self, state: ReportsState) -> None:
        self._groups = [*state.groups]  # Indexed by the rows of `_texts`.
        # The times of each reporter's latest counted reports.
        self._heard = OrderedDict(state.heard)
        signatures = b"".join(group.signature for group in self._groups)
        self._texts = NearCopies.from_bytes(_MAX_GROUPS, signatures, state.written)

    def to_state(self) -> ReportsState:
        return ReportsState([*self._groups], self._texts.written, dict(self._heard))

    def hear(
        self, report: Report, signature: Signatures, hosts: int, is_overruled: Callable[[], bool]
    ) -> tuple[Question | None, bool]:
        """Count a report. Return a question for review, and whether to teach the report now.

        The question is None if the report is a repeat, or its reporter is over the hourly limit.
        """
        assert report.label == "spam" or report.label == "ham"
        name, now = report.reporter or "", report.sent_at or 0
        reporter = fingerprint(name) // PARTY_KEYS * PARTY_KEYS + party_key(name)
        row = self._texts.find(signature)
        is_repeated = row >= 0 and self._groups[row].said.get(reporter, ("",))[0] == report.label
        if is_repeated or not self._has_a_turn(reporter, now):
            return None, False
        row = row if row >= 0 else self._new_group(report, signature)
        group = self._groups[row]
        # Only the newest reports are kept, so that later reporters can always outvote earlier ones.
        said = dict([*(group.said | {reporter: (report.label, hosts)}).items()][-_MAX_IN_A_GROUP:])
        labels = [label for label, _ in said.values()]
        question = replace(group.question, spam=labels.count("spam"), ham=labels.count("ham"))
        teaches = (
            group.taught is None
            and not report.is_of_real_template
            and _is_agreed(report.label, hosts, [*said.values()])
            and report.labelled in (None, report.label)
            and not is_overruled()
        )
        if teaches or now - group.asked_at > _ASK_ANEW_MS:
            question = replace(question, id=report.id, label=report.labelled)
            group = replace(group, asked_at=now)
        taught = (report.key, report.label) if teaches else group.taught
        self._groups[row] = replace(group, question=question, said=said, taught=taught)
        is_settled = teaches or {*labels} == {taught[1] if taught else question.label}
        return replace(question, id=None) if is_settled else question, teaches

    def erase(self, party: int) -> None:
        """Delete all the reports of a reporter, who is given by `party_key`."""
        for reporter in [one for one in self._heard if one % PARTY_KEYS == party]:
            del self._heard[reporter]
        for row, group in enumerate(self._groups):
            if any(one % PARTY_KEYS == party for one in group.said):
                said = {one: word for one, word in group.said.items() if one % PARTY_KEYS != party}
                self._groups[row] = replace(group, said=said)

    def reopen(self, is_lost: Callable[[int], bool]) -> None:
        """Reset the groups whose lessons a new model lacks, so reports can teach them again."""
        for row, group in enumerate(self._groups):
            if group.taught is not None and is_lost(group.taught[0]):
                self._groups[row] = replace(group, said={}, taught=None)

    def _has_a_turn(self, reporter: int, now: int) -> bool:
        times = self._heard.get(reporter, ())
        if len(times) == HEARD_AN_HOUR and now - times[0] < _HOUR_MS:
            return False
        self._heard[reporter] = tuple(sorted([*times, now])[-HEARD_AN_HOUR:])
        self._heard.move_to_end(reporter)
        if len(self._heard) > _MAX_REPORTERS:
            self._heard.popitem(last=False)
        return True

    def _new_group(self, report: Report, signature: Signatures) -> int:
        """Start a group for a report, and return its row. A full table drops its oldest group."""
        row = self._texts.add(signature)
        question = Question("report", report.key, report.id, report.labelled)
        group = Group(self._texts.to_bytes(row), question, report.sent_at or 0)
        self._groups[row : row + 1] = [group]
        return row


def _is_agreed(label: Label, hosts: int, said: list[tuple[Label, int]]) -> bool:
    """Return whether enough reporters, and a majority, gave this label to the text.

    The report's link hosts must also be the commonest among the reports with that label. Otherwise
    the reported message may be the real text that a scam copies.
    """
    by_hosts = Counter(theirs for their_label, theirs in said if their_label == label)
    is_typical = by_hosts[hosts] == max(by_hosts.values())
    return (
        is_typical and by_hosts.total() >= REPORTERS_TO_TEACH and 2 * by_hosts.total() > len(said)
    )
