"""The size of a batch changes the number of calls, and nothing else."""

import json
import random
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import HAM, SAMPLE, SPAM, foreign, word

from smsfilter.producer import Message
from smsfilter.worker.current import current_state
from smsfilter.worker.model.model import Model

WARM_UP = [{"id": f"w{n}", "text": t, "label": word(s)} for n, (t, s) in enumerate(SAMPLE[:70])]
LATE_LABELS = ["spam", "ham", "undo", "forget"]
BY_THE_CLOCK = ("updated_at", "throughput", "customers_needing_attention")
FOREIGN = foreign(200)


def any_entry(choose, ids):
    """A message, a copy, a reused id, a late or early label or a bad entry, as `choose` has it."""
    number = choose(range(ids))
    message = {"id": f"m{number}", "text": SAMPLE[70 + number % 200][0]}
    audit = {"audit": choose(["", "", "1"])}
    late_label = {"id": message["id"], "label": choose(LATE_LABELS[:3] * 3 + ["forget"])} | audit
    return choose(
        [
            *[message] * 3,
            *[message | {"label": choose(["spam", "ham"])} | audit] * 2,
            *[late_label] * 4,
            message | {"sender": "MyBank"},
            message | {"text": "another text"},
            {"id": message["id"]},
            {"id": f"f{number}", "text": FOREIGN[number % 200], "customer": "acme"},
            {"id": f"f{number}", "label": "spam"},
            {"id": f"copy{choose(range(ids))}", "text": f"{message['text']} 1", "sender": "80082"},
            late_label | {"scope": choose(["", "", "campaign"])},
            choose([message, {"id": message["id"]}])
            | {"label": "spam", "reporter": choose("1234")},
        ]
    )


def outcome(site, entries, batch_size):
    """Everything that a worker leaves behind, but for times and positions in the log."""
    site.redis.flushall()
    with site.redis.pipeline() as pipeline:
        for number, entry in enumerate([*WARM_UP, *entries], 1):
            pipeline.xadd("{sms}:in", entry, f"{number}-0")
        pipeline.execute()
    site.drain(batch_size=batch_size, trusted_senders="MyBank", window=100)

    # A ruling can queue entries of its own, whose ids are times.
    stored = site.redis.hgetall("{sms}:records").items()
    records = {name: json.loads(re.sub(r"\d{13}-\d+", "", r)) for name, r in stored}
    state = current_state(site.store(window=100))
    return {
        "records": {name: r | {"taught_at": "taught_at" in r} for name, r in records.items()},
        "verdicts": site.entries("verdicts"),
        "dead": re.sub(r"\d{13}-\d+", "", repr(site.entries("dead"))),
        "to review": site.redis.lrange("{sms}:records:unsure", 0, -1),
        "metrics": site.redis.hgetall("{sms}:metrics") | dict.fromkeys(BY_THE_CLOCK),
        "questions": site.redis.lrange("{sms}:records:questions", 0, -1),
        "observations": site.redis.lrange("{sms}:policy:observations", 0, -1),
        "counts": (site.redis.hgetall("{sms}:counts"), site.redis.hgetall("{sms}:rules:hits")),
        "doubts": (state.reference, state.ham_scores, state.reports),
        "model": Model.from_state(state.model).checksum(),
        "graded": (state.window, state.audits, state.errors),
    }


@st.composite
def few_entries(draw):
    def choose(choices):
        return draw(st.sampled_from(choices))

    return [any_entry(choose, ids=2) for _ in range(draw(st.integers(2, 10)))]


LABEL_UNDO_LABEL = [{"id": "a", "label": label} for label in ("spam", "undo", "spam")]


@settings(max_examples=10)
@given(few_entries())
@example([{"id": "a", "text": SPAM}, *LABEL_UNDO_LABEL])
@example([{"id": "a", "text": SPAM, "label": "spam"}, *LABEL_UNDO_LABEL[1:]])
def test_a_few_entries_about_the_same_messages(site, entries):
    assert outcome(site, entries, 1024) == outcome(site, entries, 1)


@pytest.mark.parametrize(
    ("seed", "ids"),
    [(0, 300), *(pytest.param(n, 10 ** (n % 4 + 1), marks=pytest.mark.slow) for n in range(1, 9))],
)
def test_a_long_mix_of_entries(site, seed, ids):
    rng = random.Random(seed)
    entries = [any_entry(rng.choice, ids) for _ in range(1200)]
    expected = outcome(site, entries, 1)
    assert "reason" in expected["dead"]
    for batch_size in (rng.randint(2, 40), rng.randint(257, 700), 10_000):
        assert outcome(site, entries, batch_size) == expected


def test_label_undo_label_grades_the_message_once(taught):
    before = taught.metrics()
    taught.client.send_many([Message(SPAM, "a", label="spam"), *LABEL_UNDO_LABEL[1:]])
    taught.drain()
    assert (taught.metrics().tp, taught.metrics().window) == (before.tp + 1, before.window + 1)


def test_a_message_is_scored_with_the_lessons_before_it_and_no_others(site):
    site.client.send_many(
        Message(HAM, label="ham" if number % 2 else None) for number in range(600)
    )
    site.drain()
    assert [int(v["model"]) for v in site.entries("verdicts")] == [n // 2 for n in range(600)]


def test_an_unlabelled_text_stays_out_of_the_log_even_beside_lessons(site):
    site.client.send_many(
        [
            Message("a private text", "a"),
            Message("a forgotten text", "b"),
            Message(SPAM, label="spam"),
            Message(id="b", label="forget"),
        ]
    )
    site.drain()
    log = b"".join(entry[b"content"] for _, entry in site.store().redis.xrange("{sms}:log"))
    assert [text.encode() in log for text in (SPAM, "private", "forgotten")] == [True, False, False]


def message(number, **fields):
    return Message(f"{HAM} {number}", f"m{number}", **fields)


def label(number, value="ham"):
    return Message(id=f"m{number}", label=value)


@pytest.mark.parametrize(
    "pair",
    [
        lambda n: [message(n), label(n)],
        lambda n: [label(n), message(n)],
        lambda n: [message(n), label(max(0, n - 200))],
        lambda n: [message(n, label="spam"), label(n, "undo")],
        lambda n: [message(n), message(n, label="ham")],
    ],
    ids=["late", "early", "later", "undone", "copied"],
)
def test_any_mix_takes_a_few_calls_a_batch(site, pair):
    site.client.send_many(entry for number in range(4096) for entry in pair(number))
    before = site.script_calls()
    site.drain()
    assert site.script_calls() - before <= 200
    assert (site.metrics().scored, site.metrics().dead) == (4096, 0)
    assert site.metrics().learned >= 4096 - 200
