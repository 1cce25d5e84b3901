"""A reference implementation of the documented rules for variants, to test the worker against.

It uses only the input stream and the verdicts. It imports nothing from smsfilter, so that the two
cannot share a mistake.
"""

from collections import Counter, defaultdict

from variant_traffic import HOUR_MS, ROTATING, SHORTENER


class Contract:
    """A reference model that is given the entries in order, and predicts each variant's standing.

    A variant is identified by a `Flow`: its wording, source and target.
    """

    def __init__(self, flow_of):
        self._flow_of = flow_of
        # `delivered` maps each variant to the `sent_at` times of its messages that were not
        # blocked.
        self.delivered = {}
        self.rulings = {}
        # `labels` holds each message's label, by variant and then by message id. It includes the
        # labels that rulings gave to messages.
        self.labels = defaultdict(dict)
        # `own_labels` holds only the labels that were sent for the messages themselves, and not
        # those that rulings gave. Its keys are the variant and then the message id.
        self.own_labels = defaultdict(dict)
        self._label_orders = {}
        # `_reports` maps each wording to the labels that subscribers reported for it, in order.
        self._reports = defaultdict(list)
        self._called_spam, self._taught_by_reports = set(), set()

    def count(self, message_id, sent_at, is_blocked):
        times = self.delivered.setdefault(self._flow_of[message_id], [])
        times += [] if is_blocked else [sent_at]

    def label(self, message_id, label, order, *, is_own):
        """Record a label for a message.

        `order` is a stream id. If a message gets two labels, the one with the later `order` wins.
        """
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
        """Record a subscriber's report, and note whether reports have taught a variant as ham.

        That happens if a wording's first three reports all say `ham`, unless the wording already
        has a `spam` label or an established variant.
        """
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
        """Return whether the variant `flow` has a target that is new to the owners of its wording.

        The target is new if none of those owners has an established variant with it, in any
        wording.
        """
        owners = {one.source for one in self.established(flow.wording)}
        return not any(
            one.source in owners and self.is_established(one) and shares_a_target(one, flow)
            for one in self.delivered
        )

    def is_unanswered_copy(self, flow):
        """Return whether the variant `flow` looks like a phishing copy and has not been judged yet.

        Such a variant has a wording that is known as ham, but a new target. It has no ruling, is
        not established, and is not mostly labelled `ham`.
        """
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
        """Return whether a `spam` ruling on the variant `ruled` also blocks `other`.

        Both variants have the same wording.
        """
        if self.rulings.get(other) or self.is_established(other) or self.is_called_ham(other):
            return False
        if not self.established(ruled.wording) or other.source == ruled.source:
            return True
        return shares_a_target(ruled, other) and self.has_new_target(ruled)


def shares_a_target(one, other):
    """Return whether two variants count as having the same target.

    A link shortener's host counts as the same target only if the source is also the same. A variant
    whose host changes with every message shares its target with no variant.
    """
    if one.target == SHORTENER and one.source != other.source:
        return False
    return one.target == other.target != ROTATING
