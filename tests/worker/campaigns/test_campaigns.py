"""Campaigns through real workers: their counts, their rulings, and what review asks."""

import json
import random
import time
from operator import itemgetter

import pytest
from servers import wait_for
from support import HAM, SAMPLE, foreign, word

from smsfilter.producer import BadPolicyError, Message
from smsfilter.producer.editors.campaigns import AmbiguousRulingError
from smsfilter.producer.review.picking import Review
from smsfilter.store.variants import campaigns as stored
from smsfilter.worker import admin

SCAM = "Hi {name}, it's me, I have changed phones. Are you home tonight? Photos at {host}/{n}"
CODE = "{n} is your code for {host}. Not you? Call {phone}"
HOUR_MS = 3_600_000


def scam(n, **fields):
    text = SCAM.format(name=("Mum", "Dad", "Sam")[n % 3], host="my-pics.com", n=n)
    return Message(text, **{"sender": f"+447700900{n % 200:03}"} | fields)


def code(n, host="mybank.com", phone="0800 123 4567", **fields):
    return Message(CODE.format(n=100_000 + 7919 * n, host=host, phone=phone), **fields)


def verdicts(site, *messages):
    ids = site.client.send_many(messages)
    site.drain()
    return [site.client.verdict(name) for name in ids]


def decided(site, *messages):
    return [(verdict.verdict, verdict.reason) for verdict in verdicts(site, *messages)]


def review(site):
    return Review(site.store()).pick(20, random.Random(0))


def test_a_flood_is_one_campaign_on_three_workers_and_is_noticed_and_settled(taught):
    workers = [taught.worker("--batch-size", "50") for _ in range(3)]
    http = taught.serve()
    for worker in workers:
        worker.until_ready()
    flood = [scam(n, recipient=f"+1555{n:07}", customer=f"c{n % 2}") for n in range(2000)]
    taught.client.send_many([*flood, *(code(n, sender="MyBank") for n in range(2000))])
    taught.settle()
    ids = [v.get("campaign") for v in taught.entries("verdicts")[len(SAMPLE) :]]
    assert (len({*ids} - {None}), ids.count(None) <= 6) == (2, True)

    first, second = wait_for(
        lambda: (
            (c := taught.client.campaigns.list())
            and min(one.size for one in c[:2]) > 1990
            and c[:2]
        )
    )
    assert (first.suspicious, second.suspicious, second.senders) == (True, False, 1)
    assert (first.senders, first.recipients) == (
        pytest.approx(200, 0.03),
        pytest.approx(2000, 0.03),
    )
    assert ([*first.hosts], sorted(first.customers)) == (["my-pics.com"], ["c0", "c1"])
    assert first.size - 3 <= first.verdicts["ham"] + first.verdicts.get("unsure", 0) <= first.size
    assert json.loads(taught.redis.hget("{sms}:campaigns", first.id))["example"] == first.example
    assert "smsfilter_suspicious_campaigns 1.0" in http.get("/metrics").text

    questions = [one._asdict() for one in Review(taught.store()).pick(100, random.Random(0))]
    assert [q["campaign"] for q in questions if not q["audit"]][:2] == [first.id, second.id]
    assert sum("changed phones" in q["record"].text for q in questions if not q["audit"]) == 1
    assert itemgetter("campaign", "matters")(http.get("/v1/review").json()[0]) == (first.id, True)
    learned = taught.metrics().learned
    for _ in range(2):
        ruled = http.post(f"/v1/campaigns/{first.id}/label", json={"label": "spam"}).json()
    later = [taught.client.wait(name) for name in taught.client.send_many(map(scam, range(300)))]
    assert {(v.verdict, v.reason, v.campaign) for v in later} == {("spam", "campaign", first.id)}
    taught.settle()
    assert (taught.metrics().learned, taught.metrics().suspicious_campaigns) == (learned + 1, 0)
    assert ruled["ruling"] == http.get("/v1/campaigns").json()[0]["ruling"] == "spam"
    assert first.id not in [q["campaign"] for q in http.get("/v1/review").json()]
    assert http.get("/v1/campaigns/nothing").status_code == 404


def test_a_ruling_in_the_stream_holds_from_its_place_outlasts_the_model_and_can_be_undone(taught):
    taught.client.send_many(
        [scam(0, id="first"), Message(id="first", label="spam", scope="campaign")]
    )
    assert decided(taught, scam(1, id="second")) == [("spam", "campaign")]
    [campaign] = [one for one in taught.client.campaigns.list() if one.ruling]
    assert (campaign.size, campaign.example_id) == (2, "first")
    assert "blocked by the ruling" in taught.run("check", scam(2).text).stdout

    _, before = admin.reset(taught.store())
    taught.redis.delete("{sms}:campaigns:signatures")
    assert decided(taught, scam(3)) == [("spam", "campaign")]
    admin.rollback(taught.store(), before.name)
    lessons = taught.model().spam_lessons
    taught.client.label("second", "undo", scope="campaign")
    assert decided(taught, scam(4))[0][1] is None
    assert taught.model().spam_lessons == lessons - 1
    assert "undid the ruling" in taught.client.policy.history()[-1].change


def test_a_ruling_that_comes_before_its_message_waits_for_it(taught):
    taught.client.label("m", "spam", scope="campaign")
    verdicts(taught, scam(0, id="m"))
    assert decided(taught, scam(1)) == [("spam", "campaign")]


def test_ham_does_not_cover_another_host_or_number_and_such_copies_get_their_own_ruling(site):
    campaign = verdicts(site, *map(code, range(5)))[-1].campaign
    site.run("campaigns", "label", campaign, "ham")
    copies = [code(6, host="my-bank.top"), code(7, phone="0906 170 1461"), code(8, phone="us")]
    assert decided(site, code(5), *copies) == [("ham", "campaign"), *[("unsure", "warm-up")] * 3]
    real, *others = site.client.campaigns.show(campaign).variants
    assert [one.standing for one in others] == ["new target", "new target", "new"]
    assert {one.variant for one in review(site)} & {one.id for one in others[:2]}
    site.client.campaigns.label(others[0].id, "spam")
    assert decided(site, code(9), copies[1]) == [("ham", "campaign"), ("spam", "campaign")]

    assert "mybank.com" in site.run("campaigns", "show", campaign).stdout
    assert campaign in site.run("campaigns", "list").stdout
    with pytest.raises(AmbiguousRulingError, match=real.id):
        site.client.campaigns.label(campaign, "spam")
    assert site.json("campaigns", "label", real.id, "spam")["ruling"] == "spam"
    assert decided(site, code(10)) == [("spam", "campaign")]
    # The ruling on the copy taught nothing, since its wording was then the real template's.
    assert (site.model().spam_lessons, site.model().ham_lessons) == (1, 0)
    with pytest.raises(BadPolicyError, match="no campaign"):
        site.client.campaigns.label("nothing", "spam")


ALERT = "Your payment to a new payee, Acme Trading, was made today. If it was not you, {}"


def test_no_trick_gets_another_host_or_number_under_a_ham_ruling(site):
    real = "see https://mybank.com/x, call (800) 935-9935 or text HELP to 2424"
    campaign = verdicts(site, *[ALERT.format(real)] * 5)[-1].campaign
    site.client.campaigns.label(campaign, "ham")
    tricks = [
        *(("mybank", host) for host in ("my-bank", "myb.ank", "mybаnk")),
        *(("/x", f"/x{more}") for more in (",evil.top/a", "?u=https://evil.top", " EVIL.TOP")),
        ("/x", "/x e.top/a e.top/a"),
        ("(800) 935", "(888) 123"),
        ("2424", "87121"),
        (" or", " 07700900123 or"),
    ]
    found = verdicts(site, *(ALERT.format(real.replace(*trick)) for trick in tricks))
    assert [(one.campaign, one.reason) for one in found] == [(campaign, "warm-up")] * 10
    assert decided(site, ALERT.format(real.replace("/x", "/other"))) == [("ham", "campaign")]


@pytest.mark.parametrize("hours", [8, 0])
def test_a_flood_that_copies_a_real_template_is_noticed_and_is_what_review_shows(site, hours):
    def copy(host, sender, hours_ago=0):
        sent_at = int(1000 * time.time() - hours_ago * HOUR_MS)
        return Message(ALERT.format(f"see https://{host}/x"), sender=sender, sent_at=sent_at)

    verdicts(site, *(copy("mybank.com", "MyBank", hours * n / 20) for n in range(20, 0, -1)))
    verdicts(site, *(copy("pay.top", f"+1555000{n:04}") for n in range(200)))
    assert site.metrics().suspicious_campaigns == 1

    def about_the_flood():
        asked = [one for one in review(site) if not one.audit]
        # An imitation is blocked already, so warm-up may first ask about what it imitates.
        return next(one for one in asked[: 2 if hours else 1] if "pay.top" in one.record.text)

    site.client.label(about_the_flood().id, "spam")  # That is no ruling, so it is asked again.
    site.drain()
    question = about_the_flood()
    assert ("imitation of the template from mybank" if hours else "fast-growing") in question.why
    site.client.campaigns.label(question.variant, "spam")
    assert decided(site, copy("pay.top", "+15550009999")) == [("spam", "campaign")]
    if hours:
        assert decided(site, copy("mybank.com", "MyBank")) == [("unsure", "warm-up")]
    site.client.campaigns.label(question.variant, "undo")
    site.drain()
    assert site.record(question.id)["label"] == "spam"


def test_a_ruling_on_a_copy_outlasts_that_on_its_original(site):
    campaign, copy = verdicts(site, *map(code, range(5)))[-1].campaign, code(6, host="my-bank.top")
    real = site.client.campaigns.label(campaign, "ham").ruled
    site.client.campaigns.label(site.record(verdicts(site, copy)[0].id)["variant"], "spam")
    assert decided(site, copy, code(7)) == [("spam", "campaign"), ("ham", "campaign")]
    # With no established variant left, the copy's ruling reaches the whole campaign.
    undone = site.client.campaigns.label(real, "undo")
    assert [(one.standing, one.ruling) for one in undone.variants] == [
        ("reached", None),
        ("new", "spam"),
    ]
    assert decided(site, copy, code(8)) == [("spam", "campaign")] * 2


def test_a_number_that_differs_in_every_copy_is_no_number_to_call(site):
    found = verdicts(site, *(code(n, phone=f"ref {10**10 + 7919 * n}") for n in range(8)))
    site.client.campaigns.label(found[-1].campaign, "ham")
    assert decided(site, code(9, phone="ref 12345678901")) == [("ham", "campaign")]


def test_one_off_texts_cost_redis_nothing(site):
    verdicts(site, *(text[:80] for text in foreign(2000)))
    assert site.redis.keys("{sms}:campaigns*") == site.redis.keys("{sms}:variants*") == []


def test_campaigns_are_limited_and_expire_unless_they_have_a_ruling(site, monkeypatch):
    monkeypatch.setattr(stored, "MAX_CAMPAIGNS", 10)
    site.client.campaigns.label(verdicts(site, scam(0), scam(1))[1].campaign, "spam")
    verdicts(site, *(Message(text[:80], sender="a") for text in foreign(50) * 2))
    assert len(site.client.campaigns.list()) == site.redis.hlen("{sms}:campaigns:examples") == 11
    assert len(site.redis.keys("{sms}:campaigns:*:senders")) == 11
    site.drain(retention_s=0.001)
    assert [one.ruling for one in site.client.campaigns.list()] == ["spam"]


@pytest.mark.parametrize("has_expired", [False, True])
def test_forget_reaches_an_example(site, has_expired):
    verdicts(site, scam(0), scam(1, id="example"))
    if has_expired:
        site.client.send(HAM)
        site.drain(retention_messages=1)
    site.client.label("example", "forget")
    site.drain()
    assert "phones" not in repr(site.redis.hvals("{sms}:campaigns"))
    assert "my-pics" not in repr(site.redis.hvals("{sms}:campaigns"))


def test_review_gets_an_empty_model_through_warm_up_in_few_questions(site):
    ham, spam = ([text for text, is_spam in SAMPLE if is_spam == side] for side in (False, True))
    rows = [*((text, False) for text in ham), *((text, True) for text in spam[:25])]
    random.Random(0).shuffle(rows)
    verdicts(site, *(Message(text, str(n)) for n, (text, _) in enumerate(rows)))
    asked = 0
    while not site.metrics().ready:
        questions = [one for one in review(site) if not one.audit][:8]
        site.client.send_many(Message(id=q.id, label=word(rows[int(q.id)][1])) for q in questions)
        site.drain()
        asked += len(questions)
    assert asked <= 0.5 * len(rows)  # At random, it takes four fifths.


def test_undoing_a_ruling_gives_its_example_back_the_label_that_it_had(taught):
    verdicts(taught, *(scam(number, id=f"k{number}") for number in range(6)))
    [campaign] = [one for one in taught.client.campaigns.list() if one.example_id.startswith("k")]
    taught.client.label(campaign.example_id, "spam")
    for label, in_force in [("ham", "ham"), ("undo", "spam")]:
        taught.drain()
        taught.client.campaigns.label(campaign.id, label)
        taught.drain()
        assert taught.record(campaign.example_id)["label"] == in_force


def test_one_delayed_message_does_not_revive_a_flood_that_has_ended(taught):
    then = int(1000 * time.time()) - 5 * HOUR_MS
    verdicts(taught, *(scam(n, sent_at=then + n) for n in range(200)))
    assert taught.metrics().suspicious_campaigns == 1  # As it was when that traffic was sent.
    for messages in ([code(1), code(2)], [scam(200, sent_at=then + 200)]):
        verdicts(taught, *messages)
        assert taught.metrics().suspicious_campaigns == 0
        assert not any(one.suspicious or one.rate > 3 for one in taught.client.campaigns.list())
