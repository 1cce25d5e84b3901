"""Which questions of review matter, and what its audits measure."""

import random

import pytest
from support import HAM, SPAM, foreign

from smsfilter.producer import Message
from smsfilter.producer.review.labelling import AnsweredError, Asked, answer, undo
from smsfilter.producer.review.picking import Review
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.shares import Confusion, quality_of

MISSED = "Hello, it is me on my new phone, are you at home for dinner this evening?"


def give(site, question, label):
    store = site.store()
    return answer(store, InputWriter(store).send, Asked.of(question), label, "Ann")


def audit(site, count, truth):
    questions = Review(site.store()).pick(10 * count, random.Random(0))
    for question in [one for one in questions if one.audit][:count]:
        give(site, question, truth(question.record.text))
    site.drain()


def test_fifty_audits_give_a_precision_and_a_recall_that_is_weighted(taught):
    taught.client.send_many([SPAM] * 400 + [MISSED] * 1600 + [HAM] * 6000)
    taught.drain()
    assert Review(taught.store()).outlook().audits == 50
    audit(taught, 50, lambda text: "ham" if text == HAM else "spam")
    m, shown = taught.metrics(), taught.run("metrics").stdout
    assert (m.audit_tp >= 30, m.audit_precision) == (True, 1)
    true_recall, unweighted = 0.25, m.audit_tp / (m.audit_tp + m.audit_fn)
    assert m.audit_recall_low < true_recall < m.audit_recall_high < unweighted
    assert ("1.000" in shown, shown.count("precision")) == (True, 1)
    assert taught.json("report")["fair_quality"][1]["share"] < unweighted
    assert Review(taught.store()).outlook().audits == 0


def test_the_budget_gets_no_more_blocked_ham_than_a_plain_draw_would_give(taught):
    taught.client.send_many([SPAM] * 40 + [HAM] * 9000)
    taught.drain()
    before = len(taught.filter().budgets.plain.contents())
    audit(taught, 50, lambda _: "ham")
    m, added = taught.metrics(), taught.filter().budgets.plain.contents()[before:]
    assert m.audit_fp > 5
    assert sum(score > 0.9 for _, score in added) <= 2


def test_weighted_intervals_hold_the_truth():
    rng, held = random.Random(0), 0
    for _ in range(500):
        share, precision, missed = rng.uniform(0.01, 0.5), rng.uniform(0.7, 1), rng.uniform(0, 0.2)
        tp, fn = (
            sum(rng.random() < p for _ in range(n)) for p, n in ((precision, 33), (missed, 17))
        )
        found = quality_of(Confusion(tp, 33 - tp, fn, 17 - fn), share).recall
        held += (
            found.low
            <= share * precision / (share * precision + (1 - share) * missed)
            <= found.high
        )
    assert held >= 0.94 * 500


def test_chat_and_tiny_campaigns_do_not_matter_but_a_busy_one_does(taught):
    doubtful = "Call me to claim the tickets that we won, see you at the station"
    flood = [Message(MISSED, sender=f"+4477009{n:05}") for n in range(60)]
    taught.client.send_many([doubtful, SPAM, SPAM, SPAM, *flood])
    taught.drain()
    review = Review(taught.store())
    asked = [one for one in review.pick(20, random.Random(0)) if not one.audit]
    assert [(one.record.text, one.matters) for one in asked][:2] == [(MISSED, True), (SPAM, False)]
    assert (review.outlook().questions, review.outlook().at_stake > 60) == (1, True)
    give(taught, asked[0], "spam")
    taught.drain()
    assert Review(taught.store()).outlook().is_done
    assert taught.serve().get("/v1/review/outlook").json()["questions"] == 0


def test_answers_show_as_progress_through_a_hold(taught):
    def progress():
        return next(p for p in Review(taught.store()).outlook().progress if "Holding" in p.name)

    taught.client.send_many(foreign(40) * 3)
    taught.drain()
    before = progress()
    held = [q for q in Review(taught.store()).pick(20, random.Random(0)) if not q.audit]
    give(taught, held[0], "spam")
    taught.drain()
    assert (before.done, held[0].matters, progress().total) == (0, True, before.total)
    assert progress().done >= 1


def test_an_undo_leaves_a_ruling_that_a_colleague_has_changed(site):
    site.client.send_many([SPAM] * 20)
    site.drain()
    store, [question] = site.store(), Review(site.store()).pick(1, random.Random(0))
    given = give(site, question, "spam")
    site.drain()
    site.client.campaigns.label(question.variant, "ham")
    with pytest.raises(AnsweredError, match="changed it to ham"):
        undo(store, InputWriter(store).send, Asked.of(question), "Ann", given.at)
    assert site.client.policy.history()[0].by == "Ann"


def test_an_answer_can_be_changed_while_its_undo_waits_for_a_worker(site):
    site.client.send(HAM, id="a")
    site.drain()
    store, [question] = site.store(), Review(site.store()).pick(1, random.Random(0))
    give(site, question, "spam")
    site.drain()
    undo(store, InputWriter(store).send, Asked("a"), "Ann")
    give(site, question, "ham")
    site.drain()
    assert site.record("a")["label"] == "ham"
    undo(store, InputWriter(store).send, Asked("a"), "Ann")
    site.drain()
    assert "label" not in site.record("a")
