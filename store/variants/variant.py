"""Define a variant, and the conditions under which a variant counts as established.

A variant is a campaign's messages that have the same source and the same targets. A scam can copy a
message's wording, but it cannot copy both who sends the message and where the message leads.
"""

import hashlib
from operator import countOf

from msgspec import Struct

from smsfilter.store.messages.entries import IMITATION, NEW_TARGET
from smsfilter.store.messages.message import Label
from smsfilter.store.policy.senders import SHORTEST_NUMBER
from smsfilter.store.variants.targets import Targets

ESTABLISHED_MS, ESTABLISHED_MESSAGES, ESTABLISHED_LABELS = 3 * 3_600_000, 3, 3
# `PERSONAL_SENDERS` is the placeholder name that replaces every sender that is a phone number or a
# mail address.
PERSONAL_SENDERS = "(phone numbers)"
# A variant keeps the labels of at most `MAX_LABELS` messages, and drops the oldest label first.
MAX_LABELS = 16

# A `Source` is a pair of a customer and a sender's name or short code. The second item is None if
# the sender is a phone number or a mail address, or is missing. So all of a customer's messages
# from such senders have the same source.
Source = tuple[str | None, str | None]


class Ruling(Struct, frozen=True, omit_defaults=True, gc=False):
    """Holds a ruling, which is the operator's label for a whole variant.

    Undoing a ruling does not delete it, but stores a ruling whose `label` is None. That keeps the
    time of the undo (`order`), so a ruling that was sent before the undo cannot take effect again.
    """

    # `order` is a stream id that says when the ruling was sent. If a variant gets two rulings, the
    # ruling with the later `order` wins.
    order: str
    label: Label | None = None
    # `message` is the id of the one message that the ruling labelled in order to teach the model.
    message: str | None = None
    # `replaced` is the label that a message had before the ruling labelled that message. Undoing
    # the ruling restores this label.
    replaced: Label | None = None
    # When a ruling is replaced, the label that it gave a message is taken back, but the message's
    # record shows that label until a worker catches up. `withdrawn` keeps such replaced rulings, so
    # that a new ruling can still find the message's original label. It has only those that labelled
    # a different message than the current ruling did.
    withdrawn: tuple["Ruling", ...] = ()


class Variant(Struct, omit_defaults=True, gc=False):
    """Holds the counts, labels and ruling of one variant.

    A variant consists of the messages of a campaign that have the same source and the same targets.
    """

    id: str
    customer: str | None = None
    name: str | None = None
    targets: Targets = ()

    size: int = 0
    # `first_seen` and the variant's other times are in Unix ms, and come from the messages'
    # `sent_at`.
    first_seen: int = 0
    last_seen: int = 0
    # `delivered` counts the variant's messages that were not blocked. It leaves out those that got
    # through only because the policy's mode was not `block`, as in shadow mode.
    delivered: int = 0
    first_delivered: int = 0
    last_delivered: int = 0
    # `labels` maps the key of each labelled message (a hash of its id, in hex) to its label.
    labels: dict[str, Label] | None = None
    ruling: Ruling | None = None

    # `is_questioned` is True if review must ask about the variant, because the variant brought a
    # new target to a wording that was already established or marked as ham.
    is_questioned: bool = False
    # `is_own_name` is True if the variant's new target is a domain named after the variant's sender
    # or customer, such as acme.com from the sender Acme. That suggests a new business with the same
    # wording, and not an imitation.
    is_own_name: bool = False
    is_reported_ham: bool = False
    # `familiar` has this variant's targets that are new to this campaign, but that an owner of the
    # wording already uses elsewhere, such as a bank's domain from another of its established
    # templates. They do not count as new targets. So a spam ruling on this variant does not block
    # other variants merely because they lead there too.
    familiar: Targets = ()
    # `imitates` is the id of the established variant that this variant's newest message imitated.
    imitates: str | None = None
    # `reason` is the reason for the verdict of the variant's newest message.
    reason: str | None = None
    # A suspicious source or target raises a message's score, by multiplying its odds of spam.
    # `odds` is the factor that was applied to the variant's newest message.
    odds: float = 1

    # The variant's fields from `example_id` onwards are kept up to date only in Redis. In a
    # worker's copy of the variant they may be stale or unset.
    example_id: str | None = None
    # `recent` is roughly how many messages the variant had in the hour before its newest message.
    recent: float = 0
    # `at_stake` is roughly how many messages the variant is expected to have in the next hour.
    at_stake: float = 0
    score: float = 0  # `score` is a moving average of the scores of the variant's newest messages.
    # `blocked` is the share, from 0 to 1, of the variant's newest messages that were blocked.
    blocked: float = 0
    # `signature` is the signature of the variant's campaign, by which a worker recognises the
    # campaign's texts. It is stored only with ruled or established variants.
    signature: str = ""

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
        """Whether the variant is a known legitimate template, which only a person may block.

        A variant is established by a `ham` ruling, by enough `ham` labels, or by being delivered
        for long enough with no `spam` label.
        """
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
        """Whether the variant has been delivered often and long enough to become established.

        That takes three deliveries, with at least three hours from the first to the last.
        """
        span_ms = self.last_delivered - self.first_delivered
        return self.delivered >= ESTABLISHED_MESSAGES and span_ms >= ESTABLISHED_MS

    @property
    def is_called_ham(self) -> bool:
        """Whether the variant is ruled ham, or has no ruling and more ham than spam labels."""
        ham, spam = self.label_counts()
        return self.ruled == "ham" if self.ruled else ham > spam

    @property
    def is_called_spam(self) -> bool:
        """Whether the variant is ruled spam, or has no ruling and more spam than ham labels."""
        ham, spam = self.label_counts()
        return self.ruled == "spam" if self.ruled else spam > ham

    @property
    def has_new_target(self) -> bool:
        """Whether the variant has a link or number that its wording's owners are not known to use.

        This can be judged only once the campaign has a variant that is established or marked as
        ham. If there was such a variant when this variant first appeared, `is_questioned` holds the
        answer. If one came later, the answer is in `reason`, the reason for the newest message's
        verdict.
        """
        return self.is_questioned or self.reason in (NEW_TARGET, IMITATION)

    @property
    def awaits_answer(self) -> bool:
        """Whether the variant brought a new target and has not yet been marked as ham."""
        return self.is_questioned and not self.is_called_ham

    @property
    def is_kept(self) -> bool:
        """Whether the variant is ruled or established, and so is stored longer than others."""
        return bool(self.ruled or self.is_established)

    def label_counts(self) -> tuple[int, int]:
        """Return how many of the variant's labels are ham, and how many are spam."""
        if not self.labels:
            return 0, 0
        ham = countOf(self.labels.values(), "ham")
        return ham, len(self.labels) - ham

    def describe(self) -> str:
        """Return the variant's source and targets as a phrase for people to read.

        An example is "from mybank (customer acme) to mybank.com".
        """
        source = self.name or "phone numbers or no sender"
        source += f" (customer {self.customer})" if self.customer else ""
        return f"from {source}" + f" to {', '.join(self.targets)}" * bool(self.targets)


def source_of(customer: str | None, sender: str | None) -> Source:
    """Return a message's source: its customer, and its sender if that is a name or a short code.

    `sender` must already be normalised by `canonical`.
    """
    return customer, sender if sender and not is_personal(sender) else None


def is_personal(sender: str) -> bool:
    """Return whether a sender is a phone number or a mail address, and not a name or short code."""
    return (len(sender) >= SHORTEST_NUMBER and sender[1:].isdecimal()) or "@" in sender[1:-3]


def sender_names(senders: list[str | None]) -> list[str | None]:
    """Return the senders, with every phone number and mail address replaced by one placeholder.

    The senders must already be normalised by `canonical`.
    """
    personal: dict[str | None, str] = {
        s: PERSONAL_SENDERS for s in {*senders} if s and is_personal(s)
    }
    return [*map(personal.get, senders, senders)]


def new_variant(campaign: str, source: Source, targets: Targets) -> Variant:
    """Return a new variant that has no messages yet.

    The variant's id is the campaign's id and a hash of the source and targets, so every worker
    computes the same id.
    """
    digest = hashlib.blake2b(ascii((source, targets)).encode(), digest_size=6).hexdigest()
    return Variant(f"{campaign}-{digest}", *source, targets)


def campaign_of(variant_id: str) -> str:
    """Return the campaign id with which a variant's id starts. A campaign id is returned as is."""
    return variant_id.partition("-")[0]
