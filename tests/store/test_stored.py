"""What earlier releases left in Redis. The scripts in `tests/stored/` make a dump for each."""

import json
import shutil
import time
from unittest.mock import ANY

import pytest
from servers import Server
from stored import make_dump, make_v3
from stored.files import make_dump as fed
from support import HAM, ROOT, SPAM, Site

from smsfilter.producer import Message
from smsfilter.producer.files.reader import MessageFile

DUMPS = sorted((ROOT / "tests" / "stored").glob("*.rdb"))
# Each dump's lessons: in its model, in its oldest snapshot, and in that once it is fed the rows.
LESSONS = {"v1": (126, 80, 120), "v3": (360, 2, 122)}
only_v3 = pytest.mark.parametrize("dump", [ROOT / "tests" / "stored" / "v3.rdb"], ids=["v3"])


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
def dump(request):
    return request.param


@pytest.fixture
def server(dump, tmp_path, cleanup):
    (tmp_path / "redis").mkdir()
    shutil.copy(dump, tmp_path / "redis" / "dump.rdb")
    return cleanup.enter_context(Server(tmp_path / "redis", "--appendonly", "no"))


def test_the_first_release_has_a_dump():
    assert DUMPS[0].name == "v1.rdb"


def test_a_worker_goes_on_as_that_release_did(dump, server):
    """That is: it finishes the queue, labels old messages, and is fed the same file again."""
    expected = json.loads(dump.with_suffix(".json").read_text(encoding="utf-8"))
    stored = {name for name, r in server.redis.hgetall("{sms}:records").items() if '"score"' in r}
    for name, record in expected["records"].items():
        # Only the verdict: 0.1.0 unlearned labels in part. A report has no score.
        if name not in stored and "score" in record:
            record["score"] = ANY
    assert make_dump.go_on(server) == expected
    assert server.redis.llen("{sms}:records:order") == len(expected["records"])


def test_its_snapshots_and_dead_letters_can_still_be_used(dump, server, tmp_path, cleanup):
    in_model, in_oldest, when_fed = LESSONS[dump.stem]
    site = Site(server.url, server.redis, tmp_path, cleanup)
    assert [letter["id"] for letter in site.entries("dead")] == ["refused"]
    assert site.client.verdict("trusted").reason == "trusted sender"
    assert site.model().lessons == in_model

    oldest = site.json("model", "snapshots")[-1]["name"]
    assert site.json("model", "rollback", oldest, **make_dump.SETTINGS)["lessons"] == in_oldest
    site.client.send_many(make_dump.ROWS)
    site.drain(**make_dump.SETTINGS)
    assert site.model().lessons == when_fed


@pytest.mark.parametrize("dump", [ROOT / "tests" / "stored" / "files" / "v1.rdb"], ids=["files"])
@pytest.mark.parametrize("is_worker_first", [True, False])
def test_a_file_that_the_first_release_was_fed_is_known(server, tmp_path, cleanup, is_worker_first):
    site = Site(server.url, server.redis, tmp_path, cleanup)
    before = {(lesson.text, lesson.label) for lesson in site.model().memory}
    learned, settings = site.metrics().learned, {"retention_s": 4e9}
    if is_worker_first:
        site.drain(**settings)
    new = {"text": "A new row at the top", "label": "ham", "sender": "Sender0"}
    rows = [new, *fed.WAITING, *reversed(fed.ROWS)]
    site.run("produce", fed.write(tmp_path / "in.jsonl", rows))
    sent = {entry["id"]: entry["sender"] for entry in site.entries("in") if entry["text"] == "Ok"}
    assert sent == {name: site.record(name)["sender"] for name in sent}
    site.drain(**settings)
    after = {(lesson.text, lesson.label) for lesson in site.model().memory}
    assert after == before | {(row["text"], 0) for row in (new, *fed.WAITING)}
    assert (site.metrics().learned, site.metrics().dead) == (learned + 2, 0)
    assert fed.TEXTS[fed.FORGOTTEN] not in repr(site.redis.hvals("{sms}:records"))

    rows[-1] = rows[-1] | {"label": "ham" if rows[-1]["label"] == "spam" else "spam"}
    site.run("produce", fed.write(tmp_path / "in.jsonl", rows))  # Its record had expired.
    site.drain(**settings)
    assert (site.metrics().learned, len(site.model().memory)) == (learned + 3, len(fed.ROWS) + 1)

    expired_id = next(iter(MessageFile(str(fed.write(tmp_path / "old.jsonl", fed.ROWS))))).entry.id
    site.run("produce", "old.jsonl")
    site.client.label(expired_id, "forget")
    site.drain(**settings)
    assert fed.TEXTS[0] not in repr([site.redis.hvals("{sms}:records"), [*site.model().memory]])


@pytest.fixture
def upgraded(site):
    """The site, once a worker has opened the dump and finished its queue."""
    site.drain(**make_dump.SETTINGS)
    return site


@pytest.mark.parametrize("dump", DUMPS[:1], ids=["v1"])
def test_only_the_first_releases_lessons_may_lack_their_senders(site):
    stored = {lesson.key for lesson in site.model().memory}
    site.drain(**make_dump.SETTINGS)
    site.client.send("A later lesson that has no sender", label="ham")
    site.drain(**make_dump.SETTINGS)
    model = site.model()
    assert {lesson.key for lesson in model.memory if model.may_lack_sender(lesson)} == stored


@pytest.mark.parametrize("dump", DUMPS[:1], ids=["v1"])
def test_the_first_releases_lessons_have_no_time_so_they_count_when_published(site):
    hour = time.time() // 3600
    site.drain(**make_dump.SETTINGS)
    assert site.redis.zcount("{sms}:counts:hours", hour, "+inf")


def decided(site, messages):
    """Send messages that are given by name, and return their verdicts and reasons by name."""
    ids = site.client.send_many(messages.values())
    site.drain(**make_dump.SETTINGS)
    verdicts = zip(messages, map(site.client.verdict, ids), strict=True)
    return {name: (verdict.verdict, verdict.reason) for name, verdict in verdicts}


def next_of(traffic_by_name, count=50):
    return {name: traffic.message(count) for name, traffic in traffic_by_name.items()}


RULED = {name: traffic for name, (traffic, _) in make_v3.RULED.items()}


@only_v3
def test_its_rulings_decide_the_next_messages(upgraded):
    expected = {name: (label, "campaign") for name, (_, label) in make_v3.RULED.items()}
    assert decided(upgraded, next_of(RULED)) == expected

    floods = {name: RULED[name].copy("its-next-host.top") for name in ("flood", "expired-flood")}
    assert decided(upgraded, next_of(floods)) == dict.fromkeys(floods, ("spam", "campaign"))
    copies = {name: RULED[name].copy("its-next-host.top") for name in ("bank", "expired-bank")}
    assert decided(upgraded, next_of(copies)) == dict.fromkeys(copies, ("spam", ANY))


@only_v3
def test_its_long_running_templates_are_not_blocked_on_their_scores(upgraded):
    promotions = {name: t for name, t in make_v3.LONG_RUNNING.items() if name.endswith("promotion")}
    held = ("unsure", "established")
    assert decided(upgraded, next_of(make_v3.LONG_RUNNING)) == {
        name: held if name in promotions else ("ham", None) for name in make_v3.LONG_RUNNING
    }
    strangers = {name: t._replace(sender="Other", customer="new") for name, t in promotions.items()}
    assert decided(upgraded, next_of(strangers)) == dict.fromkeys(strangers, ("spam", None))

    for key, value in [("max_blocked_ham", 1), ("unsure_threshold", 0), ("spam_threshold", 0)]:
        upgraded.client.policy.set(key, value)  # Now any score would block.
    later = next_of(make_v3.LONG_RUNNING, 51)
    assert decided(upgraded, later) == dict.fromkeys(later, held)


@only_v3
@pytest.mark.parametrize("name", ["shared", "expired-shared"])
def test_a_new_ruling_on_a_copy_spares_its_long_running_templates(upgraded, name):
    owners = {key: t for key, t in make_v3.LONG_RUNNING.items() if key.startswith(name)}
    copy = owners[f"{name}-1"].copy("phishing-copy.top")
    upgraded.client.send_many([copy.message(40, id="copy")])
    upgraded.drain(**make_dump.SETTINGS)
    upgraded.client.label("copy", "spam", scope="campaign")
    upgraded.drain(**make_dump.SETTINGS)
    found = decided(upgraded, next_of(owners | {"copy": copy}))
    assert found.pop("copy") == ("spam", "campaign")
    assert "spam" not in {verdict for verdict, _ in found.values()}


@only_v3
@pytest.mark.parametrize("is_through_the_stream", [False, True])
def test_undoing_its_ruling_restores_the_earlier_label(upgraded, is_through_the_stream):
    client, before = upgraded.client, upgraded.metrics()
    if is_through_the_stream:
        client.label(make_v3.RELABELLED_ID, "undo", scope="campaign")
    else:
        client.campaigns.label(client.verdict(make_v3.RELABELLED_ID).campaign, "undo")
    assert decided(upgraded, next_of(RULED))["relabelled"][1] != "campaign"
    after = client.metrics()
    assert after.spam_lessons == before.spam_lessons + 1
    assert after.ham_lessons == before.ham_lessons - 1


@only_v3
@pytest.mark.parametrize("name", ["streamed", "expired-flood"])
def test_undoing_its_ruling_ends_that_ruling_alone(upgraded, name):
    client, before = upgraded.client, upgraded.metrics()
    [campaign] = [one for one in client.campaigns.list() if RULED[name].host in one.hosts]
    client.campaigns.label(campaign.id, "undo")
    found = decided(upgraded, next_of(RULED))
    assert [key for key, (_, reason) in found.items() if reason != "campaign"] == [name]
    if name == "streamed":  # The other's lesson has no record left to withdraw it by.
        assert client.metrics().spam_lessons == before.spam_lessons - 1


@only_v3
def test_its_rules_policy_and_reports_still_count(upgraded):
    client, by_rule = upgraded.client, ("spam", "rule")
    assert [rule.hits for rule in client.rules.list() if rule.kind == "domain"] == [1]
    assert client.policy.show("lenient").terms.spam_threshold == 0.99
    assert upgraded.redis.hget("{sms}:counts", "spam|rule|north") == "1"
    cases = {
        "domain": (Message("See www.blocked-host.com/b"), by_rule),
        "phrase": (Message("Miracle slimming tea?", customer="north"), by_rule),
        "number, by the region": (Message("Ring me on 07700 900999"), by_rule),
        "sender": (Message(HAM, sender="+447012345678"), by_rule),
        "recipient": (Message(SPAM, recipient="+447700900001"), ("ham", "rule")),
        "mode": (Message(SPAM, customer="cautious"), ("unsure", "shadow")),
    }
    found = decided(upgraded, {name: message for name, (message, _) in cases.items()})
    assert found == {name: expected for name, (_, expected) in cases.items()}

    before = client.metrics().spam_lessons
    client.send(make_v3.REPORTED, label="spam", reporter="+447700900109")  # The third reporter.
    upgraded.drain(**make_dump.SETTINGS)
    assert client.metrics().spam_lessons == before + 1
