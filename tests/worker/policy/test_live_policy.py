"""The policy and the rules, changed while workers run."""

import json
import signal
import time
from pathlib import Path

import pytest
from servers import wait_for
from support import HAM, SAMPLE, SPAM, labelled

from smsfilter.producer import BadPolicyError, Message
from smsfilter.worker import admin


def decided(site, text, **fields):
    verdict = site.client.classify(text, **fields)
    return verdict.verdict, verdict.reason


def drained(site, text, settings=None, **fields):
    message_id = site.client.send(text, **fields)
    site.drain(**settings or {})
    return site.client.verdict(message_id).verdict, site.client.verdict(message_id).reason


def test_a_change_decides_every_message_after_it_on_every_worker(taught):
    for worker in [taught.worker("--batch-size", "2") for _ in range(2)]:
        worker.until_ready()
    client, expected = taught.client, {}
    for _ in range(10):
        rule = client.rules.add("block", "phrase", "the station")
        ids = client.send_many([HAM] * 8)
        expected |= {client.wait(name).id: "spam" for name in ids}
        client.rules.remove(rule.id)
        ids = client.send_many([HAM] * 8)
        expected |= {client.wait(name).id: "ham" for name in ids}
    assert {name: client.verdict(name).verdict for name in expected} == expected


def test_rules_apply_during_warm_up_count_their_hits_and_expire(site):
    site.worker().until_ready()
    rules = site.client.rules
    block = rules.add("block", "sender", "+447700900123", note="ticket 7")
    rules.add("allow", "sender", "MyBank")
    assert decided(site, HAM, sender="00447700900123", id="a") == ("spam", "rule")
    assert decided(site, HAM, sender="447700900123", label="spam") == ("spam", "rule")
    assert decided(site, SPAM, sender="MYBANK") == ("ham", "trusted sender")
    assert decided(site, SPAM) == ("unsure", "warm-up")
    site.client.send(HAM, sender="00447700900123", id="a")  # A duplicate is no hit.
    site.settle()
    assert [(rule.hits, rule.note) for rule in rules.list()] == [(2, "ticket 7"), (1, None)]
    assert site.client.verdict("a").rule == block.id

    rules.add("block", "sender", "447700900123", expires_in=0.2)
    time.sleep(0.25)
    assert decided(site, HAM, sender="+447700900123") == ("unsure", "warm-up")
    assert [rule.value for rule in rules.list()] == ["mybank"]
    wait_for(lambda: "expired" in site.client.policy.history()[-1].change)
    assert site.redis.hlen("{sms}:rules") == site.redis.hlen("{sms}:rules:hits") == 1


def test_shadow_mode_blocks_nothing_and_the_figures_count_what_it_would_have(taught):
    client, before = taught.client, taught.metrics()
    client.policy.set("mode", "shadow")
    client.policy.set("mode", "block", customer="acme")
    client.rules.add("block", "phrase", "the station")
    client.send_many(
        [
            Message(SPAM, "a", label="spam"),
            Message(HAM, "b"),
            Message(SPAM, "c", customer="acme"),
            Message("Running late, see you soon", "d"),
        ]
    )
    taught.drain()
    client.label("b", "ham")
    taught.drain()
    assert [(v["verdict"], v.get("reason")) for v in taught.entries("verdicts")[-4:]] == [
        *[("unsure", "shadow")] * 2,
        ("spam", None),
        ("ham", None),
    ]
    after = taught.metrics()
    assert (after.tp - before.tp, after.fp - before.fp, after.shadow) == (1, 1, 1)


def test_a_customer_has_its_own_thresholds_on_the_shared_model(taught):
    taught.client.policy.set("spam_threshold", 1, customer="careful")
    assert drained(taught, SPAM, customer="careful", label="spam") == ("unsure", None)
    assert drained(taught, SPAM, customer="other") == ("spam", None)
    taught.client.policy.unset("spam_threshold", customer="careful")
    assert drained(taught, SPAM, customer="careful") == ("spam", None)


def test_changed_settings_take_effect_and_unchanged_ones_undo_no_live_change(taught):
    policy, file = taught.client.policy, {"spam_threshold": 0.95, "trusted_senders": "MyBank"}
    assert drained(taught, SPAM, file, sender="mybank") == ("ham", "trusted sender")
    policy.set("spam_threshold", 0.8)
    taught.drain(**file)
    assert policy.show().terms.spam_threshold == taught.metrics().base_spam_threshold == 0.8
    assert drained(taught, SPAM, {"spam_threshold": 0.97}, sender="mybank") == ("spam", None)
    assert policy.show().terms.spam_threshold == 0.97
    authors = [entry.by.startswith("the settings of worker") for entry in policy.history()]
    assert authors == [True, True, False, True, True]


def test_the_policy_outlasts_the_model(taught):
    taught.client.rules.add("block", "phrase", "the station")
    taught.client.policy.set("mode", "shadow")
    _, before = admin.reset(taught.store())
    assert drained(taught, HAM) == ("unsure", "shadow")
    admin.rollback(taught.store(), before.name)
    assert drained(taught, HAM) == ("unsure", "shadow")


def test_a_bad_change_changes_nothing(taught):
    policy, rules = taught.client.policy, taught.client.rules
    policy.set("spam_threshold", 0.6, customer="acme")
    good = {"action": "block", "kind": "domain", "value": "evil.example"}
    writes = taught.redis.info("persistence")["rdb_changes_since_last_save"]
    for change, cause in [
        (lambda: policy.set("unsure_threshold", 0.7), "for customer acme"),
        (lambda: policy.set("spam_threshold", 0.4), "would be above"),
        (lambda: policy.set("threshold", 0.9), "no such policy key"),
        (lambda: policy.set("mode", "shadow", customer=""), "customer is empty"),
        (lambda: rules.add_many([good, good | {"value": "com"}]), "rule 2: com is a public"),
        (lambda: rules.remove("nothing"), "no rule"),
    ]:
        with pytest.raises(BadPolicyError, match=cause):
            change()
    assert taught.redis.info("persistence")["rdb_changes_since_last_save"] == writes


def test_a_worker_that_has_missed_many_changes_reads_all_the_rules_again(taught):
    worker = taught.worker().until_ready()
    gone = taught.client.rules.add("block", "phrase", "the station")
    assert decided(taught, HAM) == ("spam", "rule")
    worker.process.send_signal(signal.SIGSTOP)
    taught.client.rules.remove(gone.id)
    for number in range(210):
        taught.client.rules.add("block", "sender", f"name{number}")
    worker.process.send_signal(signal.SIGCONT)
    assert [decided(taught, HAM, sender=name)[0] for name in ("name0", "x")] == ["spam", "ham"]


@pytest.mark.slow
def test_the_commands(taught):
    run = taught.run
    run("policy", "set", "region", "gb")
    assert (
        "is 0.1% for customer acme"
        in run("policy", "set", "max-blocked-ham", "0.1%", "--customer", "acme").stdout
    )
    assert "from 0 to 1" in run("policy", "set", "spam_threshold", "-1", status=1).stderr
    assert taught.json("policy", "show")["customers"] == {"acme": {"max_blocked_ham": 0.001}}
    assert "acme" in run("policy", "show").stdout
    rule = taught.json(
        "rules", "add", "allow", "sender", "07700 900123", "--for", "24h", "--note", "ok"
    )
    assert "+447700900123 until" in run("rules", "list").stdout

    checked = taught.json("check", SPAM, "--sender", "447700900123")
    assert (checked["verdict"], checked["line"], checked["rule"]) == ("ham", 2, rule["id"])
    assert "blocked because the score reaches" in run("check", SPAM, "--customer", "acme").stdout

    Path("rules.json").write_text(run("rules", "list", "--json").stdout)
    run("rules", "remove", rule["id"])
    assert taught.json("rules", "import", "rules.json")["imported"] == 1
    assert taught.client.rules.list()[0].expires_at == rule["expires_at"]
    refused = run("rules", "import", "-", "--kind", "domain", stdin="a.example\nco.uk\n", status=3)
    assert "line 2: co.uk is a public suffix" in refused.stderr
    history = run("policy", "history").stdout.splitlines()
    assert len(history) == 8
    assert history[0].endswith("set region to GB (was none)")


def test_check_goes_by_the_live_policy_unless_it_is_given_another(taught):
    taught.client.policy.set("spam_threshold", 1)
    assert taught.json("check", SPAM, spam_threshold=0.9)["verdict"] == "unsure"
    assert taught.json("check", SPAM, "--spam-threshold", "0.9")["verdict"] == "spam"


def test_over_http(taught):
    worker = taught.worker().until_ready()
    http = taught.serve(deadline_s=20, send_token="a-sender", teach_token="a-teacher")
    http.headers["Authorization"] = "Bearer a-sender"
    for path in ("policy", "policy/history", "rules", "counts"):
        assert http.get(f"/v1/{path}").status_code == 403
    assert http.put("/v1/policy/mode", json={"value": "shadow"}).status_code == 403
    http.headers["Authorization"] = "Bearer a-teacher"

    http.put("/v1/policy/mode?by=Ops", json={"value": "shadow", "customer": "acme"})
    rule = {"action": "block", "kind": "sender", "value": "+447700900123", "expires_in": "1h"}
    rule_id = http.post("/v1/rules", json=rule).json()["id"]
    parties = {"sender": "447700900123", "recipient": "+15551230000", "customer": "acme"}
    message = {"id": "a", "text": HAM, "sent_at": int(1000 * time.time())} | parties
    assert http.post("/v1/messages", json=message).json()["reason"] == "shadow"
    assert http.get("/v1/messages/a").json().items() >= (message | {"rule": rule_id}).items()
    explained = http.post("/v1/explain", json={"text": HAM} | parties).json()
    assert (explained["line"], explained["reason"]) == (1, "shadow")
    assert http.get("/v1/rules").json()[0]["hits"] == 1
    assert http.get("/v1/counts?customer=acme").json()[0]["reason"] == "shadow"
    assert 'customer="acme",reason="shadow",verdict="unsure"} 1.0' in http.get("/metrics").text
    assert http.get("/v1/policy/history").json()[0]["by"] == "Ops (HTTP from 127.0.0.1)"

    for bad in (rule | {"value": "*"}, rule | {"costumer": "acme"}):
        assert http.post("/v1/rules", json=bad).status_code == 422
    assert http.put("/v1/policy/mode", json={"value": "off"}).status_code == 422
    assert [http.delete(f"/v1/rules/{rule_id}").status_code for _ in range(2)] == [200, 404]
    assert http.delete("/v1/policy/mode?customer=acme").json()["mode"] == "block"
    assert http.get("/v1/policy").json()["customers"] == {}
    assert http.get("/openapi.json").status_code == 200

    report = {"text": SPAM, "label": "spam", "reporter": "+15551239999"}
    assert http.post("/v1/labels", json=report).status_code == 202
    assert "no verdict" in http.post("/v1/messages", json=report).json()["reason"]
    taught.settle()
    assert http.get("/v1/review").json()[0]["why"] == "Reported as spam by 1."
    assert worker.stop() == 0
    assert "555123" not in worker.log.read_text() + (taught.folder / "serve.log").read_text()


def test_counts_go_by_the_hour_of_sending_and_name_only_so_many_customers(site):
    now, day = int(1000 * time.time()), 24 * 3_600_000
    site.client.send_many(labelled(SAMPLE))
    for sent_at in (now - 2 * day, now - 91 * day, now + day, "yesterday"):
        site.add(text=SPAM, customer="acme", sent_at=sent_at)
    site.client.send_many(Message(HAM, customer=f"c{number}") for number in range(5500))
    site.redis.zadd("{sms}:counts:hours", {"2001-01-01T00": 1})
    site.redis.hset("{sms}:counts:2001-01-01T00", "ham||", 1)
    site.drain()

    acme = site.client.counts(90 * 24, "acme")
    assert [count.messages for count in acme] == [1, 2]
    assert site.redis.hgetall(f"{{sms}}:counts:{acme[0].hour}") == {"spam||acme": "1"}
    totals = site.redis.hgetall("{sms}:counts")
    assert (totals["spam||acme"], sum(map(int, totals.values()))) == ("4", site.metrics().scored)
    assert len(totals) == 301
    assert site.redis.hlen(f"{{sms}}:counts:{acme[1].hour}") == 5001
    assert not site.redis.exists("{sms}:counts:2001-01-01T00")
    assert "(other)" in site.run("metrics").stdout
    shown = site.json("metrics", "--hours", 72, "--customer", "acme")["counts"]
    assert [(count["verdict"], count["messages"]) for count in shown] == [("spam", 3)]


def test_no_value_of_a_new_field_makes_a_dead_letter(site):
    for bad in (b"\xff", "x" * 600, "-1", "1e999", "nan"):
        site.add(text=HAM, recipient=bad, customer=bad, sent_at=bad, reporter=bad)
    Path("in.csv").write_text("text,To,customer,sent_at\nhi there,0770,acme,2020-01-01T00:00:01Z\n")
    site.run("produce", "in.csv")
    site.drain()
    assert (site.metrics().scored, site.metrics().dead) == (6, 0)
    record = json.dumps(site.record(site.verdict_ids()[-1]))
    assert '"recipient": "0770", "customer": "acme", "sent_at": 1577836801000' in record


def test_a_change_for_everyone_says_that_some_customers_keep_their_own_value(site):
    site.client.policy.set("mode", "block", customer="acme")
    assert "leaves out customer acme" in site.run("policy", "set", "mode", "shadow").stderr
    assert "of their own" not in site.run("policy", "set", "region", "GB").stderr
