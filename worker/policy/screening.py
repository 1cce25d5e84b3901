"""What comes before scoring: a message's parties, targets and campaign, and its rules."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from smsfilter.store.lessons import Report, Step, Unlabelled
from smsfilter.store.policy.terms import Policy
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.campaigns.targets import targets_in
from smsfilter.worker.model.repeats import Cleaner
from smsfilter.worker.policy.rulebook import Rulebook


class Screened(Struct):
    """What screening some steps gave."""

    policy: Policy = Policy()
    cleaned: dict[str, str] = {}  # By the text as it came.


def screen(
    steps: Sequence[Step],
    rulebook: Rulebook,
    campaigns: Campaigns,
    standings: Standings,
    now_ms: int,
    uncounted: Collection[str] = (),
    cleaner: Cleaner | None = None,
) -> Screened:
    """Put the steps' parties in their canonical forms, and give them their targets and campaigns.

    A message with an `uncounted` id can be in a campaign, but neither founds one nor adds to it.
    """
    rulebook.make_canonical(steps)
    cleaned = (cleaner or Cleaner()).each([step.text or "" for step in steps])
    for step in steps:
        if text := step.text:
            region = rulebook.region_of(step.customer)
            step.targets, step.hosts = targets_in(text, cleaned[text], region)
        if uncounted and isinstance(step, Unlabelled):
            step.is_uncounted = step.id in uncounted

    messages = [step for step in steps if not (step.late or isinstance(step, Report))]
    new = [message for message in messages if not message.is_uncounted]
    campaigns.assign(new, [cleaned[message.text or ""] for message in new])
    if len(new) < len(steps):
        others = [s for s in steps if s.text and (s.is_uncounted or (s.late and not s.campaign))]
        campaigns.look_up(others, [cleaned[step.text or ""] for step in others])
        for report in (step for step in steps if isinstance(step, Report)):
            report.is_of_real_template = standings.is_real_template(report)

    matches = rulebook.matches(messages, [cleaned[one.text or ""] for one in messages], now_ms)
    return Screened(Policy(rulebook.terms, rulebook.customers, matches), cleaned)
