"""`evaluate` and a worker agree on any file."""

import json
import random
from pathlib import Path

import pytest
from support import HAM, SAMPLE, json_lines, run, word

from smsfilter.config.settings import Settings
from smsfilter.store.messages.entries import Entry
from smsfilter.study.evaluate import Evaluator

LONG = "x " * 600  # More than the model keeps of a lesson.


def rows_with_repeats(rng):
    for number, (text, is_spam) in enumerate(SAMPLE * 5):
        yield {"id": f"m{number}", "text": text, "label": word(is_spam)}
        earlier = rng.randint(0, number)
        text = SAMPLE[earlier % len(SAMPLE)][0]
        repeat = {"id": f"m{earlier}", "label": word(rng.random() < 0.5)}
        if rng.random() < 0.2:
            yield repeat | rng.choice(
                [{"text": text}, {"text": f"{text} and more"}, {}, {"label": "undo"}]
            )
    yield {"id": "long", "text": f"{LONG}one", "label": "ham"}
    yield {"id": "long", "text": f"{LONG}two", "label": "spam"}
    yield {"id": "last", "text": LONG, "label": "ham"}


def test_repeated_ids_and_late_labels_mean_what_they_do_to_a_worker(site):
    rows = rows_with_repeats(random.Random(0))
    Path("in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    # The replay memory is small, since a worker knows an id for longer than its model does.
    done = run("evaluate", "in.jsonl", "--scores", "-", "--replay-memory", 100)
    site.run("produce", "in.jsonl")
    site.drain(replay_memory=100)
    assert [(row["id"], row["score"], row["model"]) for row in json_lines(done.stdout)] == [
        (v["id"], float(v["score"]), int(v["model"])) for v in site.entries("verdicts")
    ]
    assert site.metrics().dead > 50
    assert f"refuse, as for a reused id: {site.metrics().dead}." in done.stderr


@pytest.mark.parametrize("repeats_the_text", [True, False])
def test_a_message_whose_label_comes_later_is_graded_by_the_verdict_that_it_got(
    site, repeats_the_text
):
    messages = [{"id": f"m{n}", "text": text} for n, (text, _) in enumerate(SAMPLE)]
    labels = [
        (message if repeats_the_text else {"id": message["id"]}) | {"label": word(is_spam)}
        for message, (_, is_spam) in zip(messages, SAMPLE, strict=True)
    ]
    rows = [*messages[:99], *labels[:99], *messages[99:], *labels[99:-1]]
    Path("in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    done = run("evaluate", "in.jsonl", "--scores", "-")
    site.run("produce", "in.jsonl")
    site.drain()
    assert [row["score"] for row in json_lines(done.stdout)] == [
        float(verdict["score"]) for verdict in site.entries("verdicts")[:-1]
    ]
    assert "not in the figures: 1." in done.stderr


@pytest.mark.parametrize(("retention", "verdicts"), [(2000, 1), (500, 2)])
def test_an_id_is_new_again_once_its_record_has_expired(retention, verdicts):
    names = ["a", *map(str, range(999)), "a"]
    evaluator = Evaluator(Settings(retention_messages=retention))
    found = evaluator.test_then_train(Entry(HAM, name, label="ham") for name in names)
    assert [verdict.id for verdict, _ in found].count("a") == verdicts
