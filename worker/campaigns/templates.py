"""Which campaigns are a sender's long-running templates."""

from collections import OrderedDict

from smsfilter.store.campaigns import MAX_CAMPAIGNS, MAX_OWNERS, Owner, Owners

ESTABLISHED_MS, ESTABLISHED_MESSAGES = 3 * 3_600_000, 3


class Templates:
    """Follows each campaign's main senders. Other link hosts make one another sender."""

    def __init__(self) -> None:
        self.owners: OrderedDict[str, Owners] = OrderedDict()

    def note(self, campaign: str, key: int, sent_at: int) -> bool:
        """Count a message, and return whether its template is established."""
        owners = self.owners.get(campaign)
        if owners is None:
            self.adopt(campaign, {key: Owner(sent_at, sent_at, 1)})
        elif owner := owners.get(key):
            owner.messages += 1
            if sent_at > owner.last:
                owner.last = sent_at
            return owner.last - owner.first >= ESTABLISHED_MS and _is_established(owner)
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

    def adopt(self, campaign: str, owners: Owners) -> None:
        self.owners[campaign] = owners
        self.owners.move_to_end(campaign)
        if len(self.owners) > 2 * MAX_CAMPAIGNS:
            self.owners.popitem(last=False)


def _is_established(owner: Owner) -> bool:
    return owner.messages >= ESTABLISHED_MESSAGES and owner.last - owner.first >= ESTABLISHED_MS
