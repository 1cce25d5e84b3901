"""Finding, previewing, releasing, erasing, exporting and reporting, by command and over HTTP."""

import csv
import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import HAM, SAMPLE, SPAM, json_lines

from smsfilter.producer import Message
from smsfilter.producer.records.search import Found, Query, search
from smsfilter.worker import admin

ANN, BOB = "+447700900123", "+447700900456"


def found(site, **criteria):
    return [one.id for one in search(site.store(), Query(**criteria)) if isinstance(one, Found)]


def test_find_by_each_field_with_numbers_in_any_spelling(taught):
    hour_ago = int(1000 * time.time()) - 3_600_000
    taught.client.send_many(
        [
            Message(SPAM, "a", "07700 900123", recipient="00447700900456", customer="acme"),
            Message(SPAM, "b", "447700900123", sent_at=hour_ago),
            Message("Straße 5, call 020 7946 0958", "c", "MyBank", recipient=BOB),
            Message(HAM, "d", "+337700900123"),
        ]
    )
    taught.drain()
    assert found(taught, sender=ANN) == ["b", "a"]
    taught.client.policy.set("region", "GB")
    for criteria, ids in [
        ({"sender": "(07700) 900-123"}, "ba"),
        ({"sender": " MYBANK"}, "c"),
        ({"sender": "Bank"}, ""),
        ({"recipient": "07700900456"}, "ca"),
        ({"recipient": BOB, "customer": "acme", "verdict": "Spam"}, "a"),
        ({"text": "call STRASSE"}, "c"),
        ({"text": "+442079460958"}, "c"),
        ({"campaign": taught.record("b")["campaign"], "sender": ANN, "until": "30m"}, "b"),
        ({"sender": ANN, "since": "30m"}, "a"),
        ({"since": "2999-01-01"}, ""),
        ({"id": "d", "verdict": "spam"}, ""),
    ]:
        assert found(taught, **criteria) == [*ids], criteria

    [line] = json_lines(taught.run("find", "--sender", ANN, "--limit", 1, "--json").stdout)
    assert (line["id"], line["text"], line["sent_at"]) == ("b", SPAM, hour_ago)
    shown = taught.run("find", "--id", "a").stdout
    assert all(
        words in shown for words in ("blocked because the score reaches", "Towards spam", "acme")
    )
    assert "a time is" in taught.run("find", "--since", "lately", status=1).stderr


def test_pages_neither_skip_nor_repeat_while_records_come_and_go(site):
    http, ids = site.serve(), site.client.send_many(Message(HAM, f"m{n}") for n in range(1300))
    site.drain()
    pages = [http.get("/v1/messages", params={"limit": 600}).json()]
    site.client.send_many([HAM] * 100)
    site.drain(retention_messages=1350)
    while pages[-1]["before"] is not None:
        pages.append(http.get(f"/v1/messages?limit=600&before={pages[-1]['before']}").json())
    assert [one["id"] for page in pages for one in page["messages"]] == ids[:49:-1]
    assert http.get("/v1/messages?sendr=a").status_code == 422


def test_a_blocked_message_that_is_corrected_to_ham_is_released_once(taught):
    sent = [Message(SPAM, "a"), Message(SPAM, "b"), Message(HAM, "c"), Message(SPAM, "d")]
    taught.client.send_many([*sent, Message(id="d", label="ham")])
    taught.drain()
    taught.client.send_many(
        Message(id=n, label=word) for word in ("ham", "spam", "ham") for n in "ac"
    )
    taught.client.label("b", "ham", reporter=ANN)
    taught.drain()
    assert taught.entries("released") == [{"id": "d"}, {"id": "a"}]


def test_a_preview_says_what_the_change_then_does_and_changes_nothing(taught):
    texts = [f"{text.split('.')[0][:40]} a.com" for text, _ in SAMPLE]
    taught.client.policy.set("holds", "off")
    taught.client.policy.set("max_blocked_ham", 1)

    def blocked():
        ids = taught.client.send_many(Message(text, customer="acme") for text in texts)
        taught.drain()
        return sum(taught.client.verdict(name).verdict == "spam" for name in ids)

    before, history = blocked(), taught.client.policy.history()
    change = "policy", "set", "spam_threshold", 0.5, "--customer", "acme"
    lower = taught.json(*change, "--dry-run")
    rule = taught.run("rules", "add", "block", "domain", "a.com", "--dry-run").stdout
    assert f"{len(texts) - before} more would be blocked" in rule
    assert (taught.client.policy.history(), taught.client.rules.list()) == (history, [])
    taught.run(*change)
    assert (lower["messages"], lower["blocked_before"]) == (len(texts), before)
    assert lower["blocked"]["messages"] == blocked() - before > 0

    taught.worker().until_ready()
    shadow = taught.serve().post("/v1/policy/mode/preview", json={"value": "shadow"}).json()
    assert shadow["delivered"]["messages"] == shadow["blocked_before"] > before


def everything(site):
    """All that Redis and the model hold, apart from the log and the snapshots, which age out."""
    hashes = [site.redis.hgetall(f"{{sms}}:{key}") for key in ("records", "campaigns")]
    return repr([*hashes, site.entries("in"), site.entries("dead"), [*site.model().memory]])


@pytest.mark.parametrize("has_expired", [False, True])
def test_erase_leaves_nothing_of_a_number_and_all_of_the_others(site, has_expired):
    site.client.policy.set("region", "GB")
    site.client.send_many(
        [
            Message("secret from her", "sent", "07700 900123", "ham"),
            Message("secret for her", "received", "Shop", "spam", recipient="447700900123"),
            *[Message("a secret that she sends twice", sender=ANN)] * 2,
            Message("secret that she forwards", "forwarded", label="spam", reporter=ANN),
            Message("secret that she names", "named"),
            Message(id="named", label="spam", reporter=ANN),
            *(Message(id=name, label="spam") for name in ("forwarded", "named")),
            Message("his own", "his", BOB, "ham"),
        ]
    )
    site.add(text="secret, refused", sender=ANN, label="?")
    site.drain()
    _, before = admin.rebuild(site.store())
    site.drain(retention_messages=1 if has_expired else 100)
    site.client.send("secret that waits", recipient=ANN)
    site.client.label("not yet sent", "spam", reporter=ANN)

    assert "nothing was erased" in site.run("erase", ANN, status=1).stderr
    told = site.json("erase", "07700 900123", "--yes")
    counts = [told[name] for name in ("sent", "received", "reported", "waiting", "lessons")]
    assert counts == ([0, 0, 0, 2, 4] if has_expired else [3, 1, 2, 2, 4])
    assert (told["dead_letters"], told["campaign_examples"], told["done"]) == (1, 1, False)
    site.drain()
    admin.rollback(site.store(), before.name)
    assert [word for word in ("secret", "900123", "his own") if word in everything(site)] == [
        "his own"
    ]
    assert site.model().senders.known(ANN)[1:] == (0, 0)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "download.csv"])
def test_an_export_is_read_back_as_it_was_and_holds_no_formula(site, name):
    at = datetime(2025, 1, 31, 9, 0, 0, 123_000, UTC)
    texts = ["=1+1", "'=quoted", '@a, "b"\n\tc', "007", "مرحبا 😀"]
    messages = [
        Message(text, str(n), ANN, "spam", n == 1, "07700900456", "-acme", at)
        for n, text in enumerate(texts)
    ]
    site.client.send_many([Message("long ago", "old", label="ham"), *messages, HAM])
    site.drain(retention_messages=len(texts) + 1)
    if name == "download.csv":
        site.worker().until_ready()
        Path(name).write_bytes(site.serve().get("/v1/export").content)
    else:
        assert site.json("export", name)["exported"] == len(texts) + 1
        assert Path(name).stat().st_mode & 0o077 == 0
    if name.endswith("csv"):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in [*"=+-@"]]

    site.run("produce", name, "--namespace", "copy")
    site.drain(namespace="copy")
    fields = "text", "sender", "label", "audit", "recipient", "customer", "sent_at"
    for message in messages:
        copy, own = (
            json.loads(site.redis.hget("{copy}:records", message.id)),
            site.record(message.id),
        )
        assert [*map(copy.get, fields)] == [*map(own.get, fields)]
    assert site.json("model", "info", "--namespace", "copy")["lessons"] == len(texts) + 1


def test_a_report(taught):
    hostile = "<script>alert(1)</script>"
    sent = [Message(f"{SPAM} {hostile}", f"s{n}", customer=hostile) for n in range(3)]
    old = Message(SPAM, customer=hostile, sent_at=int(time.time()) - 9 * 86_400)
    taught.client.send_many([*sent, old, Message(HAM, "h", customer=hostile)])
    taught.drain()
    taught.client.send_many(
        [Message(id="s0", label="ham"), Message(id="s1", label="spam", audit=True)]
    )
    taught.drain()
    made = taught.json("report", "--customer", hostile)
    assert (made["total"]["messages"], made["total"]["spam"], made["records"]) == (4, 3, 4)
    assert (made["blocked_ham"], made["missed_spam"], len(made["campaigns"])) == (1, 0, 1)
    precisions = [made[kind][0] for kind in ("fair_quality", "quality")]
    assert [(p["part"], p["whole"], round(p["low"], 2)) for p in precisions] == [
        (1, 1, 0.05),
        (1, 2, 0.09),
    ]
    assert "95% interval" in taught.run("report").stdout
    taught.run("report", "--days", 30, "--out", "week.html")
    page = Path("week.html").read_text()
    assert ("<script" in page, "&lt;script" in page, "://" in page) == (False, True, False)


def test_a_second_reviewer_is_told_and_an_undo_takes_back_the_earlier_draws(taught):
    http = taught.serve()
    taught.client.send_many([Message(HAM, "m"), Message(HAM, "n")])
    taught.client.label("n", "ham")
    taught.drain()

    def answer(name, label, **more):
        return http.post("/v1/review", json={"id": name, "label": label} | more).status_code

    assert answer("m", "ham", audit=True, drawn_before=["sample200", "sample201"]) == 202
    assert [answer("m", "spam"), answer("m", "ham"), answer("n", "spam")] == [409, 202, 409]
    taught.drain()
    assert (taught.metrics().audit_window, answer("m", "spam")) == (3, 409)
    assert answer("m", "undo") == 202
    taught.drain()
    assert (taught.metrics().audit_window, taught.record("m").get("label")) == (0, None)
    assert ("label" in taught.record("sample200"), "audit" in taught.record("sample200")) == (
        True,
        False,
    )
    assert answer("m", "spam") == 202


def test_erasing_a_number_leaves_those_that_end_alike(taught):
    senders = ["07700 900123", ANN, "+447800900123", "+4915100900123"]
    taught.client.send(f"{HAM} 0", sender=senders[0], label="ham")
    taught.drain()
    taught.client.policy.set("region", "GB")
    taught.client.send_many(Message(f"{HAM} {n}", f"m{n}", senders[n], "ham") for n in (1, 2, 3))
    taught.drain()
    taught.redis.delete("{sms}:records")  # As if they had expired.
    taught.run("erase", ANN, "--yes")
    taught.drain()
    assert {lesson.sender for lesson in taught.model().memory} == {None, *senders[2:]}


def test_words_and_numbers_are_found_however_a_text_writes_them(site):
    numbers = ["07911\u00a0222333", "07911 - 222333", "07911/222333", "٠٧٩١١٢٢٢٣٣٣"]
    site.client.send_many(Message(f"ＣＡＬＬ cafe\u0301 {number}") for number in numbers)
    site.drain()
    assert len(found(site, text="call café +447911222333")) == len(numbers)


def test_a_preview_goes_by_the_rules_in_force(taught):
    taught.client.rules.add("block", "sender", "Baddy")
    taught.client.send_many(
        [Message(f"{SPAM} numbat", sender="Shop"), Message(HAM, sender="Baddy")]
    )
    taught.drain()
    taught.client.rules.remove(taught.client.rules.list()[0].id)
    taught.client.rules.add("block", "phrase", "numbat")
    allowed = taught.run("rules", "add", "allow", "sender", "Shop", "--dry-run").stdout
    blocked = taught.run("rules", "add", "block", "sender", "Baddy", "--dry-run").stdout
    assert "The same ones would be blocked" in allowed
    assert "1 more would be blocked" in blocked


def test_an_export_with_odd_cells_reads_back_as_the_same_messages(site):
    texts = ["a\r\nb", "a\rb", "1/2", "12:30", "TRUE"]
    site.client.send_many(Message(text, f" {n}.0 ", label="ham") for n, text in enumerate(texts))
    site.drain()
    site.run("export", "out.csv")
    assert all(f",'{text}," in Path("out.csv").read_text() for text in texts[2:])
    site.run("produce", "out.csv")
    site.drain()
    assert (len(site.verdict_ids()), site.entries("dead")) == (len(texts), [])


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ("acme", "initech"),
        ("x" * 64 + "acme", "x" * 64 + "initech"),
        ("x" * 64, "x" * 64 + "initech"),
    ],
    ids=["short", "long", "a prefix"],
)
def test_a_customers_report_has_nothing_of_another_who_uses_the_wording(site, mine, theirs):
    def sent(customer, brand, code, count):
        text = f"Your sign-in code is {code}. Never share it with anyone at all. Help: {brand}.com"
        return [Message(text, sender=f"{brand}{n}", customer=customer) for n in range(count)]

    site.client.send_many([*sent(theirs, "initech", 777111, 7), *sent(mine, "acme", 222333, 3)])
    site.drain()
    assert [one["size"] for one in site.json("report")["campaigns"]] == [10]

    made, http = site.json("report", "--customer", mine), site.serve()
    [campaign] = made["campaigns"]
    assert (made["total"]["messages"], campaign["size"], campaign["senders"]) == (3, 3, 3)
    assert (campaign["hosts"], campaign["customers"]) == ({"acme.com": 3}, {mine: 3})
    assert campaign["verdicts"] == {"unsure": 3}
    printed = site.run("report", "--customer", mine).stdout
    site.run("report", "--customer", mine, "--out", "report.html")
    pages = [http.get(path, params={"customer": mine}).text for path in ("/v1/report", "/report")]
    for shown in (json.dumps(made), Path("report.html").read_text(), *pages):
        assert ("is 222333" in shown, "is 777111" in shown, "initech" in shown) == (
            True,
            False,
            False,
        )
    assert "777111" not in printed


@pytest.mark.parametrize("has_expired", [False, True])
def test_feeding_an_export_back_changes_no_figure_of_the_report(taught, has_expired):
    def figures():
        made = taught.json("report")
        return [made[name] for name in ("blocked_ham", "missed_spam", "fair_quality", "quality")]

    if has_expired:  # The export then has the sample's lessons from the replay memory.
        taught.redis.delete("{sms}:records")
    taught.client.send_many(
        [Message(SPAM, "a"), Message(HAM, "b"), Message(SPAM, "c", label="spam")]
    )
    taught.drain()
    late = {"a": "ham", "b": "spam", "c": "ham"}
    taught.client.send_many(Message(id=name, label=label) for name, label in late.items())
    taught.drain()
    before = figures()
    assert before[:2] == [2, 1]

    taught.run("export", "out.csv")
    taught.run("produce", "out.csv")
    taught.drain()
    assert figures() == before
    assert "It was labelled ham later" in taught.run("find", "--id", "a").stdout
    assert "is_confirmed" not in taught.record("a")


@pytest.mark.parametrize("has_expired", [False, True])
def test_erase_takes_the_texts_that_contain_the_number(site, has_expired):
    site.client.send_many(
        [
            Message("secret: ring her on 07700 900123", "taught", BOB, "ham"),
            *[Message("a secret that is sent twice, from +44 7700 900-123", sender="Shop")] * 2,
            Message("Parcel 99077009001234 is here", "parcel", label="ham"),
        ]
    )
    site.add(text="secret, refused: 447700900123", label="?")
    site.add(body="secret, in the wrong field: 07700900123")
    site.drain()
    site.drain(retention_messages=1 if has_expired else 100)
    site.client.send("secret that waits for 00447700900123")

    said = site.run("erase", ANN, "--yes").stdout
    assert f"{0 if has_expired else 3} with the number in their text, 1 in the input" in said
    assert ("Dead letters: 2. Campaign examples: 1." in said, "apart" in said) == (True, False)
    site.drain()
    assert "secret" not in everything(site)
    assert [lesson.text[:6] for lesson in site.model().memory] == ["Parcel"]
    [noted] = site.client.policy.history()[-1:]
    assert ("@" in noted.by, "Dead letters: 2" in noted.change) == (True, True)
    assert "900123" not in repr(site.entries("policy:history"))


def test_erase_counts_what_it_leaves_and_names_the_command(site):
    site.client.send_many([Message("Hello", "sent", "80085"), Message("Your code: 80085", "code")])
    site.worker().until_ready()
    site.settle()
    said = site.run("erase", "80085", "--yes").stdout
    assert "Erased." not in said
    assert "only by chance: 1. `smsfilter erase NUMBER --doubtful`" in " ".join(said.split())
    assert ["text" in site.record(name) for name in ("sent", "code")] == [False, True]

    told = site.serve().post("/v1/erase", json={"number": "80085", "dry_run": True}).json()
    assert (told["doubtful"], len(told["left"])) == (1, 1)
    assert "Erased.\n" in site.run("erase", "80085", "--yes", "--doubtful").stdout
    assert "text" not in site.record("code")
    history = [entry.change for entry in site.client.policy.history()]
    assert ["by chance: 1" in line for line in history if "erased" in line] == [True, False]
