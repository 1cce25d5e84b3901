"""A real template and its copy get different verdicts, although they have the same wording."""

import random
import string

import pytest
from servers import wait_for
from templates import (
    BANK,
    CODE,
    POOL,
    RESELLER,
    WARNING,
    blocked,
    copies,
    long_run,
    outcomes,
    questions,
    ruling,
    send,
    variant_of,
    variants_beside,
)

from smsfilter.producer import Message

BUSINESSES = [
    f"{tree}{end}"
    for tree in ("Alder", "Birch", "Cedar", "Hazel")
    for end in ("Bank", "Pay", "Trust")
]


def rule_template_ham(site, wording=WARNING):
    real = copies(wording, "mybank.com", **BANK)
    send(site, *real, ruling(real[-1], "ham"))
    return real[-1]


@pytest.mark.parametrize("mode", ["block", "shadow"])
def test_a_scam_that_is_blocked_every_hour_stays_blocked(taught, mode):
    source = {"sender": "Lottery", "customer": "lottery"}
    taught.client.policy.set("mode", mode)
    earlier = send(taught, *copies(WARNING, "qzv.top", 24, hours=23, **source))
    taught.client.policy.set("mode", "block")
    assert outcomes(taught, *copies(WARNING, "qzv.top", 1000, **source)) == {("spam", None)}
    assert variant_of(taught, earlier[-1]).standing == "new"


def test_a_ham_ruling_does_not_deliver_a_copy_from_a_phone_number_with_another_host(taught):
    real = rule_template_ham(taught)
    fakes = copies(WARNING, "qzv.top", **RESELLER)
    assert outcomes(taught, *fakes) == {("spam", "imitation")}
    assert variant_of(taught, fakes[-1]).imitates == variant_of(taught, real).id
    assert outcomes(taught, *copies(WARNING, "mybank.com", **BANK)) == {("ham", "campaign")}


def test_a_ruling_on_a_copy_blocks_its_next_host_and_none_of_twelve_banks(taught):
    def from_each_bank(make):
        sources = ({"sender": name, "customer": name} for name in BUSINESSES)
        return [m for one in sources for m in make(CODE, f"{one['sender']}.com".lower(), **one)]

    send(taught, *sorted(from_each_bank(long_run), key=lambda one: one.sent_at))
    fakes = copies(CODE, "qzv.top", **RESELLER)
    send(taught, *fakes, ruling(fakes[-1], "spam"))
    assert outcomes(taught, *from_each_bank(copies)) == {("ham", None)}
    assert outcomes(taught, *copies(CODE, "wxk.top", **RESELLER)) == {("spam", "campaign")}
    standings = [one.standing for one in variants_beside(taught, fakes[-1])]
    assert (standings.count("established"), len(standings)) == (12, 14)


def test_a_ruling_on_one_customers_pumped_code_blocks_only_that_customers(taught):
    wording = "{n} is your verification code. Do not share it with anyone."

    def from_the_others(make):
        return [one for n in range(21) for one in make(wording, "", sender=POOL, customer=f"c{n}")]

    send(taught, *from_the_others(long_run))
    pumped = copies(wording, "", 200, sender=POOL, customer="pumped")
    send(taught, *pumped, ruling(pumped[-1], "spam"))
    assert outcomes(taught, *from_the_others(copies)) == {("ham", None)}
    later = copies(wording, "", sender=POOL, customer="pumped")
    assert outcomes(taught, *later) == {("spam", "campaign")}


@pytest.mark.parametrize(
    ("source", "history"),
    [
        pytest.param({"sender": POOL, "customer": "bank"}, {"hours": 5}, id="a pool"),
        pytest.param({"sender": POOL}, {"hours": 5}, id="a pool with no customer"),
        pytest.param({}, {"hours": 5}, id="no sender"),
        pytest.param(BANK, {"label": "ham"}, id="young, with three labels"),
        pytest.param(BANK, {"label": "ham", "size": 1}, id="young, with one label"),
    ],
)
def test_a_ruling_on_a_copy_spares_the_real_template(taught, source, history):
    fakes = copies(CODE, "qzv.top", sender=POOL)
    send(taught, *copies(CODE, "mybank.com", **source, **history), *fakes)
    send(taught, ruling(fakes[-1], "spam"))
    assert outcomes(taught, *copies(CODE, "mybank.com", 20, **source)) == {("ham", None)}
    assert outcomes(taught, *copies(CODE, "qzv.top", sender=POOL)) == {("spam", "campaign")}


@pytest.mark.parametrize("by_id", [True, False], ids=["by id", "forwarded"])
def test_reports_on_a_code_that_has_run_for_a_month_raise_a_question_and_block_none(taught, by_id):
    month = send(taught, *copies(CODE, "mybank.com", 60, hours=30 * 24, **BANK))
    reports = [
        Message(id=one.id, label="spam", reporter=who)
        if by_id
        else Message(one.text, label="spam", reporter=who)
        for one, who in zip(month[-3:], ("ann", "bob", "cat"), strict=True)
    ]
    send(taught, *reports)
    assert outcomes(taught, *copies(CODE, "mybank.com", 100, **BANK)) == {("ham", None)}
    first = questions(taught)[0]
    assert (first.why, "sign-in code" in first.record.text) == ("Reported as spam by 3.", True)


def test_a_ham_ruling_on_a_second_host_does_not_cover_a_third(taught):
    rule_template_ham(taught, CODE)
    second = copies(CODE, "partner.org", **BANK)
    send(taught, *second, ruling(second[-1], "ham"))
    phishing = copies(CODE, "qzv.top", 300, **BANK)
    assert outcomes(taught, *phishing) == {("unsure", "new target")}
    variant = variant_of(taught, phishing[-1])
    assert (variant.targets, variant.size, variant.ruling) == (["qzv.top"], 300, None)
    assert questions(taught)[0].variant == variant.id
    assert outcomes(taught, *copies(CODE, "partner.org", **BANK)) == {("ham", "campaign")}


@pytest.mark.parametrize(
    ("written", "target"),
    [
        ("mybank.com@203.0.113.9", "203.0.113.9"),
        ("mybank.com。phish。top", "phish.top"),
        ("mybank.com%2Ephish%2Etop", "phish.top"),
    ],
)
def test_the_target_is_the_host_that_a_browser_would_open(taught, written, target):
    real = rule_template_ham(taught, CODE)
    from_inside = copies(CODE, written, **BANK)
    assert outcomes(taught, *from_inside) == {("unsure", "new target")}
    assert outcomes(taught, *copies(CODE, written, **RESELLER)) == {("spam", "imitation")}
    assert variant_of(taught, from_inside[-1]).targets == [target]
    assert variant_of(taught, real).size == 3


def test_a_host_that_was_warmed_up_on_harmless_texts_is_still_a_copys(taught):
    harmless = "Sorry we missed you at home this morning, I will try again later: https://{host}/a"
    warm_up = long_run(harmless, "qzv.top", **RESELLER)
    send(taught, *long_run(CODE, "mybank.com", **BANK), *warm_up)
    assert variant_of(taught, warm_up[-1]).standing == "established"
    assert outcomes(taught, *copies(CODE, "qzv.top", **RESELLER)) == {("spam", "imitation")}


def test_a_link_that_gains_www_is_in_the_same_variant(taught):
    real, later = rule_template_ham(taught), copies(WARNING, "www.mybank.com", **BANK)
    assert outcomes(taught, *later) == {("ham", "campaign")}
    assert [(one.targets, one.size) for one in variants_beside(taught, real)] == [
        (["mybank.com"], 6)
    ]


def test_a_new_host_from_the_owners_account_tops_review_and_raises_the_alert(taught):
    busier = "Your bill is ready, please pay it today at https://{host}/{n}"
    send(
        taught, *long_run(CODE, "mybank.com", **BANK), *copies(busier, "gas.com", 500, sender="Gas")
    )
    worker, http = taught.worker().until_ready(), taught.serve()
    assert "smsfilter_suspicious_campaigns 0.0" in http.get("/metrics").text

    [name] = taught.client.send_many(copies(CODE, "qzv.top", 1, **BANK))
    verdict = taught.client.wait(name)
    assert (verdict.verdict, verdict.reason) == ("unsure", "new target")
    wait_for(lambda: "smsfilter_suspicious_campaigns 1.0" in http.get("/metrics").text)
    assert http.get("/v1/review").json()[0]["id"] == name
    [warning] = wait_for(lambda: worker.events("a campaign looks like abuse"))
    assert warning["campaign"] == verdict.campaign


@pytest.mark.parametrize("owners", [1, 5])
def test_a_new_customer_may_use_a_generic_wording_with_its_own_name_and_domain(taught, owners):
    for name in BUSINESSES[:owners]:
        taught.client.send_many(long_run(CODE, f"{name.lower()}.com", sender=name, customer=name))
    newcomer = {"sender": "Tulip", "customer": "tulip"}
    first_day = copies(CODE, "tulip.org", 100, hours=4, **newcomer)
    assert blocked(taught, *first_day) == 0
    standings = [one.standing for one in variants_beside(taught, first_day[-1])]
    assert standings == ["established"] * (owners + 1)
    assert taught.metrics().suspicious_campaigns == 0


@pytest.mark.slow
def test_the_busiest_template_is_still_established_after_20_000_newer_campaigns(taught):
    real = send(taught, *copies(CODE, "mybank.com", 200, hours=5, **BANK))
    rng = random.Random(0)
    texts = ["".join(rng.choices(string.ascii_lowercase + 5 * " ", k=80)) for _ in range(21_000)]
    send(taught, *(Message(text) for text in texts for _ in range(2)))
    assert len({one.get("campaign") for one in taught.entries("verdicts")}) > 20_000

    later = send(taught, *copies(CODE, "mybank.com", **BANK))
    assert variant_of(taught, later[0]) == variant_of(taught, real[-1])
    assert variant_of(taught, later[0]).standing == "established"
    assert outcomes(taught, *copies(CODE, "qzv.top", **RESELLER)) == {("spam", "imitation")}
