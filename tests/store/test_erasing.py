"""A forget works whatever state the namespace is in."""

import shutil
import time

import pytest
from servers import Server
from stored.make_dump import SETTINGS
from support import HAM, ROOT, Site

from smsfilter.producer import BackloggedError, Client, Message, RedisUnavailableError
from smsfilter.worker import admin

SECRET = "My card number is secret"


def holds_the_secret(site):
    """Return the keys that a text is in, apart from the log and the snapshots, which age out."""
    held = {name: site.entries(name) for name in ("in", "dead")}
    held["records"] = site.redis.hvals("{sms}:records")
    return [name for name, content in held.items() if "secret" in repr(content)]


@pytest.mark.parametrize("limit", [{"max_early_labels": 2}, {"early_label_wait_s": 0.001}])
def test_a_waiting_forget_is_not_pushed_out(site, limit):
    site.client.label("a", "forget")
    site.drain()
    site.client.send_many(Message(id=f"other{n}", label="ham") for n in range(10))
    time.sleep(0.01)
    site.drain(**limit)
    assert site.metrics().dead >= 8
    site.client.send(SECRET, id="a", label="ham")
    site.drain()
    assert (holds_the_secret(site), len(site.model().memory)) == ([], 0)
    assert site.client.verdict("a")
    assert not site.redis.exists("{sms}:records:early:forgets")


def test_at_maxmemory(site):
    site.client.send(SECRET, id="a", label="ham")
    site.drain()
    site.redis.config_set("maxmemory", 1)
    with pytest.raises(RedisUnavailableError, match="memory"):
        Client(site.url, send_timeout_s=0).send(HAM)
    site.run("label", "a", "forget")
    site.drain()
    assert (holds_the_secret(site), len(site.model().memory)) == ([], 0)


@pytest.mark.parametrize("has_expired", [False, True])
def test_while_a_stalled_group_has_filled_the_backlog(site, has_expired):
    site.redis.xgroup_create("{sms}:in", "archive", "0", mkstream=True)
    site.client.send_many([Message(SECRET, "a"), *[HAM] * 3000, Message(SECRET, "a")])
    nameless = site.add(text=SECRET)
    site.add(id="a", text=SECRET, label="?")
    site.add(id="a", text="Another message, whose only copy is its dead letter")
    site.drain()
    site.drain(retention_messages=1 if has_expired else 5000)
    assert {"in", "dead"} <= {*holds_the_secret(site)}

    with Client(site.url, max_backlog=100, send_timeout_s=0) as client:
        with pytest.raises(BackloggedError):
            client.send(HAM)
        client.send_many(Message(id=name, label="forget") for name in ("a", nameless))
    site.drain(retention_messages=5000)
    assert holds_the_secret(site) == []
    assert [letter["text"][:7] for letter in site.entries("dead")] == ["Another"]
    assert site.redis.xlen("{sms}:in") == 3002

    site.client.send(SECRET, id="a")  # A retry that comes late.
    site.drain()
    assert (holds_the_secret(site), site.metrics().lost) == ([], 0)


@pytest.mark.parametrize("has_expired", [False, True])
def test_the_first_releases_lessons_are_erased_or_counted(tmp_path, cleanup, has_expired):
    (tmp_path / "old").mkdir()
    shutil.copy(ROOT / "tests" / "stored" / "v1.rdb", tmp_path / "old" / "dump.rdb")
    server = cleanup.enter_context(Server(tmp_path / "old", "--appendonly", "no"))
    site = Site(server.url, server.redis, tmp_path, cleanup)
    site.drain(**SETTINGS)
    old = len(site.model().memory)
    site.client.send_many([Message("New", label="ham"), Message("Late", "late")])
    site.client.label("late", "ham")
    site.drain(**SETTINGS)
    admin.rebuild(site.store())
    if has_expired:
        site.redis.delete("{sms}:records")

    told = site.json("erase", "MyBank", "--yes")
    site.drain(**SETTINGS)
    assert (told["lessons"], told["old_lessons"]) == ((0, old) if has_expired else (2, 0))
    assert ("--old-lessons" in repr(told["left"])) == has_expired
    if has_expired:
        assert site.json("erase", "MyBank", "--yes", "--old-lessons")["old_lessons"] == 0
        site.drain(**SETTINGS)
    texts = {lesson.text for lesson in site.model().memory}
    assert (len(texts), "Lunch at one?" in texts) == (2 if has_expired else old, False)
