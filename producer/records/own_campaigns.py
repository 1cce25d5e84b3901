"""Compute a campaign's figures for a single customer, from that customer's message records.

The stored campaign cannot be shown instead, because its example text and its figures come from all
the customers that send its wording.
"""

import math
import re

from smsfilter.store.messages.entries import SHADOW
from smsfilter.store.messages.records import Record
from smsfilter.store.variants.campaigns import MINUTE_MS, RECENT_MS, Campaign

_EXAMPLE_BYTES = 1000
_dotted_word = re.compile(r"(?<![a-z0-9-])[a-z0-9-]+(?:\.[a-z0-9-]+)+")


class OwnCampaign:
    """Sums up one customer's messages in one campaign. Add the messages newest first."""

    def __init__(self, campaign_id: str, shared: Campaign | None, now_ms: int) -> None:
        shared = shared or Campaign(campaign_id)
        self._sum = Campaign(campaign_id, first_seen=now_ms, ruling=shared.ruling)
        # Messages are counted by the host names of their links. But a typo such as "now.call" also
        # looks like a host name, and this class cannot tell the two apart. So it counts only the
        # hosts that a worker has already listed in the stored campaign.
        self._known_hosts = {*shared.hosts}
        self._senders, self._recipients, self._now_ms = set[str](), set[str](), now_ms

    def add(self, message_id: str, record: Record) -> None:
        assert record.verdict
        total, text, at = self._sum, record.text or "", record.time_ms
        if not total.example:
            total.example = text.encode()[:_EXAMPLE_BYTES].decode(errors="ignore")
            total.example_id = message_id
        total.size += 1
        total.first_seen, total.last_seen = min(total.first_seen, at), max(total.last_seen, at)
        total.rate += math.exp(min(0, at - self._now_ms) / MINUTE_MS)
        total.recent += math.exp(min(0, at - self._now_ms) / RECENT_MS)
        total.score += ((record.score or 0) - total.score) / total.size
        if record.was_blocked or record.verdict != "spam":
            total.verdicts[record.verdict] = total.verdicts.get(record.verdict, 0) + 1
        total.shadowed += record.reason == SHADOW
        total.customers[record.customer or ""] = total.size
        if self._known_hosts:
            words = {word.removeprefix("www.") for word in _dotted_word.findall(text.lower())}
            for host in words & self._known_hosts:
                total.hosts[host] = total.hosts.get(host, 0) + 1
        self._senders.add(record.sender or "")
        self._recipients.add(record.recipient or "")

    def total(self) -> Campaign:
        total = self._sum
        total.senders, total.recipients = len(self._senders - {""}), len(self._recipients - {""})
        total.rate, total.recent = round(total.rate, 1), round(total.recent, 1)
        return total
