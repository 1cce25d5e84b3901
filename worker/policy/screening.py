"""What comes before scoring: a message's parties, its campaign, and the rules that match it."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from smsfilter.store.campaigns import Contacts
from smsfilter.store.lessons import Report, Step
from smsfilter.store.policy.terms import Policy
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.model.repeats import Cleaner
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
    unremembered: Collection[str] = (),
    cleaner: Cleaner | None = None,
) -> Screened:
    """Put the steps' parties in their canonical forms, and give the messages their campaigns.

    Those with an `unremembered` id can be in a campaign, but neither found one nor add to it.
    """
    rulebook.make_canonical(steps)
    cleaned = (cleaner or Cleaner()).each([step.text or "" for step in steps])
    messages = [step for step in steps if not (step.late or isinstance(step, Report))]
    readable = [cleaned[message.text or ""] for message in messages]
    if unremembered:
        kept, others = ([m for m in messages if (m.id in unremembered) == b] for b in (False, True))
        rulings, members = campaigns.assign(kept, [cleaned[m.text or ""] for m in kept])
        theirs = [cleaned[message.text or ""] for message in others]
        rulings |= campaigns.assign(others, theirs, remembers=False)[0]
    else:
        rulings, members = campaigns.assign(messages, readable)
    matches = rulings | rulebook.matches(messages, readable, now_ms)
    return Screened(Policy(rulebook.terms, rulebook.customers, matches), cleaned, members)
