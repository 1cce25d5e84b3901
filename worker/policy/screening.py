"""What comes before scoring: a message's parties, its campaign, and the rules that match it."""

from collections.abc import Sequence

from msgspec import Struct

from smsfilter.store.campaigns import Contacts
from smsfilter.store.lessons import Report, Step
from smsfilter.store.policy.terms import Policy
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.rulebook import Rulebook


class Screened(Struct):
    """What screening some steps gave."""

    policy: Policy = Policy()
    cleaned: dict[str, str] = {}  # By the text as it came.
    members: dict[str, Contacts] = {}  # By id, the contacts of the messages that are in campaigns.


def screen(
    steps: Sequence[Step],
    rulebook: Rulebook,
    campaigns: Campaigns,
    now_ms: int,
    *,
    remembers: bool = True,
) -> Screened:
    """Put the steps' parties in their canonical forms, and give the messages their campaigns."""
    rulebook.make_canonical(steps)
    texts = [step.text or "" for step in steps]
    cleaned = dict(zip(texts, clean(texts), strict=True))
    messages = [step for step in steps if not (step.late or isinstance(step, Report))]
    readable = [cleaned[message.text or ""] for message in messages]
    rulings, members = campaigns.assign(messages, readable, remembers=remembers)
    matches = rulings | rulebook.matches(messages, readable, now_ms)
    return Screened(Policy(rulebook.terms, rulebook.customers, matches), cleaned, members)
