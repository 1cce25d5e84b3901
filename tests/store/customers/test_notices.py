"""What raises a notice, and what is usual for a customer. No Redis."""

import pytest
from msgspec import json

from smsfilter.store.customers.activity import Activity
from smsfilter.store.customers.customer import HOUR_MS, PERIOD_MS, Customer

START = 1_800_000_000_000
NOW = START + 24 * HOUR_MS
HOME, ABROAD = "GB (+44)", "CI (+225)"


def sent(messages, blocked=0, target="bank.com", country=HOME, doubted=False):
    targets = {target: messages}
    return Activity(
        messages,
        blocked,
        targets=targets,
        doubted_targets=targets if doubted else {},
        countries={country: messages},
    )


def add(customer, activity, at_ms, all_countries=()):
    return customer.add(activity, at_ms, dict(all_countries))


def after_a_day_of(period):
    customer = Customer("bank")
    for number in range(24 * 12):
        add(customer, period(number), START + number * PERIOD_MS)
    return customer


@pytest.fixture
def bank():
    return after_a_day_of(lambda _: sent(100, blocked=1))


def kinds(notices):
    return [(one.kind, one.subject) for one in notices]


def test_steady_traffic_and_a_large_mailing_of_the_usual_kind_raise_nothing(bank):
    assert bank.notices == []
    assert add(bank, sent(100_000, blocked=2000), NOW) == []


@pytest.mark.parametrize(
    ("attack", "sign", "words"),
    [
        (sent(60, blocked=60), ("blocked", None), "61 of 160 messages"),
        (Activity(60, spared=60), ("blocked", None), "61 of 160 messages"),
        (sent(60, target="phish.top"), ("target", "phish.top"), "led to phish.top"),
        (sent(9, target="phish.top", doubted=True), ("target", "phish.top"), "9 of 109"),
        (sent(60, target="+447700900123"), ("target", "+447700900123"), "led to +4477"),
        (sent(60, country=ABROAD), ("country", ABROAD), "went to CI (+225) (usually 0%)"),
    ],
)
def test_each_sign_raises_one_notice_that_says_why(bank, attack, sign, words):
    [notice] = add(bank, attack, NOW)
    assert (notice.kind, notice.subject) == sign
    assert words in notice.describe()
    assert add(bank, attack, NOW + 1000) == []
    assert len(bank.open_notices(NOW)) == 1


def test_sending_a_host_a_few_times_beforehand_does_not_hide_it(bank):
    add(bank, sent(5, target="phish.top"), NOW)
    assert kinds(add(bank, sent(60, target="phish.top"), NOW + 3 * HOUR_MS)) == [
        ("target", "phish.top")
    ]


def test_a_reseller_is_not_noticed_for_new_targets_that_are_usual_for_it():
    def period(number):
        activity = sent(300, blocked=60)
        activity.add(sent(100, target=f"shop{number}.com"))
        return activity

    reseller = after_a_day_of(period)
    assert max((one.last_seen for one in reseller.notices), default=0) < START + 2 * HOUR_MS
    assert kinds(add(reseller, sent(5000, blocked=5000, target="phish.top"), NOW)) == [
        ("blocked", None),
        ("target", "phish.top"),
    ]


def test_a_new_customer_is_compared_with_its_first_messages():
    customer = Customer("new")
    assert add(customer, sent(200), NOW) + add(customer, sent(5000), NOW + 1000) == []
    assert kinds(add(customer, sent(2000, country=ABROAD), NOW + 2000)) == [("country", ABROAD)]
    [notice] = add(Customer("bad from the start"), sent(10, blocked=10), NOW)
    assert notice.describe().endswith("looked like spam (a new customer).")


def test_a_flood_hardly_changes_what_is_usual(bank):
    add(bank, sent(50_000, blocked=50_000), NOW)
    add(bank, sent(100), NOW + HOUR_MS)
    usual = bank.usual_hour()
    assert usual.messages == pytest.approx(1200, rel=0.1)
    assert usual.blocked / usual.messages < 0.02


def test_a_lasting_change_becomes_usual(bank):
    for number in range(48 * 12):
        add(bank, sent(100, country=ABROAD), NOW + number * PERIOD_MS)
    [notice] = bank.notices
    assert notice.last_seen < NOW + 24 * HOUR_MS
    assert bank.open_notices(NOW + 48 * HOUR_MS) == []


def test_a_dismissed_notice_comes_back_only_if_its_cause_grows_tenfold(bank):
    [notice] = add(bank, sent(60, blocked=60), NOW)
    notice.is_dismissed = True
    assert add(bank, sent(100, blocked=100), NOW + 1000) == []
    assert bank.open_notices(NOW) == []
    assert kinds(add(bank, sent(1000, blocked=1000), NOW + 2000)) == [("blocked", None)]


def test_old_messages_that_come_late_are_usual_and_raise_nothing(bank):
    assert add(bank, sent(500, blocked=500), START - 24 * HOUR_MS) == []
    assert sum(one.blocked for one in bank.periods_of_last_hour(NOW - 1)) == 12


def test_a_customer_does_not_grow_with_its_senders_and_targets():
    def period(number):
        names = {f"name-{number}-{other}.com": 30.0 + other for other in range(200)}
        return Activity(100, senders=names, targets=names, doubted_targets=names)

    assert len(json.encode(after_a_day_of(period))) < 16_000


def test_a_new_customer_that_sends_where_nobody_else_does_is_noticed():
    pumped = sent(100, country=ABROAD)
    assert add(Customer("new"), pumped, NOW, {HOME: 5000, ABROAD: 1000}) == []
    assert kinds(add(Customer("new"), pumped, NOW, {HOME: 5000, ABROAD: 100})) == [
        ("country", ABROAD)
    ]


@pytest.mark.parametrize("mailing", [sent(3000, target="offers.com"), sent(3000, country=ABROAD)])
def test_a_daily_mailing_is_usual_once_it_has_been_dismissed_twice(bank, mailing):
    noticed = []
    for day in range(8):
        noticed.append(bool(add(bank, mailing, NOW + 24 * day * HOUR_MS)))
        for hour in range(1, 24):
            add(bank, sent(1200), NOW + (24 * day + hour) * HOUR_MS)
        for notice in bank.notices:
            notice.is_dismissed = True
    assert noticed == [True, True] + [False] * 6


def test_nothing_is_usual_for_a_customer_in_its_first_minutes():
    customer = Customer("new")
    add(customer, sent(40, blocked=10), NOW)
    assert customer.usual_hour().messages == 0
