"""Compute the totals of each variant and each campaign from messages that have their verdicts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from smsfilter.store.messages.entries import SHADOW
from smsfilter.store.variants.campaigns import MINUTE_MS, RECENT_MS, Update
from smsfilter.store.variants.variant import PERSONAL_SENDERS
from smsfilter.worker.campaigns.variants import Repeats
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.tallies.groups import Groups

_SAMPLES, _LISTED, _LONGEST_NAME = 5, 20, 64


def repeats_by_variant(judged: Judged) -> Iterator[tuple[str, Repeats]]:
    """Yield each variant's id, with the totals of its messages that reused a cached decision.

    The variant's other messages were already counted, one by one, when they were decided.
    """
    decisions, times = judged.decisions, np.array(judged.times)
    pairs = zip(decisions, judged.are_repeats, strict=True)
    groups = Groups([one.variant if is_repeat else None for one, is_repeat in pairs])
    if not groups.keys:
        return iter(())
    blocked = groups.sums([int(one.verdict == "spam" or one.reason == SHADOW) for one in decisions])
    samples = map(judged.ids.__getitem__, groups.least(np.arange(len(judged))))
    columns = groups.sums(judged.scores), groups.least(times), groups.most(times), samples
    return zip(groups.keys, map(Repeats, groups.sizes, blocked, *columns), strict=True)


def campaign_updates(judged: Judged, firsts: Mapping[str, list[str]]) -> Iterator[Update]:
    """Yield an `Update` for each campaign, with the totals of that campaign's messages.

    A campaign starts when its text is seen for the second time. `firsts` maps the id of each new
    campaign to the ids of the earlier messages with that text, which had no campaign when they
    came.
    """
    groups, times = Groups([one.campaign for one in judged.decisions]), np.array(judged.times)
    if not groups.keys:
        return
    last_seen = groups.most(times)
    ages = np.maximum(0, np.array(last_seen)[groups.of_rows] - times)
    numbers: Any = zip(
        groups.keys,
        groups.sizes,
        groups.least(times),
        last_seen,
        # These two sums count a campaign's messages in about the last minute and the last hour.
        # Each message's weight decays exponentially with its age.
        groups.sums(np.exp(-ages / MINUTE_MS)),
        groups.sums(np.exp(-ages / RECENT_MS)),
        np.divide(groups.sums(judged.scores), groups.sizes).tolist(),
        strict=True,
    )
    from_numbers = groups.sums([int(name == PERSONAL_SENDERS) for name in judged.sender_names])
    verdicts = [one.verdict for one in judged.decisions]
    columns: Any = (
        judged.senders,
        judged.recipients,
        judged.hosts,
        judged.customers,
        verdicts,
        judged.ids,
    )
    in_shadow = groups.sums([int(one.reason == SHADOW) for one in judged.decisions])
    for figures, personal, shadowed, senders, recipients, hosts, customers, verdicts, ids in zip(
        numbers, from_numbers, in_shadow, *map(groups.lists, columns), strict=True
    ):
        named_hosts = (host.removeprefix("www.") for host in chain.from_iterable(hosts))
        named_customers = (name[:_LONGEST_NAME] for name in customers if name)
        yield Update(  # type: ignore[call-arg]
            *figures,
            [*filter(None, {*senders})],
            personal,
            [*filter(None, {*recipients})],
            _commonest(named_hosts) if any(hosts) else {},
            _commonest(named_customers) if any(customers) else {},
            {verdict: verdicts.count(verdict) for verdict in {*verdicts}},
            shadowed,
            ids[:_SAMPLES],
            firsts.get(figures[0], []),
        )


def _commonest(names: Iterable[str]) -> dict[str, int]:
    counts = Counter(names)
    return dict(counts.most_common(_LISTED)) if len(counts) > _LISTED else counts
