"""What earlier releases left in Redis. `tests/stored/make_dump.py` makes a dump for each."""

import json
import shutil
from unittest.mock import ANY

import pytest
from servers import Server
from stored import make_dump
from stored.files import make_dump as fed
from support import ROOT, Site

from smsfilter.producer.files.reader import MessageFile

DUMPS = sorted((ROOT / "tests" / "stored").glob("*.rdb"))


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
def dump(request):
    return request.param


@pytest.fixture
def server(dump, tmp_path, cleanup):
    (tmp_path / "redis").mkdir()
    shutil.copy(dump, tmp_path / "redis" / "dump.rdb")
    return cleanup.enter_context(Server(tmp_path / "redis", "--appendonly", "no"))


def test_the_first_release_has_a_dump():
    assert DUMPS[0].name == "v1.rdb"


def test_a_worker_goes_on_as_that_release_did(dump, server):
    """That is: it finishes the queue, labels old messages, and is fed the same file again."""
    expected = json.loads(dump.with_suffix(".json").read_text(encoding="utf-8"))
    stored = {name for name, r in server.redis.hgetall("{sms}:records").items() if '"score"' in r}
    for name, record in expected["records"].items():
        if name not in stored:  # Only the verdict: that release unlearned labels in part.
            record["score"] = ANY
    assert make_dump.go_on(server) == expected
    assert server.redis.llen("{sms}:records:order") == len(expected["records"])


def test_its_snapshots_and_dead_letters_can_still_be_used(server, tmp_path, cleanup):
    site = Site(server.url, server.redis, tmp_path, cleanup)
    assert [letter["id"] for letter in site.entries("dead")] == ["refused"]
    assert site.client.verdict("trusted").reason == "trusted sender"
    assert site.model().lessons == 126

    oldest = site.json("model", "snapshots")[-1]["name"]
    assert site.json("model", "rollback", oldest, **make_dump.SETTINGS)["lessons"] == 80
    site.client.send_many(make_dump.ROWS)
    site.drain(**make_dump.SETTINGS)
    assert site.model().lessons == len(make_dump.ROWS)


@pytest.mark.parametrize("dump", [ROOT / "tests" / "stored" / "files" / "v1.rdb"], ids=["files"])
@pytest.mark.parametrize("is_worker_first", [True, False])
def test_a_file_that_the_first_release_was_fed_is_known(server, tmp_path, cleanup, is_worker_first):
    site = Site(server.url, server.redis, tmp_path, cleanup)
    before = {(lesson.text, lesson.label) for lesson in site.model().memory}
    learned, settings = site.metrics().learned, {"retention_s": 4e9}
    if is_worker_first:
        site.drain(**settings)
    new = {"text": "A new row at the top", "label": "ham", "sender": "Sender0"}
    rows = [new, *fed.WAITING, *reversed(fed.ROWS)]
    site.run("produce", fed.write(tmp_path / "in.jsonl", rows))
    sent = {entry["id"]: entry["sender"] for entry in site.entries("in") if entry["text"] == "Ok"}
    assert sent == {name: site.record(name)["sender"] for name in sent}
    site.drain(**settings)
    after = {(lesson.text, lesson.label) for lesson in site.model().memory}
    assert after == before | {(row["text"], 0) for row in (new, *fed.WAITING)}
    assert (site.metrics().learned, site.metrics().dead) == (learned + 2, 0)
    assert fed.TEXTS[fed.FORGOTTEN] not in repr(site.redis.hvals("{sms}:records"))

    rows[-1] = rows[-1] | {"label": "ham" if rows[-1]["label"] == "spam" else "spam"}
    site.run("produce", fed.write(tmp_path / "in.jsonl", rows))  # Its record had expired.
    site.drain(**settings)
    assert (site.metrics().learned, len(site.model().memory)) == (learned + 3, len(fed.ROWS) + 1)

    expired_id = next(iter(MessageFile(str(fed.write(tmp_path / "old.jsonl", fed.ROWS))))).entry.id
    site.run("produce", "old.jsonl")
    site.client.label(expired_id, "forget")
    site.drain(**settings)
    assert fed.TEXTS[0] not in repr([site.redis.hvals("{sms}:records"), [*site.model().memory]])
