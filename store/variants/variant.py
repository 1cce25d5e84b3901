"""A variant, and what establishes one.

A scam can copy a message's wording. It cannot copy both who sends it and where it leads.
"""

import hashlib
from operator import countOf

from msgspec import Struct

from smsfilter.store.messages.entries import IMITATION, NEW_TARGET
from smsfilter.store.messages.message import Label
from smsfilter.store.policy.senders import SHORTEST_NUMBER
from smsfilter.store.variants.targets import Targets

ESTABLISHED_MS, ESTABLISHED_MESSAGES, ESTABLISHED_LABELS = 3 * 3_600_000, 3, 3
PERSONAL_SENDERS = "(phone numbers)"  # Stands for all phone numbers and mail addresses.
MAX_LABELS = 16  # A variant keeps its newest labels.

# A customer, and a sender's name or short code. All of a customer's phone numbers and mail
# addresses, and its messages with no sender, are one source, whose name is None.
Source = tuple[str | None, str | None]


class Ruling(Struct, frozen=True, omit_defaults=True, gc=False):
    """The operator's label for a whole variant.

    An undone ruling is kept with no label, so that an older ruling cannot take effect again.
    """

    order: str  # A stream id. Of two rulings, the later one holds.
    label: Label | None = None
    message: str | None = None  # The id of the message that it labelled, to teach the model.
    replaced: Label | None = None  # That message's earlier label, which an undo restores.
    # Earlier rulings that labelled other messages. Those messages' own labels may not have been
    # restored yet.
    withdrawn: tuple["Ruling", ...] = ()


class Variant(Struct, omit_defaults=True, gc=False):
    """A campaign's messages from one source with the same targets."""

    id: str
    customer: str | None = None
    name: str | None = None
    targets: Targets = ()

    size: int = 0
    first_seen: int = 0  # Unix ms, by `sent_at`, like the other times.
    last_seen: int = 0
    # Messages that were blocked, or that only the mode kept from being blocked, are not counted
    # here.
    delivered: int = 0
    first_delivered: int = 0
    last_delivered: int = 0
    labels: dict[str, Label] | None = None  # By the message's key.
    ruling: Ruling | None = None

    # True if the variant brought a new target into a trusted wording, so a person must review it.
    is_questioned: bool = False
    # True if the new target is named after the variant's own source, as is usual for a newcomer.
    is_own_name: bool = False
    is_reported_ham: bool = False
    # The variant's targets that the sources of the campaign's established variants use elsewhere.
    familiar: Targets = ()
    imitates: str | None = None  # The id of the variant that its newest message imitated.
    reason: str | None = None  # The reason for the variant's newest verdict.
    odds: float = 1  # The `Verdict.odds` of the variant's newest verdict.

    # The next fields are kept up to date only in Redis, not in a worker's copy.
    example_id: str | None = None
    recent: float = 0  # Messages in about the hour before `last_seen`.
    at_stake: float = 0  # About how many messages are expected in the next hour.
    score: float = 0  # The mean score of the variant's newest messages.
    blocked: float = 0  # The share of the variant's newest messages that were blocked.
    signature: str = ""  # The campaign's signature, if this variant is to be kept.

    @property
    def campaign(self) -> str:
        return campaign_of(self.id)

    @property
    def source(self) -> Source:
        return self.customer, self.name

    @property
    def ruled(self) -> Label | None:
        return self.ruling.label if self.ruling else None

    @property
    def is_established(self) -> bool:
        """Whether this is a known legitimate template, which only a person may cut off."""
        if self.ruling and self.ruling.label:
            return self.ruling.label == "ham"
        if self.labels:
            ham, spam = self.label_counts()
            if ham >= ESTABLISHED_LABELS and spam < ham:
                return True
            if spam:
                return False
        return self.has_long_run

    @property
    def has_long_run(self) -> bool:
        """Whether it has been delivered often enough, over long enough, to be established."""
        span_ms = self.last_delivered - self.first_delivered
        return self.delivered >= ESTABLISHED_MESSAGES and span_ms >= ESTABLISHED_MS

    @property
    def is_called_ham(self) -> bool:
        """Whether the operator has ruled it ham, or given it more ham labels than spam ones."""
        ham, spam = self.label_counts()
        return self.ruled == "ham" if self.ruled else ham > spam

    @property
    def is_called_spam(self) -> bool:
        """Whether the operator has ruled it spam, or given it more spam labels than ham ones."""
        ham, spam = self.label_counts()
        return self.ruled == "spam" if self.ruled else spam > ham

    @property
    def has_new_target(self) -> bool:
        """Whether it brought a new target, or had one already when its wording became trusted."""
        return self.is_questioned or self.reason in (NEW_TARGET, IMITATION)

    @property
    def awaits_answer(self) -> bool:
        """Whether the variant brought a new target, and the operator has yet to call it ham."""
        return self.is_questioned and not self.is_called_ham

    @property
    def is_kept(self) -> bool:
        """Whether the variant is ruled or established, and so outlasts its campaign's others."""
        return bool(self.ruled or self.is_established)

    def label_counts(self) -> tuple[int, int]:
        """Return how many of its labels are ham, and how many are spam."""
        if not self.labels:
            return 0, 0
        ham = countOf(self.labels.values(), "ham")
        return ham, len(self.labels) - ham

    def describe(self) -> str:
        """Return its source and its targets, such as "from mybank (acme) to mybank.com"."""
        source = self.name or "phone numbers or no sender"
        source += f" (customer {self.customer})" if self.customer else ""
        return f"from {source}" + f" to {', '.join(self.targets)}" * bool(self.targets)


def source_of(customer: str | None, sender: str | None) -> Source:
    """Return the source of a message whose sender is in its canonical form."""
    return customer, sender if sender and not is_personal(sender) else None


def is_personal(sender: str) -> bool:
    """Return whether a sender is a phone number or a mail address. Anyone can have many."""
    return (len(sender) >= SHORTEST_NUMBER and sender[1:].isdecimal()) or "@" in sender[1:-3]


def sender_names(senders: list[str | None]) -> list[str | None]:
    """Return canonical senders, with one name in place of every phone number and mail address."""
    personal: dict[str | None, str] = {
        s: PERSONAL_SENDERS for s in {*senders} if s and is_personal(s)
    }
    return [*map(personal.get, senders, senders)]


def new_variant(campaign: str, source: Source, targets: Targets) -> Variant:
    """Return a variant with no messages. Every worker gives it the same id."""
    digest = hashlib.blake2b(ascii((source, targets)).encode(), digest_size=6).hexdigest()
    return Variant(f"{campaign}-{digest}", *source, targets)


def campaign_of(variant_id: str) -> str:
    """Return the campaign of a variant's id. Given a campaign's id, return that."""
    return variant_id.partition("-")[0]
