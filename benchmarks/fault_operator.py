"""The rulings, reports and rules of `faults.py`, and the checks on what became of them."""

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

# For so many ordinary messages there is one template to rule on, one reported text, or one rule.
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
    """Three messages of one variant, with the label that they came with and the rulings on them."""

    fields: dict[str, str]
    ids: list[str]
    label: str | None
    rulings: list[str]

    @property
    def ruling(self):
        return None if self.rulings[-1] == "undo" else self.rulings[-1]


class Operator:
    """Plans entries and commands, each with its place among so many ordinary messages."""

    def __init__(self, messages, seed):
        self._rng = random.Random(seed)
        self.timed = []  # Pairs of a place and either an entry or a function of a store.
        self.probed = {}  # By a probe's id: its template, or the domain that it links to.
        self.lessons_from_reports = self._reports = 0
        self._commanded = Counter()  # Rulings through the client, by the id that they name.
        self._templates, self._rule_ids, self._removed = [], {}, set()
        self._linked = {}  # By a message's id: the domain that a rule blocked when it was sent.
        for place in range(0, messages, MESSAGES_A_TEMPLATE):
            self._plan_rulings(place)
        for place in range(0, messages, MESSAGES_A_REPORT):
            self._plan_reports(place)
        for place in range(0, messages, MESSAGES_A_RULE):
            self._plan_rule(place)

    def probes(self, worker):
        """Return a new message for each template and for each rule."""
        found = [(one, one.fields) for one in self._templates]
        found += [(domain, {"text": f"See https://{domain}/"}) for domain in self._rule_ids]
        ids = [f"probe{worker}-{number}" for number in range(len(found))]
        self.probed |= {name: subject for name, (subject, _) in zip(ids, found, strict=True)}
        return [fields | {"id": name} for name, (_, fields) in zip(ids, found, strict=True)]

    def check(self, store, sent, verdicts, lessons):
        """Return each check's name, with whether it held. `lessons` are those from rulings."""

        def decided(name, reason):
            return verdicts[name]["verdict"] if verdicts[name].get("reason") == reason else None

        def labels(template):
            return Counter(record and record.label for record in read_records(store, template.ids))

        def teaches_once(template):
            """A repeat teaches nothing. A change withdraws one lesson at most, and gives one."""
            # A producer sends again what a failover left unconfirmed. If that holds two rulings
            # that differ, the input really has more changes than were planned.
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
        """Each ruling names any of the messages, and one in four comes through the client."""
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
        """Two subscribers or four report a text, and the first does so twice. Three teach it."""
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
        """A domain is blocked, and then linked to. Every other rule is removed later."""
        domain = f"blocked-{place}.com"
        self.timed.append((place, partial(self._add_rule, domain)))
        for number in range(5):
            self._linked[name := f"linked{place}-{number}"] = domain
            message = {"id": name, "text": f"{self._new_text()} https://{domain}/"}
            self.timed.append((place + 100 * number, message))
        if place // MESSAGES_A_RULE % 2:
            self.timed.append((place + 1000, partial(self._remove_rule, domain)))

    def _rule(self, entry, store):
        """Rule through the client, or through the stream if no worker has written the variant."""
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
        """A try that failed may have removed the rule. If it was lost instead, a check fails."""

        def remove():
            with suppress(NoSuchRuleError):
                RuleEditor(store).remove(self._rule_ids[domain])
            store.disconnect()  # A primary that has been replaced may have given that answer.
            if any(read_rules(store, [self._rule_ids[domain]])):
                raise SmsFilterError("the rule is still there")

        patiently(store, remove)
        self._removed.add(domain)

    def _new_text(self):
        """Return a text that is in a campaign with no other."""
        return " ".join("".join(self._rng.choices("bcdfghjklmnpstvz", k=6)) for _ in range(12))


def patiently(store, command):
    """Run a command again while Redis is away, as an operator would."""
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
