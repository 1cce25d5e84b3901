"""A worker's view of the campaigns: which one a message is in, and what has been ruled of it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from smsfilter.store.campaigns import COPIES, Contacts, owner_key
from smsfilter.store.entries import CAMPAIGN
from smsfilter.store.lessons import Scored
from smsfilter.store.policy.rules import Ruling
from smsfilter.store.policy.terms import Match
from smsfilter.worker.campaigns.clock import TrafficClock
from smsfilter.worker.campaigns.grouping import SINGLES, Grouped, Grouper, name_of
from smsfilter.worker.campaigns.tally import Tally
from smsfilter.worker.campaigns.templates import Templates
from smsfilter.worker.model.text.links import LINK, SHORT_LINK, hosts_in

# Takes how many entries the shared list had, and some more for it. It returns whether they were
# taken; if not, the grouper has been given what it lacked.
Propose = Callable[[tuple[int, int], list[tuple[str, str]]], bool]
_MATCHES = {"spam": Match("spam", CAMPAIGN), "ham": Match("ham", CAMPAIGN)}


class Campaigns:
    """Puts messages in their campaigns. By itself it agrees with no other worker on their ids."""

    def __init__(self, propose: Propose = lambda *_: True) -> None:
        self.grouper, self.templates, self.tally = Grouper(), Templates(), Tally()
        self.clock = TrafficClock()
        self.rulings: dict[str, Ruling] = {}
        self._ruled: set[str] = set()  # The campaigns that have a ruling, or whose copies do.
        self._propose = propose
        self._ids = [""] * (2 * SINGLES)  # Of the newest messages in no campaign, by their tags.
        self._tags = 1

    def update_rulings(self, changed: Mapping[str, Ruling | None]) -> None:
        new = [r for name, r in changed.items() if r and name not in self.rulings]
        self.grouper.add_ruled((r.campaign.removesuffix(COPIES), r.signature) for r in new)
        merged = {**self.rulings, **changed}
        self.rulings = {name: ruling for name, ruling in merged.items() if ruling}
        if changed:
            self._ruled = {name.removesuffix(COPIES) for name in self.rulings}

    def assign(
        self, messages: Sequence[Scored], cleaned: Sequence[str], *, remembers: bool = True
    ) -> tuple[dict[str, Match], dict[str, Contacts]]:
        """Give messages their campaigns. Return the rulings' matches and members' contacts."""
        grouped = self._group(cleaned, remembers)
        matches, members, ruled = {}, dict[str, Contacts](), self._ruled
        note = self.templates.note if remembers else self.templates.is_established
        for at, (message, number) in enumerate(zip(messages, grouped.campaigns, strict=True)):
            if not number:
                self._ids[(self._tags + at) % len(self._ids)] = message.id
                continue
            name, contacts = name_of(number), grouped.contacts[at]
            template_of, is_imitation = None, False
            if sender := message.sender:
                key = owner_key(sender, contacts)
                message.is_established = note(name, key, message.sent_at or 0)
                if not message.is_established:
                    is_imitation = self.templates.is_imitation(name, key)
                elif sender[0] != "+":  # A few numbers that take turns are no other sender.
                    template_of = key
            if is_imitation or name in ruled:
                ruling = self.rulings.get(name)
                if ruling and ruling.label == "ham" and _hides_a_host(message, cleaned[at]):
                    contacts = (contacts[0] ^ 1, *contacts[1:])
                name, ruling = self._under_ruling(name, contacts, template_of, is_imitation)
                if ruling:
                    matches[message.id] = _MATCHES[ruling.label]
            message.campaign, members[message.id] = name, contacts
            if first := grouped.firsts[at]:
                is_kept = self._tags + at - first < len(self._ids)
                self.tally.add_first(name, self._ids[first % len(self._ids)] if is_kept else "")
        self._tags += len(messages)
        return matches, members

    def found(self, cleaned: str) -> tuple[str | None, Contacts]:
        """Return a text's campaign and its contacts. If it is in none, it founds one by itself."""
        grouped = self._group([cleaned] * 2, remembers=True)
        number, contacts = grouped.campaigns[1], grouped.contacts[1]
        return name_of(number) if number else None, contacts

    def _under_ruling(
        self, name: str, contacts: Contacts, template_of: int | None, is_imitation: bool
    ) -> tuple[str, Ruling | None]:
        """Return the campaign that a member counts in, and the ruling that covers it."""
        ruling, on_copies = self.rulings.get(name), self.rulings.get(name + COPIES)
        if ruling and ruling.covers(contacts, template_of):
            return name, ruling
        is_ruled_out = on_copies and on_copies.label == "spam" and on_copies.has_seen(contacts)
        if not (ruling or is_imitation or is_ruled_out):
            return name, None
        return name + COPIES, on_copies if on_copies and on_copies.covers(contacts) else None

    def _group(self, cleaned: Sequence[str], remembers: bool) -> Grouped:
        tags = np.arange(self._tags, self._tags + len(cleaned))
        while True:
            position = self.grouper.position
            grouped = self.grouper.group(cleaned, tags, remembers=remembers)
            if not grouped.proposed or self._propose(position, grouped.proposed):
                return grouped


def _hides_a_host(message: Scored, cleaned: str) -> bool:
    """Cleaning turns a look-alike of a host into the real one, and a phone does not."""
    text = message.text or ""
    if LINK not in cleaned or cleaned.replace(LINK, "").replace(SHORT_LINK, "") == text:
        return False
    return hosts_in(text) != hosts_in(cleaned)
