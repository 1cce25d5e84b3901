"""The four rules of variants, over random traffic, labels, rulings and reports.

1. Only a person cuts off an established variant: by a rule, or by a label or ruling on it.
2. What is blocked, or would be but for the mode, earns nothing towards being established.
3. Nothing said of one variant makes a copy with a new target likelier to be delivered unasked.
4. Before a ruling, the operator can see which variants it will reach.

Set FOUR_RULES_SEEDS to a number to try that many seeds.
"""

import os
import random
import time
from collections import Counter

import pytest
from variant_contract import Contract
from variant_traffic import HOSTS, HOUR_MS, Traffic

from smsfilter.producer.review.picking import Review

SEEDS = range(int(os.environ.get("FOUR_RULES_SEEDS", "4")))
START_MS = int(1000 * time.time()) - 48 * HOUR_MS


class Trial:
    """Plays an operator's day at a site, and notes where the site departs from the contract."""

    def __init__(self, site, seed, **settings):
        self.site, self.campaigns, self._settings = site, site.client.campaigns, settings
        self.traffic, self._rng = Traffic(seed, START_MS), random.Random(seed)
        self.contract = Contract(self.traffic.flow_of)
        self.records, self.variant_of = {}, {}  # By message id; a variant's id by flow.
        self.faults, self.checked = [], Counter()
        self._blocked_host = None
        site.teach_sample()
        # A group that reads nothing keeps the input whole.
        site.redis.xgroup_create("{sms}:in", "oracle", "$")
        self._read_to = site.redis.xinfo_stream("{sms}:in")["last-generated-id"]

    def play(self, rounds):
        for _ in range(rounds):
            self._change_the_policy()
            self._send(self.traffic.next_round(60))
            self._preview_and_rule()
        return self

    def _expect(self, rule, holds, *details):
        self.checked[rule] += 1
        if not holds:
            self.faults.append((rule, *details))

    def _change_the_policy(self):
        rng, client = self._rng, self.site.client
        client.policy.set("mode", rng.choice(["block", "rules", "shadow"]))
        client.policy.set("imitations", rng.choice(["block", "block", "ask"]))
        for rule in client.rules.list():
            client.rules.remove(rule.id)
        self._blocked_host = rng.choice([*HOSTS, *[None] * len(HOSTS)])
        if self._blocked_host:
            client.rules.add("block", "domain", self._blocked_host)

    def _send(self, entries):
        """Have a new worker take some entries, and check every verdict and standing."""
        self.site.client.send_many(entries)
        self.site.drain(**self._settings)
        contract, delivered_copies = self.contract, set()
        for entry_id, entry in self.site.redis.xrange("{sms}:in", f"({self._read_to}"):
            name, label, self._read_to = entry["id"], entry.get("label"), entry_id
            if "text" in entry:
                self._check_verdict(name, int(entry["sent_at"]), delivered_copies)
            if "reporter" in entry:
                contract.report(name, label)
            elif "scope" in entry:
                contract.rule(self.traffic.flow_of[name], label)
            elif label:
                order = entry.get("ordered_as", entry_id)
                contract.label(name, label, order, is_own="ordered_as" not in entry)
        self._check_standings()
        self._check_questions(delivered_copies)

    def _check_verdict(self, name, sent_at, delivered_copies):
        contract, flow = self.contract, self.traffic.flow_of[name]
        record = self.records[name] = self.site.record(name)
        verdict, reason = outcome(record)
        self.variant_of[flow], seen = record.get("variant"), (name, flow, verdict, reason)
        if contract.is_established(flow) and flow.target != self._blocked_host:
            self._expect("1: established is delivered", verdict != "spam", *seen)
        if contract.is_unanswered_copy(flow):
            self._expect("3: a copy is never ham", verdict != "ham", *seen)
            (delivered_copies.discard if verdict == "spam" else delivered_copies.add)(flow)
        contract.count(name, sent_at, is_blocked=verdict == "spam")

    def _check_standings(self):
        contract = self.contract
        for flow, variant_id in self.variant_of.items():
            [shown] = (v for v in self.campaigns.show(variant_id).variants if v.id == variant_id)
            if contract.is_established(flow):
                self._expect("1: it stays established", shown.standing == "established", flow)
            else:
                self._expect("2: only delivery counts", shown.standing != "established", flow)
            ruling, own = contract.rulings.get(flow), contract.own_labels[flow]
            self._expect("the latest ruling holds", shown.ruling == ruling, flow)
            given = [
                new for name, new in contract.labels[flow].items() if new != own.get(name, "undo")
            ]
            self._expect("only that ruling teaches", given in ([], [ruling]), flow, given)

    def _check_questions(self, delivered_copies):
        """Review asks about each copy that got through, or about one that would settle it too."""
        contract, flow_of = self.contract, self.traffic.flow_of
        questions = Review(self.site.store()).pick(1000, random.Random(0))
        asked = {flow_of.get(one.id) for one in questions if one.why} - {None}
        for flow in filter(contract.is_unanswered_copy, delivered_copies):
            is_asked = any(
                one == flow or contract.reaches(one, flow)
                for one in asked
                if one.wording == flow.wording
            )
            self._expect("3: review asks about a copy", is_asked or self._is_ruled_out(flow), flow)

    def _is_ruled_out(self, flow):
        contract = self.contract
        ruled = [one for one in contract.flows(flow.wording) if contract.rulings.get(one) == "spam"]
        return any(contract.reaches(one, flow) for one in ruled)

    def _preview_and_rule(self):
        """Preview a ruling, make it, and then send a message of each variant of its campaign."""
        contract, ids, rng = self.contract, self.variant_of, self._rng
        ruled = rng.choice(self.traffic.flows)
        label = "undo" if contract.rulings.get(ruled) else rng.choice(["spam", "spam", "ham"])
        before, flows = self.campaigns.show(ids[ruled]), contract.flows(ruled.wording)
        preview = self.campaigns.label(ids[ruled], label, dry_run=True)
        after = self.campaigns.show(ids[ruled])
        self._expect("4: a preview changes nothing", standings(before) == standings(after), ruled)
        listed = sorted(preview.reaches + preview.spares)
        self._expect("4: it lists every variant", listed == sorted(map(ids.get, flows)), ruled)

        self.campaigns.label(ids[ruled], label)
        contract.rule(ruled, label)
        said = {flow for flow in flows if ids[flow] in preview.reaches}
        if label != "undo":
            due = {one for one in flows if label == "spam" and contract.reaches(ruled, one)}
            self._expect("4: its reach is the contract's", said == due | {ruled}, ruled, said ^ due)

        # What is delivered may become established and narrow the ruling, so that comes last.
        was, will_be = standings(before), standings(preview)
        flows.sort(key=lambda flow: will_be[ids[flow]] != "spam")
        messages = [self.traffic.message(one) for one in flows if one.target != self._blocked_host]
        self._send(messages)
        for message in messages:
            flow, (verdict, reason) = (
                self.traffic.flow_of[message.id],
                outcome(self.records[message.id]),
            )
            decided = verdict if reason == "campaign" else None
            seen = label, ruled, flow, decided
            self._expect("4: its standings come true", decided == will_be[ids[flow]], *seen)
            if flow in said and label != "undo":
                self._expect("4: what it reaches is decided", decided == label, *seen)
            elif flow not in said and decided == "spam":
                self._expect("4: what it spares is not blocked", was[ids[flow]] == "spam", *seen)


def outcome(record):
    """Return the verdict and the reason that a message would have had but for the mode."""
    if record.get("reason") == "shadow":
        return "spam", record.get("shadowed")
    return record["verdict"], record.get("reason")


def standings(details):
    """Return, for each of a campaign's variants, what rulings make of it."""
    return {v.id: "spam" if v.standing == "reached" else v.ruling for v in details.variants}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_four_rules_hold(site, seed):
    trial = Trial(site, seed).play(rounds=6)
    assert trial.faults == []
    assert {rule[0] for rule in trial.checked} >= {*"1234"}


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_the_batch_size_changes_no_verdict(site, seed):
    def verdicts(batch_size):
        site.redis.flushall()
        records = Trial(site, seed, batch_size=batch_size).play(rounds=4).records
        fields = "verdict", "reason", "score", "campaign", "variant"
        return {name: [*map(record.get, fields)] for name, record in records.items()}

    assert verdicts(1) == verdicts(7) == verdicts(1000)
