"""Apply a ruling from the input stream: it names one message, and labels its whole variant."""

from msgspec.structs import replace

from smsfilter.store.learning.lessons import Unlabelled
from smsfilter.store.messages.entries import Decision, Entry, Verdict
from smsfilter.store.messages.message import field_values
from smsfilter.store.messages.records import Record, message_key
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.rulings import plan_ruling, write_ruling
from smsfilter.store.variants.variant import campaign_of
from smsfilter.worker.campaigns.grouping import name_of
from smsfilter.worker.campaigns.standing import Standing, Standings
from smsfilter.worker.campaigns.templates import Templates
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.policy.screening import screen_to_try
from smsfilter.worker.tallies.writer import TallyWriter


def take_ruling(
    entry: Entry,
    record: Record,
    store: Store,
    policies: PolicyReader,
    standings: Standings,
    tallies: TallyWriter,
) -> bool:
    """Store the ruling that `entry` carries. It labels the variant of the message that it names.

    Return False if the message's text is too short to have a variant. Applying the same ruling
    twice is harmless, and an older ruling never replaces a newer ruling.
    """
    message = as_screened(entry.id, record, policies, standings)
    message.campaign = message.campaign or _found_campaign(record, policies)
    if not (variant := standings.variant_of(message)):
        return False
    variant = standings.variants.by_id.get(record.variant or "", variant)
    # If the variant has no messages yet, count this message in it. That happens if the message is
    # the first of its campaign, or if its variant was evicted.
    if not variant.size:
        verdict = record.published(entry.id) or Verdict(entry.id, "unsure", 0, 0)
        decision = Decision(
            verdict.verdict, verdict.reason, None, message.campaign, verdict.shadowed
        )
        decision = decision._replace(imitates=verdict.imitates, odds=verdict.odds)
        standings.count(message, Standing(variant), decision, verdict.score)
        if record.label:
            standings.variants.label(variant, message_key(entry.id), record.label)
        tallies.add(Judged.of_one(message, decision, verdict.score))
    tallies.write_all()

    [signature] = policies.campaigns.grouper.signatures_of([variant.campaign])
    variant = replace(variant, signature=signature, ruling=None)
    label = entry.label if entry.label == "spam" or entry.label == "ham" else None
    while not (plan := plan_ruling(store, variant, label, entry.id, entry.order)).is_outdated:
        with write_ruling(
            store, plan, entry.ruled_by or "a program, through the input stream"
        ) as call:
            if call.reply():
                break
    return True


def _found_campaign(record: Record, policies: PolicyReader) -> str | None:
    """Start a campaign for a message that has none, and return the campaign's id.

    Return None if the text is too short to be compared with other texts.
    """
    number = policies.group(Templates().of_each([record.text or ""] * 2)).campaigns[1]
    return name_of(number) if number else None


def as_screened(
    message_id: str, record: Record, policies: PolicyReader, standings: Standings
) -> Unlabelled:
    """Return the message in `record` with its source, targets and campaign filled in.

    The message is not counted anywhere, and no state changes.
    """
    message = replace(Unlabelled(*field_values(record)), id=message_id, label=None)
    message.sent_at = record.time_ms
    screen_to_try([message], policies.rulebook, policies.campaigns, standings, 0)
    message.campaign = campaign_of(record.campaign) if record.campaign else message.campaign
    return message
