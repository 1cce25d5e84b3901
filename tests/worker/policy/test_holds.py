"""What keeps ham from being blocked with no setting touched."""

import random

import blocking
import corpora
import pytest
from support import HAM, SAMPLE, SPAM, foreign, labelled

from smsfilter.producer import Message
from smsfilter.store.policy.terms import Terms
from smsfilter.worker import admin
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.committer import ConflictError
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up
from smsfilter.worker.policy.budget import Budget
from smsfilter.worker.policy.hold import has_strangers_links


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
    assert "does not know this traffic" in checked.stdout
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


def test_one_new_template_unlike_any_spam_is_delivered_without_an_alarm(taught):
    alert = "KES7,{}00.00 DR 518XXXX260 Ref: POS/WEB 0722000111 Avail Bal: KES9,410.00"
    taught.client.send_many(alert.format(digit) for digit in range(10))
    taught.drain()
    assert {*reasons(taught, 10)} == {"unfamiliar"}
    assert not taught.metrics().holding

    taught.client.policy.set("holds", "off")
    taught.client.send(alert.format(0))
    taught.drain()
    assert reasons(taught, 1) == ["spam"]


def latin_foreign(count, link):
    """Return texts in Latin letters that the sample's model finds unfamiliar, and would block."""
    latin = str.maketrans("бвгджзклмнпфцчшщ", "bvgdjzklmnpfcqwx")
    return [f"{text.translate(latin)} {link}" for text in foreign(count)]


def test_a_strangers_link_begins_no_hold_and_is_blocked_during_one(taught):
    texts = latin_foreign(120, "https://redeliver.top/p1")
    scams = [Message(text, sender=f"+1202555{n:04}") for n, text in enumerate(texts)]
    taught.client.send_many(scams[:40])
    taught.drain()
    assert "unfamiliar" not in reasons(taught, 40)
    assert not taught.metrics().holding

    taught.client.send_many(Message(text, sender="AcmePost") for text in texts[40:80])
    taught.client.send_many(scams[80:])
    taught.drain()
    assert taught.metrics().holding
    assert reasons(taught, 80)[:40].count("unfamiliar") > 20
    assert reasons(taught, 40).count("spam") > 20


PHONE = "+12025550143"


@pytest.mark.parametrize(
    ("sender", "customer", "text", "domains", "expected"),
    [
        (PHONE, None, "Acme: pay at redeliver.top/x", "redeliver.top", True),
        ("07700900123", "reseller", "Pay at https://redeliver.top", "redeliver.top", True),
        ("a@mail.example", None, "Pay at redeliver.top/x", "redeliver.top", True),
        (PHONE, None, "Acme: pay at acme.com.acme-help.top/x", "acme-help.top", True),
        (PHONE, None, "Pay at acme.com。redeliver。top", "redeliver.top", True),
        (PHONE, None, "Pay at http://203.0.113.9/x", "203.0.113.9", True),
        (None, None, "Pay at redeliver.top/x", "redeliver.top", False),
        ("acme", None, "Pay at redeliver.top/x", "redeliver.top", False),
        ("72166", None, "Pay at redeliver.top/x", "redeliver.top", False),
        (PHONE, None, "Pay us now", "", False),
        (PHONE, None, "ACME Post: see my.acme-post.com/x", "acme-post.com", False),
        (PHONE, "Acme Ltd", "See acmeonline.com/x", "acmeonline.com", False),
        (PHONE, "TheAcmePost", "See acmepost.com/x", "acmepost.com", False),
        (PHONE, None, "Track it at https://bit.ly/x", "bit.ly", False),
        (PHONE, None, "You spent $5 at BOOKSHOP.COM on 1/2/24", "bookshop.com", False),
        (PHONE, None, "Tesco: tesco.com/x or survey.com/y", "tesco.com survey.com", False),
        (PHONE, None, "您的订单已发货请查看acmepost.cn/x谢谢", "acmepost.cn", False),
    ],
)
def test_whose_links_are_a_strangers(sender, customer, text, domains, expected):
    assert has_strangers_links(sender, customer, text, domains.split()) is expected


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

    with pytest.raises(ConflictError, match="begun to hold"):
        slow.process(Batch.of(batch), lambda: quick.process(Batch.of(taught.hold("quick"))))
    slow.process(Batch.of(batch))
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


@pytest.mark.usefixtures("corpus_files")
@pytest.mark.parametrize(
    ("name", "size", "seed", "other"),
    [
        (corpora.SMS, 300, 4300, "exais"),
        ("exais", 200, 1200, "india"),
        ("india", 150, 7150, "exais"),
    ],
)
def test_a_young_model_blocks_hardly_any_foreign_ham(name, size, seed, other):
    """These draws make foreign ham look nearly as familiar as the model's own spam."""
    rows = corpora.load(name)
    random.Random(seed).shuffle(rows)
    assert blocking.blocked_in_process(rows[:size], corpora.load(other))[1] < 0.02


@pytest.mark.usefixtures("corpus_files")
def test_foreign_traffic_is_held_when_only_the_highest_ranks_are_missing():
    """This draw has an English bank alert labelled as spam, so such alerts look familiar."""
    taught = random.Random("400 0").sample(corpora.load("chinese"), 400)
    assert blocking.blocked_in_process(taught, corpora.load("exais"))[1] < 0.02


@pytest.mark.usefixtures("corpus_files")
def test_a_young_model_blocks_most_of_its_own_spam(sms):
    assert blocking.blocked_in_process(sms[:250], sms[250:])[0] > 0.8


@pytest.mark.usefixtures("corpus_files")
def test_most_scams_of_another_corpus_are_blocked_but_not_banks_that_use_phone_numbers(sms):
    with blocking.trial(workers=0) as site:
        site.blocked(sms, labelled=True)
        banks = site.send(blocking.from_a_pool(blocking.with_senders("banks", "ham")))
        scams = site.send(blocking.with_senders("smishtank", "spam"))
    after_the_hold_began = banks[20:]
    assert sum(record.verdict == "spam" for record in after_the_hold_began) <= 0.01 * len(banks)
    high = [record for record in scams if record.score >= Terms().spam_threshold]
    assert sum(record.verdict == "spam" for record in high) > len(high) / 2


@pytest.mark.parametrize(("blocked_already", "threshold"), [(0, 0.9), (3, 0.93), (5, 0.95)])
def test_raised_scores_get_what_plain_ones_leave_of_the_budget(blocked_already, threshold):
    plain = Budget(enumerate([0.99] * blocked_already + [0.1] * (1000 - blocked_already)))
    raised = Budget(enumerate([0.91, 0.92, 0.93, 0.94, 0.95] + [0.1] * 995))
    assert raised.threshold(Terms(), plain.spent(Terms())) == pytest.approx(threshold)


def test_late_labels_that_confirm_blocks_count_and_one_on_blocked_ham_takes_half_back(taught):
    def confirmed():
        return caught_up(taught.store()).replica.filter.likeness.reference().confirmed

    texts = foreign(30)
    taught.client.send_many(Message(text, label="spam") for text in foreign(5, seed=1))
    taught.client.send_many(Message(text, f"f{n}") for n, text in enumerate(texts))
    taught.drain()
    assert confirmed() == 0
    taught.client.send_many(Message(id=f"f{n}", label="spam") for n in range(29))
    taught.drain()
    assert confirmed() == 12
    taught.client.label("f29", "ham")
    taught.drain()
    assert confirmed() == 6
