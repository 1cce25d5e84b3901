"""What establishes a variant, the order of its rulings, its policy keys, and erasing it."""

import random
import string

import pytest
from servers import wait_for
from support import foreign
from templates import (
    BANK,
    CODE,
    POOL,
    RESELLER,
    WARNING,
    copies,
    long_run,
    outcomes,
    questions,
    ruling,
    send,
    variant_of,
    variants_beside,
)

from smsfilter.producer import BadPolicyError, Message
from smsfilter.worker import admin
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up

CALL = "Sorry we missed you at home this morning, I will try again later, or you can call {host}"
# The shipped sample gives this wording a score of about 0.95.
HELD = "Your account is on hold. Please update your details at https://{host}/a"
NUMBER = "+447700900456"


def made_up_words(count):
    rng = random.Random(0)
    return ["".join(rng.choices(string.ascii_lowercase, k=8)) for _ in range(count)]


@pytest.mark.parametrize("newer", ["ham", "undo"])
@pytest.mark.parametrize("is_a_command", [False, True], ids=["stream", "command"])
def test_an_older_ruling_never_overrides_a_newer_one_after_a_takeover(taught, newer, is_a_command):
    real = send(taught, *copies(CODE, "mybank.com", **BANK))[-1]
    lessons = taught.model().spam_lessons
    taught.client.send_many([ruling(real, "spam")])
    assert len(taught.hold("dead")) == 1
    if is_a_command:
        taught.client.campaigns.label(variant_of(taught, real).id, newer)
    else:
        taught.client.send_many([ruling(real, newer)])
    store = taught.store()
    Pipeline(store, "alive", caught_up(store)).process(Batch.of(taught.hold("alive")))
    taught.drain()  # This worker takes the older ruling over.

    assert taught.metrics().backlog == 0
    expected = ("ham", "campaign" if newer == "ham" else None)
    assert outcomes(taught, *copies(CODE, "mybank.com", **BANK)) == {expected}
    assert taught.model().spam_lessons == lessons


def test_a_command_teaches_a_ruling_even_if_the_variants_counts_were_lost(taught):
    store, messages = taught.store(), copies(CODE, "mybank.com", **BANK)
    pipeline = Pipeline(store, "alive", caught_up(store))
    taught.client.send_many(messages)
    pipeline.process(Batch.of(taught.hold("alive")))
    pipeline.tallies.write_all()
    name = taught.record(messages[-1].id)["variant"]
    assert taught.redis.hdel("{sms}:variants", name)  # As when a failover takes that write back.
    taught.client.send_many([Message(id=messages[-1].id, label="ham", scope="campaign")])
    pipeline.process(Batch.of(taught.hold("alive")))

    taught.client.campaigns.label(name, "spam")
    taught.drain()
    assert taught.record(messages[-1].id)["label"] == "spam"


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_a_ruling_sent_twice_teaches_once_and_its_undo_restores_the_label(taught, in_one_batch):
    def lessons():
        return taught.model().spam_lessons, taught.model().ham_lessons

    example = send(taught, *copies(CODE, "qzv.top", **RESELLER))[-1]
    send(taught, Message(id=example.id, label="ham"))
    (spam, ham), learned = lessons(), taught.metrics().learned
    for _ in range(1 if in_one_batch else 2):
        send(taught, *[ruling(example, "spam")] * (2 if in_one_batch else 1))
    assert (lessons(), taught.record(example.id)["label"]) == ((spam + 1, ham - 1), "spam")
    assert taught.metrics().learned <= learned + 1
    assert sum("ruled spam" in one.change for one in taught.client.policy.history()) == 1

    send(taught, ruling(example, "undo"))
    assert (lessons(), taught.record(example.id)["label"]) == ((spam, ham), "ham")
    assert variant_of(taught, example).ruling is None


@pytest.mark.parametrize(
    "source", [BANK, {"sender": POOL, "customer": "bank"}], ids=["name", "pool"]
)
@pytest.mark.parametrize(
    ("values", "target"),
    [
        ([f"{word}.com" for word in made_up_words(200)], "(any domain)"),
        ([f"ref {10**10 + 7919 * n}" for n in range(200)], "(any number)"),
    ],
    ids=["merchants", "references"],
)
def test_a_template_whose_target_varies_is_one_variant(taught, source, values, target):
    wording = "Thanks, we have taken the payment that you made with your card this morning: {}"
    messages = copies(wording.format("{host}"), "", len(values), hours=5, **source)
    for message, value in zip(messages, values, strict=True):
        message.text = wording.format(value)
    send(taught, *messages)
    [variant] = variants_beside(taught, messages[-1])
    assert (variant.targets, variant.size, variant.standing) == ([target], 200, "established")
    assert sum("taken the payment" in one.record.text for one in questions(taught)) <= 1


@pytest.mark.parametrize("rules_on_each", [True, False])
@pytest.mark.parametrize(
    ("wording", "values"),
    [
        (CODE, [f"{word}.com" for word in made_up_words(8)]),
        (CALL, [f"+4477009004{n}1" for n in range(8)]),
    ],
    ids=["links", "numbers"],
)
def test_approving_an_owners_new_target_approves_no_other(taught, wording, values, rules_on_each):
    usual, *new, phishing = values
    send(taught, *long_run(wording, usual, **BANK))
    for value in new:
        [message] = send(taught, *copies(wording, value, 1, **BANK))
        if rules_on_each or value == new[-1]:
            send(taught, ruling(message, "ham"))
    assert outcomes(taught, *copies(wording, new[-1], **BANK)) == {("ham", "campaign")}
    assert outcomes(taught, *copies(wording, phishing, **BANK)) == {("unsure", "new target")}


def test_one_answer_stops_an_owners_changing_links_and_a_real_one_can_follow(taught):
    def with_new_links(words):
        return [copies(CODE, f"{word}.com", 1, **BANK)[0] for word in words]

    *words, real = made_up_words(61)
    send(taught, *long_run(CODE, "mybank.com", **BANK))
    flood = with_new_links(words[:40])
    assert outcomes(taught, *flood) == {("unsure", "new target")}
    [question] = [one for one in questions(taught) if one.id in {m.id for m in flood} and one.why]
    send(taught, Message(id=question.id, label="spam", scope="campaign"))
    assert outcomes(taught, *with_new_links(words[40:50])) == {("spam", "campaign")}
    assert outcomes(taught, *copies(CODE, "mybank.com", **BANK)) == {("ham", None)}

    [moved] = with_new_links([real])
    send(taught, moved, ruling(moved, "ham"))
    assert outcomes(taught, *with_new_links([real])) == {("ham", "campaign")}
    assert outcomes(taught, *with_new_links(words[50:])) == {("spam", "campaign")}


def test_an_owners_link_is_taken_to_vary_once_many_values_are_approved(taught):
    send(taught, *long_run(CODE, "mybank.com", **BANK))
    for word in made_up_words(17):
        [message] = copies(CODE, f"{word}.com", 1, **BANK)
        send(taught, message, ruling(message, "ham"))
    variant = variant_of(taught, message)
    assert variant.targets == ["(any domain)"]
    said = taught.run("campaigns", "label", variant.id, "ham", "--dry-run").stdout
    assert "covers every link" in " ".join(said.split())


def test_review_asks_about_a_copy_again_when_the_ruling_that_reached_it_becomes_ham(taught):
    send(taught, *long_run(CODE, "mybank.com", **BANK))
    moved = send(taught, *copies(CODE, "mybank-app.com", **BANK))[-1]
    copy = send(taught, *copies(CODE, "qzv.top", **BANK))[-1]
    for label, is_asked in (("spam", False), ("ham", True)):
        send(taught, ruling(moved, label))
        assert (variant_of(taught, copy).id in {q.variant for q in questions(taught)}) is is_asked


def test_a_takeover_of_an_approved_template_is_listed_as_suspicious(taught):
    real = send(taught, *long_run(CODE, "mybank.com", **BANK))[-1]
    send(taught, ruling(real, "ham"))
    send(taught, *copies(CODE, "qzv.top", **BANK))
    assert "suspicious" in taught.run("campaigns", "list").stdout


def establish_a_template_that_scores_as_spam(site):
    site.client.policy.set("spam_threshold", 1)  # So that its first hours are delivered.
    real = send(site, *long_run(HELD, "mybank.com", **BANK))[-1]
    site.client.policy.set("spam_threshold", 0.9)
    assert outcomes(site, *copies(HELD, "mybank.com", **BANK)) == {("unsure", "established")}
    return real


def test_an_established_template_that_scores_as_spam_is_held_and_asked_about(taught):
    real = establish_a_template_that_scores_as_spam(taught)
    assert outcomes(taught, *copies(HELD, "qzv.top", **BANK)) == {("spam", None)}
    assert outcomes(taught, *copies(HELD, "mybank.com", 50, **RESELLER)) == {("spam", None)}
    [question] = [one for one in questions(taught) if one.variant == variant_of(taught, real).id]
    assert "established" in question.why
    checked = taught.json("check", real.text, "--sender", "mybank", "--customer", "bank")
    assert (checked["reason"], checked["line"]) == ("established", 4)


def test_a_ruling_on_a_copy_from_elsewhere_spares_a_held_template(taught):
    establish_a_template_that_scores_as_spam(taught)
    [copy] = copies(HELD, "mybank.com", 1, **RESELLER)
    send(taught, copy, ruling(copy, "spam"))
    assert outcomes(taught, *copies(HELD, "mybank.com", **BANK)) == {("unsure", "established")}


@pytest.mark.parametrize(
    ("reporter", "expected"), [(None, ("spam", None)), (NUMBER, ("unsure", "established"))]
)
def test_a_spam_label_cuts_off_a_held_template_and_a_report_does_not(taught, reporter, expected):
    real = establish_a_template_that_scores_as_spam(taught)
    send(taught, Message(id=real.id, label="spam", reporter=reporter))
    assert outcomes(taught, *copies(HELD, "mybank.com", **BANK)) == {expected}
    admin.rollback(taught.store(), admin.reset(taught.store())[1].name)
    assert outcomes(taught, *copies(HELD, "mybank.com", **BANK)) == {expected}


@pytest.mark.parametrize(
    ("host", "is_called_spam", "expected"),
    [("bit.ly", False, "unsure"), ("bit.ly", True, "spam"), ("redeliver.top", False, "spam")],
)
def test_a_suspect_is_held_unless_its_link_or_source_is_a_scams(
    taught, host, is_called_spam, expected
):
    names = made_up_words(10)
    send(taught, *(m for name in names for m in long_run(CODE, f"{name}.com", sender=name)))
    if is_called_spam:
        scam = send(taught, *copies(WARNING, "qzv.top", sender="Tulip"))[-1]
        send(taught, ruling(scam, "spam"))
    latin = str.maketrans("бвгджзклмнпфцчшщ", "bvgdjzklmnpfcqwx")
    texts = [text.translate(latin) for text in foreign(61)]
    send(taught, *(Message(text, f"f{n}") for n, text in enumerate(texts[1:])))
    assert taught.metrics().holding
    found = outcomes(taught, *copies(texts[0] + " https://{host}/a", host, 1, sender="Tulip"))
    assert [verdict for verdict, _ in found] == [expected]


def test_a_ruling_on_a_copy_teaches_nothing_beside_a_named_template(taught):
    establish_a_template_that_scores_as_spam(taught)
    before = taught.metrics().spam_lessons
    copy = send(taught, *copies(HELD, "qzv.top", **BANK))[-1]
    send(taught, ruling(copy, "spam"))
    assert (variant_of(taught, copy).ruling, taught.metrics().spam_lessons) == ("spam", before)


def test_an_unknown_link_blocks_a_doubtful_text_as_suspect_unless_holds_are_off(taught):
    doubtful = "Your account is on hold, please update it today at https://{host}/a"
    assert outcomes(taught, *copies(doubtful, "qzv.top", 1, **RESELLER)) == {("unsure", None)}

    names = made_up_words(10)  # With fewer known targets, none is suspect.
    send(taught, *(m for name in names for m in long_run(CODE, f"{name}.com", sender=name)))
    assert outcomes(taught, *copies(doubtful, "wxk.top", 1, **RESELLER)) == {("spam", "suspect")}
    known = copies(doubtful, f"{names[0]}.com", 1, **RESELLER)
    its_own = copies(doubtful, "tulip.org", 1, sender="Tulip")
    assert outcomes(taught, *known, *its_own) == {("unsure", None)}

    taught.client.policy.set("holds", "off")
    assert outcomes(taught, *copies(doubtful, "wxk.top", 1, **RESELLER)) == {("unsure", None)}


def test_the_policy_says_whether_an_imitation_is_blocked_or_asked_about(taught):
    send(taught, *long_run(CODE, "mybank.com", **BANK))
    taught.run("policy", "set", "imitations", "ask")
    fakes = copies(CODE, "qzv.top", **RESELLER)
    assert outcomes(taught, *fakes) == {("unsure", "imitation")}
    first = questions(taught)[0]
    assert first.variant == variant_of(taught, fakes[-1]).id
    assert "imitation of the template from mybank" in first.why

    taught.client.policy.set("imitations", "block")
    assert outcomes(taught, *copies(CODE, "qzv.top", **RESELLER)) == {("spam", "imitation")}
    with pytest.raises(BadPolicyError, match="imitations"):
        taught.client.policy.set("imitations", "allow")


def kept_of_variants(site):
    """Return all that the keys of the variants hold, as text."""
    redis = site.redis
    return repr(
        [
            redis.hgetall(key) if redis.type(key) == "hash" else redis.zrange(key, 0, -1)
            for key in redis.keys("{sms}:variants*")
        ]
    )


@pytest.fixture(params=["a new worker each time", "one worker"])
def settle(request, taught):
    """A function that waits for the input. A worker that runs on has its own copy of a variant."""
    worker = taught.worker().until_ready() if request.param == "one worker" else None

    def settle():
        if not worker:
            return taught.drain()
        taught.settle()
        # Variants are written after the verdicts, in order. So these two come last.
        last = copies(WARNING, "last.com", 2, sender=f"Last{taught.metrics().scored}")
        taught.client.wait(taught.client.send_many(last)[-1])
        name = taught.record(last[-1].id)["variant"]
        return wait_for(lambda: taught.redis.hexists("{sms}:variants", name))

    return settle


@pytest.mark.parametrize("label", [None, "ham"])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_forgetting_a_variants_messages_leaves_nothing_of_them(taught, settle, label, size):
    others = copies(CODE, "mybank.com", **BANK)
    private = copies(CODE, "private.org", size, sender="Clinic", label=label)
    taught.client.send_many([*others, *private])
    settle()
    assert "private.org" in kept_of_variants(taught)
    name = taught.record(private[-1].id)["variant"]

    for message in reversed(private):
        taught.client.label(message.id, "forget")
    settle()
    kept = kept_of_variants(taught)
    assert [word for word in ("private.org", "clinic", name) if word in kept] == []
    assert "mybank.com" in kept


@pytest.mark.parametrize("label", [None, "ham"])
@pytest.mark.parametrize("hours", [0, 5], ids=["new", "established"])
def test_erasing_a_number_leaves_nothing_of_it(taught, settle, hours, label):
    taught.client.send_many(copies(CALL, NUMBER, 6, hours=hours, sender="Plumber"))
    taught.client.send_many(copies(CALL, NUMBER, 1, sender="Plumber", label=label))
    taught.client.send_many(copies(CODE, "mybank.com", sender=NUMBER, recipient=NUMBER))
    taught.client.send_many(copies(CODE, "other.com", **BANK))
    settle()
    assert NUMBER in kept_of_variants(taught)

    taught.run("erase", NUMBER, "--yes")
    settle()
    kept = kept_of_variants(taught)
    assert (NUMBER[3:] in kept, "other.com" in kept) == (False, True)


def test_a_rulings_label_keeps_its_place_while_it_waits_for_its_message(taught):
    """After a failover, a command's label can come before its message has a record again."""
    taught.add(id="a", label="spam", ordered_as="5-0")
    taught.drain()
    taught.client.send(CODE, id="a")
    taught.drain()
    assert taught.record("a")["label"] == "spam"
    taught.add(id="a", label="undo", ordered_as="6-0")
    taught.drain()
    assert "label" not in taught.record("a")
