"""Explain why one message got its verdict, and list the labels and reports that it has had."""

from typing import NamedTuple

from msgspec import json

from smsfilter.store.messages.lines import deciding_line
from smsfilter.store.messages.message import Message
from smsfilter.store.messages.records import Record
from smsfilter.store.policy.stored import read_rules
from smsfilter.store.processes.probes import Ask, Explain, Explained
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import Campaign, read_campaigns
from smsfilter.store.variants.stored import read_variants
from smsfilter.store.variants.variant import campaign_of


class Story(NamedTuple):
    """The background of one message: what decided its verdict, its campaign, and its labels."""

    # The table "From score to verdict" in docs/contract.md lists the ways in which a verdict is
    # decided. `line` is the number of the row that applied to this message. It is None for a
    # subscriber's report, which has no verdict.
    line: int | None
    decided_by: str | None
    campaign: Campaign | None
    # `labels` describes the message's labels and reports in sentences, such as "It was labelled
    # spam later."
    labels: list[str]


def story_of(store: Store, message_id: str, record: Record) -> Story:
    verdict, [rule] = record.published(message_id), read_rules(store, [record.rule or ""])
    imitated = read_variants(store, [record.imitates] if record.imitates else [])
    line, words = (
        deciding_line(verdict, rule, next(iter(imitated), None)) if verdict else (None, None)
    )
    campaigns = read_campaigns(store, [campaign_of(record.campaign)] if record.campaign else [])
    return Story(line, words, campaigns[0] if campaigns else None, _labels(record))


def explained(ask: Ask, message: Message) -> Explained:
    """Ask a worker to score a message with the current model, and return its explanation."""
    tried = Message(message.text, sender=message.sender)
    tried.recipient, tried.customer = message.recipient, message.customer
    return json.decode(ask(Explain(tried)), type=Explained)


def _labels(record: Record) -> list[str]:
    came_with = record.label_on_arrival
    said = [f"It came with the label {came_with}."] * bool(came_with)
    if record.is_forgotten:
        said.append("It has been forgotten, with its label.")
    elif record.label != came_with:
        said.append(
            f"It was labelled {record.label} later." if record.label else "That was withdrawn."
        )
    said += ["It counts in the audit figures."] * record.audit
    said += [f"{who} reported it as {label}." for who, label in (record.reports or {}).items()]
    return said + ["It has been released, for a gateway that kept it."] * record.is_released
