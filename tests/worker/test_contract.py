"""The streams and the hash, as any Redis client sees them."""

import subprocess
import sys

import pytest
from servers import wait_for
from support import HAM, SAMPLE, SPAM, as_bytes, labelled

from smsfilter.producer import BadEntryError, Client, Message, NoVerdictError


def test_a_bare_text_gets_a_verdict_under_its_entrys_id(taught):
    entry_id = taught.add(text=SPAM, other="ignored")
    taught.drain()
    verdict = taught.entries("verdicts")[-1]
    assert verdict.keys() == {"id", "verdict", "score", "model"}
    assert (verdict["id"], verdict["verdict"], verdict["model"]) == (
        entry_id,
        "spam",
        str(len(SAMPLE)),
    )
    assert taught.record(entry_id)["score"] == float(verdict["score"])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"sender": "x"}, "no text"),
        ({"text": ""}, "no text"),
        ({"label": "spam"}, "no text"),
        ({"text": "x", "label": "maybe"}, "unknown label"),
        ({"text": "x", "label": "forget"}, "unknown label"),
        ({"text": b"\xff\xfe"}, "text is not valid UTF-8"),
        ({"text": "x", "id": b"\xff"}, "id is not valid UTF-8"),
        ({"text": "é" * 8193}, "text is too long"),
        ({f"field{n}": "x" for n in range(6000)}, "no text"),
    ],
)
def test_a_bad_entry_is_a_dead_letter_and_its_neighbours_go_on(site, fields, reason):
    site.add(id="before", text="x" * 16384)
    site.add(**fields)
    site.add(id="after", text=" ", label="ham")
    site.drain()
    [(_, letter)] = site.store().redis.xrange("{sms}:dead")
    assert letter[b"reason"].decode().startswith(reason)
    name, value = next(iter(fields.items()))
    assert letter[name.encode()] == (value if isinstance(value, bytes) else value.encode())
    assert sorted(site.verdict_ids()) == ["after", "before"]
    assert (site.metrics().dead, site.metrics().backlog) == (1, 0)


@pytest.mark.parametrize("batch_size", [1, 512])
def test_an_id_belongs_to_its_first_text(site, batch_size):
    for text, label in ((HAM, ""), (HAM, ""), (SPAM, "spam")):
        site.add(id="a", text=text, label=label)
    site.drain(batch_size=batch_size)
    assert site.verdict_ids() == ["a"]
    assert [letter["text"] for letter in site.entries("dead")] == [SPAM]
    assert (site.metrics().duplicates, site.metrics().learned) == (1, 0)


def test_warm_up_verdicts_are_unsure_and_not_graded(site):
    site.client.send_many(labelled([(SPAM, True)] * 20 + [(HAM, False)] * 19))
    site.add(text=SPAM)
    site.drain()
    assert {(v["verdict"], v["reason"]) for v in site.entries("verdicts")} == {
        ("unsure", "warm-up")
    }
    stored = site.redis.hgetall("{sms}:metrics")
    assert (stored["ready"], stored["window"]) == ("0", "0")
    assert not {"precision", "recall", "f1", "auc"} & stored.keys()

    site.client.send_many(labelled([(HAM, False), (SPAM, True)], "later"))
    site.drain()
    assert [verdict["verdict"] for verdict in site.entries("verdicts")[-2:]] == ["unsure", "spam"]
    assert (site.metrics().ready, site.metrics().window) == (1, 1)


def test_scoring_alone_never_changes_the_model(taught):
    before = as_bytes(taught.model())
    taught.client.send_many([SPAM, HAM] * 50)
    taught.drain()
    assert as_bytes(taught.model()) == before


def test_a_message_is_scored_with_the_lessons_before_it(site):
    site.client.send_many([*labelled(SAMPLE), Message(SPAM, "last")])
    site.drain()
    assert site.client.verdict("last").model == len(SAMPLE)


def test_thresholds_and_window_change_without_relearning_or_regrading(site):
    site.client.send_many(labelled(SAMPLE))
    site.drain()
    before = site.metrics()
    site.redis.delete("{sms}:snapshots")  # The next worker has to replay every lesson.
    site.add(id="new", text=HAM)
    site.drain(spam_threshold=0, unsure_threshold=0, max_blocked_ham=1)
    assert site.client.verdict("new").verdict == "spam"
    assert (site.metrics().tp, site.metrics().fp) == (before.tp, before.fp)
    site.drain(window=50)
    assert (site.metrics().window, site.metrics().learned) == (50, len(SAMPLE))


def test_a_trusted_sender_is_always_ham_and_the_verdict_says_why(taught):
    taught.add(id="a", text=SPAM, sender="MyBank")
    taught.add(id="b", text=SPAM, sender="MyBank", label="spam")
    taught.add(id="c", text=SPAM, sender="Other")
    taught.drain(trusted_senders="mybank, +4477")
    found = {v["id"]: (v["verdict"], v.get("reason")) for v in taught.entries("verdicts")[-3:]}
    assert found == {
        "a": ("ham", "trusted sender"),
        "b": ("ham", "trusted sender"),
        "c": ("spam", None),
    }


def test_namespaces_share_nothing(taught):
    with Client(taught.url, namespace="other") as other:
        other.send(SPAM, id="sample0")
        taught.drain(namespace="other")
        assert other.verdict("sample0").model == 0
    assert taught.metrics().scored == len(SAMPLE)


def test_the_client_sends_waits_and_reads_metrics(taught):
    with pytest.raises(NoVerdictError):
        taught.client.wait(taught.client.send(HAM, id="a"), timeout=0.05)
    taught.worker().until_ready()
    assert taught.client.wait("a").verdict == "ham"
    assert taught.client.classify(SPAM).verdict == "spam"
    with pytest.raises(BadEntryError, match="another text"):
        taught.client.classify(SPAM, id="a")
    assert taught.metrics().workers == 1


@pytest.mark.parametrize(
    "bad", [{"text": SPAM, "label": "maybe"}, {"text": float("nan")}, b"\xff", ""]
)
def test_the_client_sends_nothing_of_a_batch_with_a_bad_message(site, bad):
    with pytest.raises(BadEntryError):
        site.client.send_many([HAM, bad])
    assert site.metrics().backlog == 0


@pytest.mark.slow
def test_an_idle_worker_keeps_the_metrics_fresh_and_its_log_clean(taught):
    worker = taught.worker().until_ready()
    taught.add(text="secret words", sender="secret sender", label="secret label")
    taught.add(text="secret words", sender="secret sender", label="ham")
    since = taught.metrics().updated_at
    wait_for(lambda: taught.metrics().updated_at > since + 6000)  # Past redis-py's socket timeout.
    assert worker.stop() == 0
    assert not worker.events("interrupted")
    assert "secret" not in worker.log.read_text()
    assert len(worker.events()) == len(worker.log.read_text().splitlines())
    assert taught.entries("metrics:history")[-1]["learned"] == str(len(SAMPLE) + 1)


def test_importing_the_producer_loads_neither_river_nor_numba():
    code = "import sys, smsfilter.producer; print(sorted({'river', 'numba'} & {*sys.modules}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_evaluate_does_not_wait_for_river_to_load():
    code = "import sys, smsfilter.cli.commands.evaluate; print('river' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
