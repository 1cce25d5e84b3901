"""Which campaigns are a sender's long-running templates."""

from collections import OrderedDict

from smsfilter.store.campaigns import MAX_CAMPAIGNS, MAX_OWNERS, SENDER_BITS, Owner, Owners

ESTABLISHED_MS, ESTABLISHED_MESSAGES = 3 * 3_600_000, 3


class Templates:
    """Follows each campaign's main senders. Other link hosts make one another sender."""

    def __init__(self) -> None:
        self.owners: OrderedDict[str, Owners] = OrderedDict()
        self._hosts: dict[str, set[int]] = {}  # Of each campaign's established templates.

    def note(self, campaign: str, key: int, sent_at: int) -> bool:
        """Count a message, and return whether its template is established."""
        owners = self.owners.get(campaign)
        if owners is None:
            self.adopt(campaign, {key: Owner(sent_at, sent_at, 1)})
        elif owner := owners.get(key):
            owner.messages += 1
            if sent_at > owner.last:
                owner.last = sent_at
            if owner.last - owner.first >= ESTABLISHED_MS and _is_established(owner):
                self._hosts.setdefault(campaign, set()).add(key >> SENDER_BITS)
                return True
        elif len(owners) < MAX_OWNERS:
            owners[key] = Owner(sent_at, sent_at, 1)
        else:  # As Misra and Gries count: in a pool of many numbers, none adds up.
            for other, owner in [*owners.items()]:
                if owner.messages == 1:
                    del owners[other]
                elif not _is_established(owner):
                    owner.messages -= 1
        return False

    def is_established(self, campaign: str, key: int, _: int) -> bool:
        owner = self.owners.get(campaign, {}).get(key)
        return bool(owner and _is_established(owner))

    def is_imitation(self, campaign: str, key: int) -> bool:
        """Return whether a message copies an established template, with other link hosts."""
        hosts = self._hosts.get(campaign)
        return bool(hosts and key >> SENDER_BITS and key >> SENDER_BITS not in hosts)

    def adopt(self, campaign: str, owners: Owners) -> None:
        if hosts := {key >> SENDER_BITS for key, one in owners.items() if _is_established(one)}:
            self._hosts[campaign] = hosts
        self.owners[campaign] = owners
        self.owners.move_to_end(campaign)
        if len(self.owners) > 2 * MAX_CAMPAIGNS:
            self._hosts.pop(self.owners.popitem(last=False)[0], None)


def _is_established(owner: Owner) -> bool:
    return owner.messages >= ESTABLISHED_MESSAGES and owner.last - owner.first >= ESTABLISHED_MS
