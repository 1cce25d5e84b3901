"""What the contract says of variants, worked out from the input stream and the verdicts alone.

This imports nothing from smsfilter, so that it cannot share a mistake with it.
"""

from collections import Counter, defaultdict

from variant_traffic import HOUR_MS, ROTATING, SHORTENER


class Contract:
    """Follows the entries in order, and says how each flow must stand."""

    def __init__(self, flow_of):
        self._flow_of = flow_of
        self.delivered = {}  # By flow, the times of its delivered messages.
        self.rulings = {}
        self.labels = defaultdict(dict)  # By flow and message id, with those that rulings gave.
        self.own_labels = defaultdict(dict)  # The same, without those.
        self._label_orders = {}
        self._reports = defaultdict(list)  # By wording.
        self._called_spam, self._taught_by_reports = set(), set()

    def count(self, message_id, sent_at, is_blocked):
        times = self.delivered.setdefault(self._flow_of[message_id], [])
        times += [] if is_blocked else [sent_at]

    def label(self, message_id, label, order, *, is_own):
        """Of two labels on a message, the later one holds."""
        flow, order = self._flow_of[message_id], tuple(map(int, order.split("-")))
        if is_own:
            self.own_labels[flow][message_id] = label
        if order >= self._label_orders.get(message_id, order):
            self.labels[flow][message_id], self._label_orders[message_id] = label, order
        if label == "spam":
            self._called_spam.add(flow.wording)

    def rule(self, flow, label):
        self.rulings[flow] = None if label == "undo" else label

    def report(self, message_id, label):
        """A wording's first three reports teach it, unless the operator has said otherwise."""
        flow = self._flow_of[message_id]
        self._reports[flow.wording].append(label)
        if self._reports[flow.wording] == 3 * ["ham"] and not (
            flow.wording in self._called_spam or self.established(flow.wording)
        ):
            self._taught_by_reports.add(flow)

    def is_established(self, flow):
        if ruling := self.rulings.get(flow):
            return ruling == "ham"
        labels, times = Counter(self.labels[flow].values()), self.delivered.get(flow, [])
        if labels["ham"] >= 3 and labels["spam"] < labels["ham"]:
            return True
        return len(times) >= 3 and max(times) - min(times) >= 3 * HOUR_MS and not labels["spam"]

    def is_called_ham(self, flow):
        labels, ruling = Counter(self.labels[flow].values()), self.rulings.get(flow)
        return ruling == "ham" if ruling else labels["ham"] > labels["spam"]

    def flows(self, wording):
        return [flow for flow in self.delivered if flow.wording == wording]

    def established(self, wording):
        return [flow for flow in self.flows(wording) if self.is_established(flow)]

    def has_new_target(self, flow):
        """Return whether no established variant of its wording, or of an owner, has its target."""
        owners = {one.source for one in self.established(flow.wording)}
        return not any(
            one.source in owners and self.is_established(one) and shares_a_target(one, flow)
            for one in self.delivered
        )

    def is_unanswered_copy(self, flow):
        """Return whether a flow brings a new target into a wording that is known as ham."""
        if self.rulings.get(flow) or self.is_established(flow) or self.is_called_ham(flow):
            return False
        if self.established(flow.wording):
            return self.has_new_target(flow)
        real = [
            one
            for one in self.flows(flow.wording)
            if self.is_called_ham(one) or one in self._taught_by_reports
        ]
        return bool(real) and not any(one == flow or shares_a_target(one, flow) for one in real)

    def reaches(self, ruled, other):
        """Return whether a `spam` ruling on a flow blocks another flow of the same wording."""
        if self.rulings.get(other) or self.is_established(other) or self.is_called_ham(other):
            return False
        if not self.established(ruled.wording) or other.source == ruled.source:
            return True
        return shares_a_target(ruled, other) and self.has_new_target(ruled)


def shares_a_target(one, other):
    """A shared host counts only together with the source, and a rotating one never comes again."""
    if one.target == SHORTENER and one.source != other.source:
        return False
    return one.target == other.target != ROTATING
