"""Generate random traffic in which businesses and their impostors send the same few wordings."""

import random
from itertools import count
from typing import NamedTuple

from smsfilter.producer import Message

HOUR_MS = 3_600_000
SHORTENER, ROTATING = "bit.ly", "(another host each time)"
# A model that has learned the shipped sample scores the first two `WORDINGS` as spam, and gives the
# others lower scores.
WORDINGS = [
    "WINNER! You have won a FREE £{code} cash prize. Claim your reward now at {link}",
    "URGENT! Your mobile has been awarded a £{code} bonus. To claim it today call {number} now",
    "Your sign-in code is {code}. We will never ask you for it. If this was not you, go to {link}",
    "Thanks for coming in today, we hope to see you again soon. Ref {reference}. Tell us at {link}",
    "Sorry we missed you at home this morning, I will try again later, or pick a day at {link}",
]
NAMED = [("nova", "NovaBank"), ("nova", "62262"), ("kite", "KitePost"), (None, "Tulip")]
POOLS = [("reseller", None), ("kite", None), (None, None)]
IMPOSTORS = [("fresh", "NovaBank"), ("other", "K1tePost")]
HOSTS = ["novabank.com", "kitepost.com", "tulip.org", "novabank-help.top", "qzv.xyz", SHORTENER]
NUMBERS = ["+448001234567", "+448007654321", "+449098790000"]


class Flow(NamedTuple):
    """The identity of a variant in these tests: a wording, a source and a target."""

    wording: int
    # `source` is a customer and a sender name. The name is None if the sender is not a fixed one,
    # but a changing phone number or missing.
    source: tuple[str | None, str | None]
    target: str


class Traffic:
    """A generator of random entries, which remembers the variant (`Flow`) of each message."""

    def __init__(self, seed, start_ms):
        self.rng, self.now_ms, self._numbers = random.Random(seed), start_ms, count()
        self.flows, self.flow_of = [], {}
        self._wordings = self.rng.sample(range(len(WORDINGS)), 3)

    def next_round(self, steps):
        """Return about two more simulated hours of messages, labels, rulings and reports."""
        rng, entries = self.rng, []
        for _ in range(steps):
            self.now_ms += rng.randrange(4 * HOUR_MS // steps)
            kind = rng.random()
            if kind < 0.06 or len(self.flows) < 6:
                entries += self._new_flow()
            elif kind < 0.86:
                # Most steps send a message of an existing variant. Older variants are chosen more
                # often.
                entries.append(self.message(self.flows[int(rng.random() ** 2 * len(self.flows))]))
            else:
                entries += self._statement()
        return entries

    def message(self, flow):
        rng, (customer, name) = self.rng, flow.source
        host = flow.target if flow.target != ROTATING else f"{self._word()}.shop"
        text = WORDINGS[flow.wording].format(
            code=rng.randrange(100, 999),
            link=f"https://{rng.choice(['', 'www.'])}{host}/{self._word()}",
            number=flow.target,
            reference=rng.randrange(10**11, 10**12),
        )
        sender = name or rng.choice([None, f"+4477009{rng.randrange(10**5):05}"])
        self.flow_of[message_id := f"m{next(self._numbers)}"] = flow
        return Message(text, message_id, sender, customer=customer, sent_at=self.now_ms)

    def _new_flow(self):
        """Start a random new variant, and return its first messages, or none if it is a duplicate.

        There are enough messages for the filter to tell whether the variant's link host keeps
        changing.
        """
        rng, wording = self.rng, self.rng.choice(self._wordings)
        source = rng.choice(2 * NAMED + POOLS + IMPOSTORS)
        targets = NUMBERS if "{number}" in WORDINGS[wording] else [*HOSTS, ROTATING, ROTATING]
        flow = Flow(wording, source, rng.choice(targets))
        # Skip the new variant if it exists already, or if its source sends this wording with
        # ever-changing hosts. The filter could not tell a further host from the changing ones.
        if {flow, flow._replace(target=ROTATING)} & {*self.flows}:
            return []
        # Changing hosts after a fixed one look like a takeover, so each would be a variant of its
        # own. `test_variant_lifecycle.py` tests that case.
        if flow.target == ROTATING and any(one[:2] == flow[:2] for one in self.flows):
            return []
        self.flows.append(flow)
        burst = 16 if flow.target == ROTATING and not source[1] else 3
        return [self.message(flow) for _ in range(burst)]

    def _statement(self):
        rng, flow = self.rng, self.rng.choice(self.flows)
        ids, kind = [name for name, its in self.flow_of.items() if its == flow], rng.random()
        if kind < 0.45:
            label = rng.choice(["ham", "ham", "ham", "spam", "undo"])
            return [Message(id=name, label=label) for name in rng.sample(ids, rng.randint(1, 3))]
        if kind < 0.55:
            message = self.message(flow)
            message.label = rng.choice(["ham", "spam"])
            return [message]
        if kind < 0.75:
            labels = rng.choices(["spam", "ham", "undo"], k=rng.choice([1, 1, 2]))
            return [Message(id=rng.choice(ids[:3]), label=one, scope="campaign") for one in labels]
        name, label = rng.choice(ids), rng.choice(["spam", "ham"])
        return [Message(id=name, label=label, reporter=self._word()) for _ in range(3)]

    def _word(self):
        return "".join(self.rng.choices("bcdfghjkmnpqstvwxz", k=7))
