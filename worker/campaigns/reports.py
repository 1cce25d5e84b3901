"""Count subscribers' reports, and decide when enough agree for the model to learn the text."""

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
# When subscribers report a text, the reviewer is shown just one of the reported messages. After
# `_ASK_ANEW_MS`, that message's record may have expired, so the next message to be reported is
# shown in its place.
_ASK_ANEW_MS = 24 * _HOUR_MS


class Group(Struct, frozen=True, array_like=True):
    """Holds the subscribers' reports on one text and its near-copies."""

    signature: bytes
    question: Question
    asked_at: int
    # `said` maps a hash of each reporter to a pair: the label that the reporter gave, and a hash of
    # the domains that the reported text links to.
    said: dict[int, tuple[Label, int]] = {}
    # When enough subscribers agree, the model learns the reported text. `taught` is then that
    # lesson's key and label. Until then it is None.
    taught: tuple[int, Label] | None = None


class ReportsState(Struct):
    """Holds the counted subscribers' reports as plain data, to be stored in a snapshot.

    It contains no message text and no phone number.
    """

    groups: list[Group] = []
    written: int = 0
    heard: dict[int, tuple[int, ...]] = {}


class Reports:
    """Counts subscribers' reports on each text, and decides when the model should learn the text.

    Reports are counted in the log's order, so that every worker learns the text at the same report.
    """

    def __init__(self, state: ReportsState) -> None:
        # `_groups[row]` has the reports on the text whose signature is in that row of `_texts`.
        self._groups = [*state.groups]
        # `_heard` maps a hash of each reporter to the times of that reporter's latest counted
        # reports, in Unix ms. It enforces the hourly limit on reports.
        self._heard = OrderedDict(state.heard)
        signatures = b"".join(group.signature for group in self._groups)
        self._texts = NearCopies.from_bytes(_MAX_GROUPS, signatures, state.written)

    def to_state(self) -> ReportsState:
        return ReportsState([*self._groups], self._texts.written, dict(self._heard))

    def hear(
        self, report: Report, signature: Signatures, hosts: int, is_overruled: Callable[[], bool]
    ) -> tuple[Question | None, bool]:
        """Count a report. Return a question for review, and whether the model should learn it now.

        The question is None if the reporter has already given this text the same label, or is over
        the hourly limit on reports.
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
        # Keep only the newest reports on a text, so that later reporters can always outvote earlier
        # ones.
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
        """Delete all of one reporter's reports. `party` is the reporter's `party_key` hash."""
        for reporter in [one for one in self._heard if one % PARTY_KEYS == party]:
            del self._heard[reporter]
        for row, group in enumerate(self._groups):
            if any(one % PARTY_KEYS == party for one in group.said):
                said = {one: word for one, word in group.said.items() if one % PARTY_KEYS != party}
                self._groups[row] = replace(group, said=said)

    def reopen(self, is_lost: Callable[[int], bool]) -> None:
        """Start counting a text's reports again, if the model has lost the lesson they led to.

        `is_lost` takes a lesson's key, and says whether the newly loaded model lacks that lesson.
        The reports that led to a lost lesson are cleared, so the count for its text starts afresh.
        """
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
        """Start a group for the reports on a newly reported text, and return the group's row.

        If the table of groups is full, the new group replaces the oldest.
        """
        row = self._texts.add(signature)
        question = Question("report", report.key, report.id, report.labelled)
        group = Group(self._texts.to_bytes(row), question, report.sent_at or 0)
        self._groups[row : row + 1] = [group]
        return row


def _is_agreed(label: Label, hosts: int, said: list[tuple[Label, int]]) -> bool:
    """Return whether enough subscribers agree on a text's label for the model to learn the text.

    At least three reporters, and a majority, must have given `label`. Also, the newest report,
    whose text would be learned, must link to the commonest set of domains among those reports.
    `hosts` is a hash of its domains.

    The domains matter because a scam and the real message that it copies count as one text. If they
    were ignored, reports of the scam could get the real message learned as spam.
    """
    by_hosts = Counter(theirs for their_label, theirs in said if their_label == label)
    is_typical = by_hosts[hosts] == max(by_hosts.values())
    return (
        is_typical and by_hosts.total() >= REPORTERS_TO_TEACH and 2 * by_hosts.total() > len(said)
    )
