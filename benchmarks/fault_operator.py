"""Simulate the rulings, reports and rules that the fault test in `faults.py` sends.

This module also checks, after the faults, that each ruling, report and rule took effect exactly
once.
"""

import random
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.editors.campaigns import CampaignEditor
from smsfilter.producer.editors.policy import NoSuchRuleError, PolicyEditor, RuleEditor
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.records import read_records
from smsfilter.store.policy.stored import read_rules
from smsfilter.store.variants.stored import read_variants

# These constants say how many ordinary messages the fault test sends for each extra event. The
# events are, in order: a new template that gets rulings, a new text that subscribers report, and a
# new rule.
MESSAGES_A_TEMPLATE, MESSAGES_A_REPORT, MESSAGES_A_RULE = 50, 200, 500
RULINGS = [
    ["spam", "spam", "spam"],
    ["ham", "ham"],
    ["spam", "ham"],
    ["ham", "spam", "ham", "spam"],
    ["spam", "undo"],
    ["spam", "spam", "undo"],
    ["ham", "spam", "undo", "undo"],
    ["spam", "undo", "ham"],
]


class Template(NamedTuple):
    """Three messages of one variant, and the rulings that the fault test gives that variant.

    `label` is the label that all three messages are sent with, or None.
    """

    fields: dict[str, str]
    ids: list[str]
    label: str | None
    rulings: list[str]

    @property
    def ruling(self):
        return None if self.rulings[-1] == "undo" else self.rulings[-1]


class Operator:
    """A simulated operator, who plans the fault test's rulings, reports and rule changes.

    Each planned action has a position, which is the number of ordinary messages sent before it.
    """

    def __init__(self, messages, seed):
        self._rng = random.Random(seed)
        # `timed` holds the planned actions, each paired with the number of ordinary messages to
        # send before it. An action is an entry to send, or a function to call with a `Store`.
        self.timed = []
        # `probed` is for the test messages that check whether a worker applies rulings and rules.
        # It maps each message's id to the `Template` or the blocked domain that it tests.
        self.probed = {}
        self.lessons_from_reports = self._reports = 0
        # A ruling names one message, and is either sent as a stream entry or made through the
        # Python client. `_commanded` counts the client's rulings for each message id.
        self._commanded = Counter()
        self._templates, self._rule_ids, self._removed = [], {}, set()
        # Some messages are sent with a link to a domain that a rule blocks. `_linked` maps the id
        # of each such message to that domain.
        self._linked = {}
        for place in range(0, messages, MESSAGES_A_TEMPLATE):
            self._plan_rulings(place)
        for place in range(0, messages, MESSAGES_A_REPORT):
            self._plan_reports(place)
        for place in range(0, messages, MESSAGES_A_RULE):
            self._plan_rule(place)

    def probes(self, worker):
        """Return a new test message for each template with a ruling, and for each rule's domain.

        The verdicts of these messages show whether a worker applies the latest rulings and rules.
        """
        found = [(one, one.fields) for one in self._templates]
        found += [(domain, {"text": f"See https://{domain}/"}) for domain in self._rule_ids]
        ids = [f"probe{worker}-{number}" for number in range(len(found))]
        self.probed |= {name: subject for name, (subject, _) in zip(ids, found, strict=True)}
        return [fields | {"id": name} for name, (_, fields) in zip(ids, found, strict=True)]

    def check(self, store, sent, verdicts, lessons):
        """Check that the rulings, reports and rules took effect correctly despite the faults.

        Return a dict from each check's name to whether it passed. `lessons` holds only the lessons
        that came from rulings.
        """

        def decided(name, reason):
            return verdicts[name]["verdict"] if verdicts[name].get("reason") == reason else None

        def labels(template):
            return Counter(record and record.label for record in read_records(store, template.ids))

        def teaches_once(template):
            """Return whether a template's rulings left the right labels and made no extra lessons.

            Repeating a ruling must add no lesson. Changing a ruling may add two: one that withdraws
            the old label, and one that teaches the new label.
            """
            # Count how often the variant's ruling changed, allowing for resent rulings. After a
            # failover, a producer resends its unconfirmed entries, so "spam, ham" may arrive as
            # "spam, ham, spam, ham". Each resent ruling may thus be one more change. If only one
            # was resent, it merely follows itself, which is no change.
            resent = sum(rulings[name] for name in template.ids) - len(template.rulings)
            changes = len([*groupby(template.rulings)]) - 1 + (resent if resent > 1 else 0)
            due = Counter([template.label, template.label, template.ruling or template.label])
            count = sum(len(taught[name]) for name in template.ids)
            if labels(template) == due and count <= 1 + 2 * changes:
                return True
            print(f"mistaught: {template}", file=sys.stderr)
            for name, record in zip(template.ids, read_records(store, template.ids), strict=True):
                entries = [entry for entry in sent if entry["id"] == name]
                print(f"  {record}\n  {taught[name]}\n  {entries}", file=sys.stderr)
            return False

        rulings = self._commanded + Counter(
            entry["id"] for entry in sent if "scope" in entry and "ordered_as" not in entry
        )
        taught = defaultdict(list)
        for lesson in lessons:
            taught[lesson.id].append(lesson)
        ruled = {name: one for name, one in self.probed.items() if isinstance(one, Template)}
        linked = {name: one for name, one in self.probed.items() if name not in ruled}
        in_force = self._rule_ids.keys() - self._removed
        hits = Counter(one for one in (self._linked | linked).values() if one in in_force)
        history = [one.change for one in PolicyEditor(store).history(10**6)]
        return {
            "some rulings came through the client": bool(self._commanded),
            "the latest ruling holds on every worker": all(
                decided(name, "campaign") == template.ruling for name, template in ruled.items()
            ),
            "a ruling teaches once": all(teaches_once(t) for t in self._templates if t.ruling),
            "an undo restores the earlier label": all(
                teaches_once(one) for one in self._templates if not one.ruling
            ),
            "each report is heard once": read_metrics(store).reports == self._reports,
            "the rules hold on every worker": all(
                (decided(name, "rule") == "spam") == (domain in in_force)
                for name, domain in linked.items()
            ),
            "each rule is there, with each of its hits once": hits
            == {rule.value: rule.hits for rule in RuleEditor(store).list()},
            "each change of a rule is in the history once": all(
                sum(domain in line for line in history) == 1 + (domain in self._removed)
                for domain in self._rule_ids
            ),
        }

    def _plan_rulings(self, place):
        """Plan three messages of a new variant, followed by a series of rulings on that variant.

        Each ruling names a random one of the three messages. About one ruling in four is made
        through the Python client, and the others are sent as stream entries.
        """
        rng, ids = self._rng, [f"template{place}-{copy}" for copy in range(3)]
        fields = {"text": self._new_text(), "sender": "Shop", "customer": f"shop{place}"}
        label = rng.choice([None, "ham", "spam"])
        self._templates.append(template := Template(fields, ids, label, rng.choice(RULINGS)))
        fields = fields | ({"label": label} if label else {})
        self.timed += [(place, fields | {"id": name}) for name in ids]
        for ruling in template.rulings:
            place += rng.choice([1, 30, 100, 600])
            entry = {"id": rng.choice(ids), "label": ruling, "scope": "campaign"}
            self.timed.append((place, partial(self._rule, entry) if rng.random() < 0.25 else entry))

    def _plan_reports(self, place):
        """Plan a new text, and spam reports about it from either two or four subscribers.

        The first subscriber reports twice, which must count once. A text becomes a lesson only if
        three different subscribers report it.
        """
        rng, text, name = self._rng, self._new_text(), f"reported{place}"
        reporters = [f"reporter{place}-{number}" for number in range(rng.choice([2, 4]))]
        self._reports += len(reporters)
        self.lessons_from_reports += len(reporters) >= 3
        self.timed.append((place, {"id": name, "text": text}))
        for reporter in [*reporters, reporters[0]]:
            about = rng.choice([{"id": name}, {"id": f"from-{reporter}", "text": text}])
            report = about | {"label": "spam", "reporter": reporter}
            self.timed.append((place + rng.randint(-100, 600), report))

    def _plan_rule(self, place):
        """Plan a rule that blocks a new domain, followed by five messages that link to the domain.

        Every second rule is also removed later.
        """
        domain = f"blocked-{place}.com"
        self.timed.append((place, partial(self._add_rule, domain)))
        for number in range(5):
            self._linked[name := f"linked{place}-{number}"] = domain
            message = {"id": name, "text": f"{self._new_text()} https://{domain}/"}
            self.timed.append((place + 100 * number, message))
        if place // MESSAGES_A_RULE % 2:
            self.timed.append((place + 1000, partial(self._remove_rule, domain)))

    def _rule(self, entry, store):
        """Make a ruling through the Python client.

        If no worker has stored the message's variant yet, send the ruling as a stream entry
        instead.
        """
        [record] = patiently(store, lambda: read_records(store, [entry["id"]]))
        ids = [record.variant] if record and record.variant else []
        if patiently(store, lambda: read_variants(store, ids)):
            patiently(store, lambda: CampaignEditor(store).label(ids[0], entry["label"]))
            self._commanded[entry["id"]] += 1
        else:
            InputWriter(store).send([Entry(**entry)])

    def _add_rule(self, domain, store):
        rule = patiently(store, lambda: RuleEditor(store).add("block", "domain", domain))
        self._rule_ids[domain] = rule.id

    def _remove_rule(self, domain, store):
        """Remove the rule that blocks `domain`, and retry until the rule is gone.

        A "no such rule" error is ignored, because an earlier attempt may have removed the rule even
        though it seemed to fail. Ignoring the error cannot hide a rule that Redis lost in a fault,
        because `check` would detect that loss.
        """

        def remove():
            with suppress(NoSuchRuleError):
                RuleEditor(store).remove(self._rule_ids[domain])
            # Reconnect to the current Redis primary before checking that the rule is gone. A
            # failover may just have promoted a replica that never received the removal.
            store.disconnect()
            if any(read_rules(store, [self._rule_ids[domain]])):
                raise SmsFilterError("the rule is still there")

        patiently(store, remove)
        self._removed.add(domain)

    def _new_text(self):
        """Return a text of random words, which will not share a campaign with any other text."""
        return " ".join("".join(self._rng.choices("bcdfghjklmnpstvz", k=6)) for _ in range(12))


def patiently(store, command):
    """Call `command` and return its result. While Redis is down, retry for up to two minutes."""
    deadline = time.monotonic() + 120
    while True:
        try:
            with store.plain_errors():
                return command()
        except SmsFilterError:
            if time.monotonic() > deadline:
                raise
            store.disconnect()
            time.sleep(0.1)
