"""The main job, on SMSSpamCollection in file order or, without the corpora, on the sample."""

import json
import signal

import pytest
from servers import wait_for
from sklearn import metrics as sk
from support import json_lines, run


@pytest.fixture(scope="module")
def evaluated(traffic, tmp_path_factory):
    scores = tmp_path_factory.mktemp("evaluate") / "scores.jsonl"
    done = run("evaluate", traffic[0], "--scores", scores, "--json")
    return json.loads(done.stdout), json_lines(scores.read_text())


def published(site):
    return [
        (v["id"], v["verdict"], float(v["score"]), int(v["model"]))
        for v in site.entries("verdicts")
    ]


def expected(rows):
    return [(row["id"], row["verdict"], row["score"], row["model"]) for row in rows]


def test_evaluate_reaches_the_targets(traffic, evaluated):
    summary, rows = evaluated
    is_spam, scores = [row["label"] == "spam" for row in rows], [row["score"] for row in rows]
    assert (summary["messages"], summary["spam"]) == (
        len(traffic[1]),
        sum(spam for _, spam in traffic[1]),
    )
    assert summary["at_score_0.5"]["f1"] == pytest.approx(
        sk.f1_score(is_spam, [s >= 0.5 for s in scores])
    )
    assert summary["at_score_0.5"]["f1"] >= 0.963
    assert summary["auc"] == pytest.approx(sk.roc_auc_score(is_spam, scores))
    assert summary["auc"] >= 0.992


@pytest.mark.parametrize("batch_size", [7, 512])
def test_a_worker_publishes_what_evaluate_gives(site, traffic, evaluated, batch_size):
    site.run("produce", traffic[0])
    site.run("worker", "--drain", "--batch-size", batch_size)
    assert published(site) == expected(evaluated[1])

    last, total = evaluated[1][-1000:], len(traffic[1])
    is_spam = [row["label"] == "spam" for row in last]
    blocked = [row["verdict"] == "spam" for row in last]
    tn, fp, fn, tp = sk.confusion_matrix(is_spam, blocked).ravel()
    wanted = {
        "precision": sk.precision_score(is_spam, blocked),
        "recall": sk.recall_score(is_spam, blocked),
        "f1": sk.f1_score(is_spam, blocked),
        "accuracy": sk.accuracy_score(is_spam, blocked),
        "auc": sk.roc_auc_score(is_spam, [row["score"] for row in last]),
        "false_positive_rate": fp / (fp + tn),
        "unsure": sum(row["verdict"] == "unsure" for row in last),
    } | {"tp": tp, "fp": fp, "tn": tn, "fn": fn, "window": 1000, "scored": total, "learned": total}
    stored = site.redis.hgetall("{sms}:metrics")
    assert {name: float(stored[name]) for name in wanted} == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize(
    "how", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGKILL]
)
def test_a_restart_changes_no_score(site, traffic, evaluated, how):
    site.run("produce", traffic[0])
    worker = site.worker("--batch-size", "7")
    wait_for(lambda: site.redis.xlen("{sms}:verdicts") > 500)
    worker.process.send_signal(how)
    assert worker.process.wait() == (-how if how == signal.SIGKILL else 0)
    assert site.redis.xlen("{sms}:verdicts") < len(traffic[1])

    site.run("worker", "--drain")
    assert published(site) == expected(evaluated[1])
