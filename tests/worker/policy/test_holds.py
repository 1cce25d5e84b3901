"""What keeps ham from being blocked with no setting touched."""

import random

import blocking
import corpora
import pytest
from support import HAM, SAMPLE, SPAM, foreign, labelled

from smsfilter.producer import Message
from smsfilter.producer.review import pick
from smsfilter.store.lessons import Lesson, ModelSettings
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.worker import admin
from smsfilter.worker.campaigns.likeness import Likeness
from smsfilter.worker.ingest.committer import ConflictError
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.budget import Budget
from smsfilter.worker.policy.filter import Filter


def reasons(site, count):
    return [v.get("reason", v["verdict"]) for v in site.entries("verdicts")[-count:]]


def test_unfamiliar_traffic_is_held_through_a_restart_until_it_is_labelled(taught):
    texts = foreign(120)
    taught.client.send_many(Message(text, f"f{n}") for n, text in enumerate(texts))
    taught.drain()
    assert reasons(taught, 120).count("unfamiliar") > 60
    assert "spam" not in reasons(taught, 110)
    taught.client.send(texts[0] + " again")
    taught.client.send(SAMPLE[[spam for _, spam in SAMPLE].index(True)][0])
    taught.drain()
    assert reasons(taught, 2) == ["unfamiliar", "spam"]

    checked = taught.run("check", texts[0])
    assert "line 5" in checked.stdout
    assert "Holding back" in checked.stderr
    assert "Holding back" in taught.run("metrics").stdout

    taught.client.policy.set("holds", "off", customer="brave")
    taught.client.send(texts[0], customer="brave")
    taught.client.send_many(Message(id=f"f{n}", label="spam") for n in range(len(texts)))
    taught.client.send_many(Message(text, label="spam") for text in foreign(200, seed=1))
    taught.drain()
    assert reasons(taught, 201)[0] == "spam"
    assert not taught.metrics().holding


def test_one_flood_of_new_spam_begins_no_hold(taught):
    [text] = foreign(1)
    taught.client.send_many(f"{text} {number}" for number in range(300))
    taught.drain()
    assert {*reasons(taught, 300)} == {"spam"}


def test_a_held_message_is_graded_as_it_was_published_on_every_worker(taught):
    before, texts, other = taught.metrics(), foreign(60), caught_up(taught.store())
    taught.client.send_many([*texts[:40], *(Message(text, label="spam") for text in texts[40:])])
    taught.worker()
    taught.settle()
    assert "unfamiliar" in reasons(taught, 20)
    assert taught.metrics().tp - before.tp == reasons(taught, 20).count("spam")
    other.catch_up()  # It has seen none of the unlabelled traffic.
    published = [verdict["verdict"] for verdict in taught.entries("verdicts")[-20:]]
    assert [verdict for _, _, verdict, _ in other.to_snapshot().window[-20:]] == published


def test_a_worker_decides_again_if_another_has_begun_to_hold_meanwhile(taught):
    store, texts = taught.store(), foreign(80)
    slow, quick = (Pipeline(store, name, caught_up(store)) for name in ("slow", "quick"))
    taught.client.send_many(texts[:40])
    batch = taught.hold("slow")
    taught.client.send_many(texts[40:])

    class Meanwhile:
        def __enter__(self):
            quick.process(taught.hold("quick"))

        def __exit__(self, *_):
            pass

    with pytest.raises(ConflictError, match="begun to hold"):
        slow.process(batch, Meanwhile())
    slow.process(batch)
    assert "spam" not in reasons(taught, 40)


def test_a_reset_ends_a_hold(taught):
    taught.client.send_many(foreign(40))
    taught.drain()
    assert taught.metrics().holding
    admin.reset(taught.store())
    assert not taught.metrics().holding


def test_only_fairly_drawn_ham_raises_the_threshold_and_a_correction_lowers_it(taught):
    spam = [text for text, is_spam in SAMPLE if is_spam]
    taught.client.send_many(Message(text, f"m{n}") for n, text in enumerate(spam[:9]))
    taught.client.send_many(Message(id=f"m{n}", label="ham") for n in range(3))
    taught.drain()
    assert taught.metrics().spam_threshold == 0.9

    taught.client.send_many(Message(id=f"m{n}", label="ham", audit=True) for n in range(3, 6))
    taught.drain()
    scores = sorted(taught.client.verdict(f"m{n}").score for n in range(3, 6))
    assert scores[1] < taught.metrics().spam_threshold < scores[1] + 1e-9  # One may be blocked.
    assert "threshold in force" in taught.metrics().notices()[0]
    taught.client.policy.set("max_blocked_ham", "100%")
    taught.drain()
    assert taught.metrics().spam_threshold == 0.9

    taught.client.policy.unset("max_blocked_ham")
    taught.client.send_many(Message(id=f"m{n}", label="undo") for n in range(3, 6))
    taught.drain()
    assert taught.metrics().spam_threshold == 0.9


def test_one_wrong_label_does_not_stop_a_young_model_from_blocking():
    scores = [0.01] * 50 + [0.9999999]
    assert Budget(enumerate(scores)).threshold(Terms()) == pytest.approx(0.95)
    assert Budget(enumerate([*scores, 0.99])).threshold(Terms()) == pytest.approx(0.99)


CODE = "WINBANK: claim code {} is free to use now. Call 09061701461 or see winbank.com/{}"


def code(number, template=CODE):
    return template.format(100_000 + 7919 * number, f"c{number}x")


@pytest.mark.parametrize("wrong_at", [(0, 1), (25, 26), (50, 51)])
def test_two_mistaken_labels_do_not_block_a_template_and_are_asked_about(taught, wrong_at):
    client = taught.client
    client.policy.set("max_blocked_ham", 1)
    client.policy.set("unsure_threshold", 0.1)
    client.policy.set("spam_threshold", 0.1)
    for number in range(52):
        client.send(code(number), id=f"c{number}", label="spam" if number in wrong_at else "ham")
        client.send(code(1000 + number), id=f"next{number}")
    taught.drain()
    found = [client.verdict(f"next{number}") for number in range(6, 52)]
    assert "spam" not in {verdict.verdict for verdict in found}
    assert wrong_at == (0, 1) or "established" in {verdict.reason for verdict in found}

    first = pick(taught.store(), 20, random.Random(0))[0]
    assert "disagree" in first.why
    assert wrong_at == (0, 1) or first.id == f"c{wrong_at[1]}"
    client.label(first.id, first.record.label)
    taught.drain()
    assert "disagree" not in repr([one.why for one in pick(taught.store(), 20, random.Random(0))])


@pytest.mark.parametrize(
    "scam", [CODE.replace("winbank.com", "w1n.top"), CODE.replace("1461", "9999")]
)
def test_a_copy_of_a_template_with_another_host_or_number_is_blocked_once_labelled(taught, scam):
    taught.client.send_many(Message(code(n), label="ham") for n in range(50))
    taught.client.send_many([Message(code(0, scam), label="spam"), code(1, scam)])
    taught.drain(spam_threshold=0.1, unsure_threshold=0.1, max_blocked_ham=1)
    assert reasons(taught, 1) == ["spam"]


def test_the_votes_are_those_of_the_replay_memory():
    rng, spam_filter = random.Random(0), Filter(Model(ModelSettings(replay_memory=100)))
    lessons = [
        Lesson(f"{rng.choice(SAMPLE[:30])[0]} 0770090{n % 7:04}", key=n % 300, late=True)
        for n in range(1000)
    ]
    for lesson in lessons:
        lesson.label = rng.choice(["spam", "ham", "ham", "undo"])
    spam_filter.take(lessons, Policy())
    votes = spam_filter.likeness._tables.votes
    assert votes.any()
    assert (votes == Likeness(spam_filter.model, None)._tables.votes).all()


def test_an_imported_model_brings_its_budget_and_holds_as_it_did(taught):
    taught.client.send_many(labelled([(SPAM, False), (HAM, True)] * 4, "wrong"))
    taught.drain()
    threshold = taught.metrics().spam_threshold
    taught.run("model", "export", "m.model")
    taught.run("model", "import", "m.model", namespace="new")
    assert float(taught.redis.hget("{new}:metrics", "spam_threshold")) == threshold > 0.9


@pytest.mark.usefixtures("corpus_files")
@pytest.mark.parametrize("workers", [0, 3], ids=["restarted", "three workers"])
def test_hardly_any_of_another_corpus_ham_is_blocked(sms, workers):
    with blocking.trial(workers) as site:
        for name in ("exais", "chinese", "thai"):
            assert site.foreign(sms, corpora.load(name))[1] <= 0.01
        chinese = corpora.load("chinese")
        site.blocked(chinese[:1000], labelled=True)
        assert not site.client.metrics().holding
        assert site.blocked(chinese[1000:])[0] >= 0.6


@pytest.mark.usefixtures("corpus_files")
@pytest.mark.parametrize(("name", "least"), [(corpora.SMS, 0.9), ("chinese", 0.77), ("thai", 0.68)])
def test_on_its_own_traffic(name, least):
    with blocking.trial(workers=0) as site:
        spam, ham = site.blocked(corpora.load(name), labelled=True)
    assert spam >= least
    assert ham <= 0.01
