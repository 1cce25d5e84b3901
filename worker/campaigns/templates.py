"""Which campaigns are one sender's long-running templates."""

from collections import OrderedDict
from zlib import crc32

from smsfilter.store.campaigns import MAX_CAMPAIGNS, Owner

ESTABLISHED_MS, ESTABLISHED_MESSAGES = 3 * 3_600_000, 5


class Templates:
    """Follows each campaign's main sender. Other link hosts make it another sender."""

    def __init__(self) -> None:
        self.owners: OrderedDict[str, Owner] = OrderedDict()

    def note(self, campaign: str, sender: str, hosts: int, sent_at: int) -> bool:
        """Count a message, and return whether its template was established before it."""
        key, owner = crc32(sender.encode()) ^ hosts, self.owners.get(campaign)
        if owner is None or not owner.messages:
            self.adopt(campaign, Owner(key, sent_at, sent_at, 1))
            return False
        if owner.key != key:
            # Whoever sends most takes over, but forgeries cannot end what is established.
            owner.messages -= not _is_established(owner)
            return False
        was_established = _is_established(owner)
        owner.messages += 1
        if sent_at > owner.last:
            owner.last = sent_at
        return was_established

    def is_established(self, campaign: str, sender: str, hosts: int, _: int) -> bool:
        owner = self.owners.get(campaign)
        return bool(
            owner and owner.key == crc32(sender.encode()) ^ hosts and _is_established(owner)
        )

    def adopt(self, campaign: str, owner: Owner) -> None:
        self.owners[campaign] = owner
        self.owners.move_to_end(campaign)
        if len(self.owners) > 2 * MAX_CAMPAIGNS:
            self.owners.popitem(last=False)


def _is_established(owner: Owner) -> bool:
    return owner.messages >= ESTABLISHED_MESSAGES and owner.last - owner.first >= ESTABLISHED_MS
