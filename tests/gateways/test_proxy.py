"""The SMPP proxy as a process, between sockets, with a real worker."""

import random
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import httpx
import pdus
import pytest
from links import Centre, Link, outcomes
from pdus import (
    BROADCAST,
    DATA,
    DELIVER,
    ENQUIRE,
    MULTI,
    PAYLOAD,
    REPLACE,
    RESPONSE,
    message,
    pdu,
    tlv,
)
from servers import free_port, wait_for
from support import HAM, SPAM, certificate

from smsfilter.producer.review.picking import Review
from smsfilter.store.figures.counts import summed

REFUSED, BINARY = 0x45, bytes.fromhex("0270009cf1e28b00aa17c4d9")
LONG = (
    "We are all meeting at the usual place after work on Friday, and I hope that you can come "
    "along too. Let me know by tomorrow, and bring your sister if she is in town. Directions: "
)


@pytest.fixture
def centre(cleanup):
    return Centre(cleanup)


@pytest.fixture
def worker(taught):
    taught.client.rules.add("block", "domain", "evil.example")
    return taught.worker()


@pytest.fixture
def proxy(taught, centre, worker):
    proxy = taught.proxy(centre.port)
    worker.until_ready()
    return proxy


def parts(text, reference, size=100, first=2, **fields):
    data = text.encode("utf-16-be" if fields.get("coding") == 8 else "latin-1")
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    return [
        message(
            first + n, bytes([5, 0, 3, reference, len(pieces), n + 1]) + piece, esm=0x40, **fields
        )
        for n, piece in enumerate(pieces)
    ]


def test_spam_is_refused_and_all_else_passes_unchanged_and_in_order(taught, centre, proxy):
    client, spam = centre.connect(proxy), SPAM.encode("latin-1")
    passing = [
        message(2, HAM, more=tlv(0x1400, b"vendor") + b"\0"),
        pdu(0x00010200, 3, b"unknown"),
        message(4, BINARY, coding=4),
        message(5, b""),
        message(6, b"Mail me \x00 home, it costs \x1b\x655", coding=0),
        message(7, HAM, coding=8),
    ]
    refused = [
        message(10, SPAM),
        message(11, SPAM, coding=8),
        message(12, spam.replace(b"\xa3", b"\1"), coding=0xF1),
        message(13, b"", more=tlv(PAYLOAD, spam)),
        message(14, b"Hello ", more=tlv(PAYLOAD, b"evil.example " * 4000)),
        message(15, SPAM, esm=0x04),
        message(17, b"\0", coding=8, more=tlv(PAYLOAD, "see evil.example".encode("utf-16-be"))),
        message(16, b"\xf0" + spam, esm=0x40),
        *(message(20 + n, SPAM, command=kind) for n, kind in enumerate((DATA, MULTI, BROADCAST))),
        message(25, spam, coding=0xF5),
    ]
    mixed = [*refused[:3], *passing[:2], *refused[3:], *passing[2:]]
    statuses = dict(zip(mixed, client.statuses(*mixed), strict=True))
    assert [statuses[one] for one in refused] == [REFUSED] * len(refused)
    assert centre.got == [pdus.bind(), *passing]
    assert client.statuses(message(30, SPAM, command=REPLACE, coding=8, to="7")) == [REFUSED]

    records = taught.records()
    assert {"Mail me @ home, it costs €5", HAM, SPAM} <= {record["text"] for record in records}
    assert records[-1]["text"] == SPAM
    assert [records[0][name] for name in ("sender", "recipient", "customer")] == [
        "Shop",
        "+447700900123",
        "acme",
    ]
    assert outcomes(proxy) == {"outgoing blocked": 13, "outgoing passed": 5}
    assert not any(
        word in proxy.log.read_text() for word in ("secret", "Shop", "station", "447700")
    )


def test_incoming_spam_is_acknowledged_and_dropped(taught, centre, proxy):
    client = centre.connect(proxy)
    passing = [message(2, SPAM, command=DELIVER, esm=4), message(3, HAM, command=DELIVER)]
    centre.links[0].send(message(1, SPAM, command=DELIVER), *passing)
    assert [client.receive(), client.receive()] == passing
    client.send(own := pdu(DELIVER | RESPONSE, 3, b"\0", 0x64))
    wait_for(lambda: centre.got[1:] == [pdu(DELIVER | RESPONSE, 1, b"\0"), own])
    assert [record["verdict"] for record in taught.records()] == ["spam", "ham"]


def test_a_receipt_is_known_by_its_options_or_its_text_but_only_from_the_upstream(
    taught, centre, proxy
):
    taught.client.rules.add("block", "sender", "Shop")
    client, options = centre.connect(proxy), tlv(0x001E, b"id7\0") + tlv(0x0427, b"\2")
    text = "id:7 sub:001 dlvrd:001 submit date:3001310900 done date:3001310901 stat:DELIVRD err:000"
    receipts = [
        message(1, text, command=DELIVER, coding=0),
        message(2, text, command=DATA, coding=8),
        message(3, b"", command=DELIVER, more=options),
    ]
    centre.links[0].send(message(9, f"{SPAM} id:1 stat:DELIVRD", command=DELIVER), *receipts)
    assert [client.receive() for _ in receipts] == receipts
    assert (
        client.statuses(message(4, text, more=options), message(5, text, command=DATA))
        == [REFUSED] * 2
    )


def test_binary_is_not_scored_but_is_counted_and_its_parties_rules_apply(taught, centre, proxy):
    taught.client.rules.add("block", "sender", "Crook")
    sent = [message(n, BINARY, coding=4, sender=name) for n, name in enumerate(("Shop", "Crook"))]
    assert centre.connect(proxy).statuses(*sent) == [0, REFUSED]
    counts = summed(taught.client.counts(customer="acme"))
    assert {(c.verdict, c.reason, c.messages) for c in counts} == {
        ("unsure", "binary", 1),
        ("spam", "rule", 1),
    }
    assert not [
        one for one in Review(taught.store()).pick(300, random.Random(0)) if one.record.customer
    ]


def test_the_type_of_number_counts(taught, centre, proxy):
    taught.client.policy.set("region", "GB")
    for number in ("+4740612345", "07700900123"):
        taught.client.rules.add("block", "sender", number)
    senders = [("4740612345", 1), ("4740612345", 2), ("07700900123", 1), ("7700900123", 1)]
    sent = [message(n, HAM, sender=name, ton=ton) for n, (name, ton) in enumerate(senders)]
    assert centre.connect(proxy).statuses(*sent) == [REFUSED, 0, REFUSED, REFUSED]


def test_each_recipient_of_a_submit_multi_has_a_record_that_can_be_erased(taught, centre, proxy):
    client = centre.connect(proxy)
    taught.client.rules.add("allow", "recipient", "+447700900123")
    assert client.one_by_one(message(2, HAM, command=MULTI), message(3, SPAM, command=MULTI)) == [
        0,
        REFUSED,
    ]
    assert [record["recipient"] for record in taught.records()] == ["+447700900123", "a-list"] * 2
    taught.run("erase", "+447700900123", "--yes")
    assert [record.get("recipient") for record in taught.records()] == [None, "a-list"] * 2


def test_every_refusal_but_submit_sms_has_a_body(centre, proxy):
    client, bodies = (
        centre.connect(proxy),
        {4: b"", REPLACE: b"", DATA: b"\0", MULTI: b"\0\0", BROADCAST: b"\0"},
    )
    for command, body in bodies.items():
        client.send(message(2, SPAM, command=command))
        assert client.receive() == pdu(command | RESPONSE, 2, body, REFUSED)


def test_all_parts_of_a_dropped_incoming_message_are_in_its_record(taught, centre, proxy):
    centre.connect(proxy)
    scam = f"See evil.example/x today. {LONG}{LONG}"
    for number, part in enumerate(parts(scam, 1, command=DELIVER), 2):
        centre.links[0].send(part)
        wait_for(lambda number=number: len(centre.got) == number)
    assert [(record["text"], record["verdict"]) for record in taught.records()] == [(scam, "spam")]
    assert taught.entries("dead") == []


def test_ham_is_not_refused_for_an_abandoned_part_or_for_where_it_is_cut(taught, centre, proxy):
    client, ham = centre.connect(proxy), parts(LONG, 1)
    assert client.one_by_one(parts(f"{LONG[:100]} see evil.example", 1)[1], *ham) == [REFUSED, 0, 0]
    assert client.one_by_one(parts(f"see evil.example {LONG[:100]}", 1)[0], *ham) == [REFUSED, 0, 0]
    taught.client.rules.add("block", "domain", "paypal.co")
    assert client.one_by_one(*parts(f"{LONG[:90]} paypal.com then", 2)) == [0, 0]
    assert client.one_by_one(*parts(f"{LONG[:96]} notpaypal.co then", 3)[::-1]) == [0, 0]
    assert client.one_by_one(*parts(f"{LONG[:90]} paypal.co then", 4)) == [0, REFUSED]


def test_neither_a_burst_nor_a_backlog_switches_the_filter_off(taught, centre, worker):
    taught.client.rules.add("block", "sender", "Crook")
    proxy = taught.proxy(centre.port, deadline_s=1)
    worker.until_ready()
    clients = [centre.connect(proxy) for _ in range(10)]
    taught.client.send_many([f"{LONG * 6} {n}" for n in range(15_000)])
    burst = [message(n, f"{HAM} {n}", sender="Crook") for n in range(1000)]
    with ThreadPoolExecutor(10) as pool:
        statuses = pool.map(lambda client: client.statuses(*burst), clients)
    assert {status for theirs in statuses for status in theirs} == {REFUSED}
    assert outcomes(proxy) == {"outgoing blocked": 10_000}


def test_nothing_is_scored_or_slips_through_before_a_bind_succeeds(taught, centre, proxy):
    client = centre.connect(proxy, bound=False)
    wrong = pdus.bind("other", "wrong", 2)
    assert client.statuses(message(1, SPAM), wrong, message(3, HAM)) == [4, 0x0E, 4]
    assert (taught.records(), centre.got) == ([], [wrong])
    hasty = pdus.bind(sequence=4), pdus.bind("other", "wrong", 5), message(6, SPAM)
    assert client.statuses(*hasty) == [0, 0x0E, REFUSED]
    assert [record["customer"] for record in taught.records()] == ["acme"]


def test_a_long_message_is_decided_on_its_text_so_far_and_counts_once(taught, centre, proxy):
    client, scam = centre.connect(proxy), LONG[:110] + " evil.example/x " + LONG
    assert client.one_by_one(*parts(LONG + "😀", 1, size=121, coding=8)) == [0] * 3
    assert client.one_by_one(*parts(scam, 2), parts(scam, 2)[1]) == [0, *[REFUSED] * 4]
    assert client.statuses(*parts(scam, 3)) == [REFUSED] * 4
    # The same reference again, for another message, and over two binds.
    first, second = parts(LONG.upper(), 2, size=60)[:2], parts(LONG.upper(), 2, size=60)[2:]
    assert client.one_by_one(*first) + centre.connect(proxy).one_by_one(*second) == [0] * 3

    assert [r["text"] for r in taught.records()] == [LONG + "😀", scam, scam, LONG.upper()]
    counts = summed(taught.client.counts(customer="acme"))
    assert {count.verdict: count.messages for count in counts} == {"ham": 2, "spam": 2}
    texts = [r for r in taught.redis.hvals("{sms}:records") if "usual place" in r.lower()]
    assert len(texts) == 4  # So a `forget` leaves no part behind.


def test_a_refusal_outlasts_neither_its_message_nor_the_policy(taught, centre, proxy):
    client, scam = centre.connect(proxy), parts(f"{LONG[:100]} evil.example", 1)
    assert client.one_by_one(*scam, *parts(LONG, 1), *scam) == [0, REFUSED, 0, 0, 0, REFUSED]
    taught.client.policy.set("mode", "shadow")
    assert client.one_by_one(scam[1]) == [0]


def test_a_bind_can_follow_one_that_the_centre_does_not_know(centre, proxy):
    unknown = pdu(2, 1, pdus.bind()[16:])
    assert centre.connect(proxy, bound=False).one_by_one(unknown, pdus.bind(sequence=2)) == [3, 0]


@pytest.mark.slow
def test_a_centre_that_writes_before_it_reads_on_is_not_deadlocked(taught, cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    proxy, count = taught.proxy(listener.getsockname()[1]), 60_000
    client = Link(cleanup.enter_context(socket.create_connection(("127.0.0.1", proxy.port))))
    centre = Link(cleanup.enter_context(listener.accept()[0]))
    bulk = [pdu(0x00010200, n, b"x" * 500) for n in range(count)]
    Thread(target=client.send, args=bulk, daemon=True).start()
    with ThreadPoolExecutor() as pool:
        received = pool.submit(lambda: [client.receive() for _ in range(count)])
        time.sleep(1)  # Until the buffers towards it are full.
        centre.send(*bulk)
        assert [centre.receive() for _ in range(count)] == received.result() == bulk


def test_a_flood_of_long_messages_is_one_campaign_of_its_true_size(taught, centre, proxy):
    client = centre.connect(proxy)
    for n in range(10):
        client.one_by_one(*parts(f"{LONG}{n}", n, size=153))
    [campaign] = wait_for(lambda: [c for c in taught.client.campaigns.list() if c.size >= 10])
    assert (campaign.size, campaign.example[:-1]) == (10, LONG)
    taught.client.campaigns.label(campaign.id, "spam")
    assert client.one_by_one(*parts(f"{LONG}1", 99, size=153)) == [REFUSED] * 2


def test_it_fails_open(server, taught, centre, worker):
    proxy = taught.proxy(centre.port, deadline_s=3)
    client, spam = centre.connect(proxy), message(2, SPAM)
    worker.until_ready().process.send_signal(signal.SIGSTOP)
    client.send(spam, pdu(ENQUIRE, 3), pdu(pdus.UNBIND, 4))
    assert [pdus.header(client.receive())[2] for _ in range(3)] == [3, 2, 4]
    worker.kill()
    assert client.statuses(spam) == [0]
    server.kill()
    assert client.statuses(spam) == [0]
    assert (centre.got.count(spam), outcomes(proxy)) == (3, {"outgoing degraded": 3})
    assert httpx.get(proxy.metrics_url.replace("metrics", "healthz"), trust_env=False).is_success
    server.start()
    taught.worker().until_ready()
    assert client.statuses(spam) == [REFUSED]
    assert {event["cause"] for event in proxy.events("failing open")} == {
        "no verdict in time",
        "no worker is running",
        "Redis is unavailable",
    }

    wait_for(lambda: [r.get("was_delivered") for r in taught.records()] == [True, True, None])
    assert {record["verdict"] for record in taught.records()} == {"spam"}
    found = taught.run("find", "--customer", "acme").stdout
    assert ["delivered" in line for line in found.splitlines()] == [False, True, True]
    total = taught.json("report", "--customer", "acme")["total"]
    assert (total["messages"], total["spam"], total["delivered"]) == (3, 1, 2)
    for name in taught.verdict_ids()[-3:]:
        taught.client.label(name, "ham")
    taught.settle()
    assert taught.entries("released") == [{"id": taught.verdict_ids()[-1]}]


def test_when_either_side_closes_so_does_the_other(centre, proxy):
    client = centre.connect(proxy)
    client.send(last := message(2, HAM))
    client.socket.close()
    wait_for(lambda: centre.closed == 1)
    assert centre.got[-1] == last

    client, centre.answers = centre.connect(proxy), False
    client.send(message(3, HAM))
    centre.links[1].socket.shutdown(socket.SHUT_RDWR)
    assert client.receive() is None


def test_sigterm_finishes_what_is_in_flight_and_takes_no_more(centre, worker, proxy):
    client, centre.answers = centre.connect(proxy), False
    worker.process.send_signal(signal.SIGSTOP)
    client.send(ham := message(2, HAM), message(3, SPAM), pdu(ENQUIRE, 4))
    wait_for(lambda: len(centre.got) == 2)
    proxy.process.terminate()
    wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", proxy.port)))
    assert client.statuses(message(5, HAM)) == [0x58]
    worker.process.send_signal(signal.SIGCONT)
    assert pdus.header(client.receive())[1:] == (REFUSED, 3)
    wait_for(lambda: centre.got[2:] == [ham])
    centre.links[0].send(pdus.answer(ham))
    assert [client.receive(), client.receive()] == [pdus.answer(ham), None]
    assert proxy.process.wait(30) == 0
    assert "Traceback" not in proxy.log.read_text()


def test_bad_pdus_and_limits_touch_no_other_connection(taught, centre):
    proxy = taught.proxy(centre.port, "--max-connections", 2, "--idle-s", 2)
    good, rng = centre.connect(proxy), random.Random(0)
    for length in (0, 15, 70_001, 2**32 - 1):
        bad = centre.connect(proxy)
        assert centre.connect(proxy, bound=False).receive() is None
        assert bad.statuses(pdu(pdus.SUBMIT, 2, message(2, SPAM)[16:-1])) == [2]
        for _ in range(100):
            body = bytearray(message(3, HAM, esm=0x40, more=tlv(0x020C, b"12"))[16:])
            for _ in range(3):
                body[rng.randrange(len(body))] = rng.choice([0, 1, 5, 8, 255])
            assert bad.statuses(pdu(rng.choice([4, 7, MULTI, DATA]), 3, body)) in ([0], [2])
        assert good.statuses(message(2, HAM)) == [0]
        bad.send(length.to_bytes(4) + pdu(4, 9)[4:])
        assert [bad.receive(), bad.receive()] == [pdu(RESPONSE, 9, status=2), None]
        wait_for(lambda: len(proxy.events("closed")) == centre.closed == len(centre.links) - 1)
        assert good.statuses(pdu(ENQUIRE, 3)) == [0]
    good.send(message(4, HAM)[:20])
    assert good.receive() is None
    assert "Traceback" not in proxy.log.read_text()


@pytest.mark.slow
def test_a_worker_killed_under_load_loses_and_doubles_nothing(taught, centre, worker, proxy):
    client = centre.connect(proxy)
    sent = [message(n, f"{SPAM if n % 10 == 0 else HAM} {n}") for n in range(2, 20_000)]
    Thread(target=client.send, args=sent, daemon=True).start()
    replies = [pdus.header(client.receive()) for _ in range(3000)]
    worker.kill()
    replies += [pdus.header(client.receive()) for _ in sent[3000:]]
    statuses = {number: status for _, status, number in replies}
    assert {n % 10 for n, status in statuses.items() if status} == {0}
    assert centre.got[1:] == [one for one in sent if statuses[pdus.header(one)[2]] == 0]
    assert outcomes(proxy)["outgoing degraded"] > 0
    taught.drain()
    assert len(taught.records()) == len(sent)


@pytest.mark.slow
def test_tls_on_either_side(taught, cleanup):
    certificate()
    theirs = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="cert.pem")
    theirs.load_cert_chain("both.pem")
    theirs.verify_mode = ssl.CERT_REQUIRED
    centre, trusting = Centre(cleanup, theirs), ssl.create_default_context(cafile="cert.pem")
    own = "--tls-cert", "cert.pem", "--tls-key", "key.pem"
    proxy = taught.proxy(
        centre.port, *own, "--upstream-ca", "cert.pem", "--upstream-cert", "both.pem"
    )
    taught.worker().until_ready()
    assert centre.connect(proxy, trusting).statuses(message(2, SPAM), message(3, HAM)) == [
        REFUSED,
        0,
    ]
    assert proxy.stop() == 0
    assert "Traceback" not in proxy.log.read_text()

    proxy = taught.proxy(centre.port, "--upstream-tls")
    assert centre.connect(proxy, bound=False).receive() is None
    assert "certificate verify failed" in wait_for(lambda: proxy.events("turned"))[0]["cause"]


def test_with_no_upstream_a_client_is_closed_and_the_metrics_need_their_token(site, centre):
    proxy = site.proxy(free_port(), send_token="a-long-token")
    assert centre.connect(proxy, bound=False).receive() is None
    assert httpx.get(proxy.metrics_url, trust_env=False).status_code == 401
    token = {"Authorization": "Bearer a-long-token"}
    page = httpx.get(proxy.metrics_url, headers=token, trust_env=False).text
    assert 'smsfilter_smpp_turned_away_total{cause="upstream"} 1.0' in page


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--upstream", "centre"], 2, "HOST:PORT"),
        (["--upstream", "localhost:2775"], 2, "own address"),
        (["--upstream", "1", "--tls-cert", "none.pem"], 1, "No such file"),
        (["--upstream", "1", "--listen", "0", "--metrics", "0.0.0.0:0"], 1, "needs a token"),
    ],
)
def test_a_wrong_option_is_named(site, arguments, status, cause):
    assert cause in site.run("smpp", *arguments, status=status).stderr
