"""Prepare messages and labels for scoring, which is called screening them.

Screening normalises senders and recipients, and finds each text's template, targets, campaign and
matching rules.
"""

from collections.abc import Sequence

from smsfilter.store.learning.lessons import Report, Step
from smsfilter.store.policy.terms import Policy
from smsfilter.store.variants.variant import sender_names
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.campaigns.templates import Templates
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.steps import Steps


def read_steps(steps: Steps, rulebook: Rulebook, templates: Templates) -> None:
    """Normalise the steps' senders and recipients, and find each step's template and targets."""
    rulebook.make_canonical(steps)
    steps.sender_names = sender_names(steps.senders)
    steps.templates = found = templates.of_each(steps.texts)
    steps.campaigns, steps.hosts = [None] * len(steps), [one.hosts for one in found]
    steps.targets = [
        one.targets_of(text, rulebook.region_of(customer)) if one.numbers else one.targets
        for one, text, customer in zip(found, steps.texts, steps.customers, strict=True)
    ]


def screen(
    steps: Steps, rulebook: Rulebook, campaigns: Campaigns, standings: Standings, now_ms: int
) -> Policy:
    """Finish preparing a batch for scoring: look up its missing campaigns, and match the rules.

    Return a `Policy` with the policy's values and the rule, if any, that decides each message.

    The caller must first call `read_steps`, and assign the new messages to their campaigns. This
    function looks up campaigns only for the other steps, such as late labels and texts that are
    only being checked. Those steps neither start a campaign nor count towards one.
    """
    objects, unknown = steps.objects, []
    for row, step in objects.items():
        if step.late and step.campaign:
            steps.campaigns[row] = step.campaign
        elif step.text and (step.late or step.is_uncounted):
            unknown.append(row)
    campaigns.look_up(steps, unknown)
    for row, step in objects.items():
        step.sender, step.recipient = steps.senders[row], steps.recipients[row]
        step.campaign, step.targets, step.hosts = (
            steps.campaigns[row],
            steps.targets[row],
            steps.hosts[row],
        )
        step.founded_with = None if step.late else steps.founded_with.get(step.id)
        if isinstance(step, Report):
            step.is_of_real_template = standings.is_real_template(step)
    matches = (
        rulebook.matches(steps.select(steps.rows_of_messages()), now_ms) if rulebook.rules else {}
    )
    return Policy(rulebook.terms, rulebook.customers, matches)


def screen_to_try(
    messages: Sequence[Step],
    rulebook: Rulebook,
    campaigns: Campaigns,
    standings: Standings,
    now_ms: int,
) -> tuple[Steps, Policy]:
    """Find the targets, campaigns and matching rules of messages for a `check` or a preview.

    Such messages are not real traffic, so they are not counted and their texts are not remembered.
    """
    for message in messages:
        message.is_uncounted = True
    steps = Steps.of(messages)
    read_steps(steps, rulebook, Templates())
    return steps, screen(steps, rulebook, campaigns, standings, now_ms)
