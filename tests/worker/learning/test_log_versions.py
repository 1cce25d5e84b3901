"""A worker that meets a log entry from a later release."""

import hashlib

import pytest
from msgspec import msgpack
from support import HAM, SAMPLE

from smsfilter.store.learning.lessons import LOG_VERSION

POLICY = {"terms": {"spam_threshold": 0.9}}
LESSON = {"type": 1, "id": "a", "text": HAM, "label": "ham"}


def append(site, version, content):
    """Write an entry as a later release would."""
    state, content = site.redis.hgetall("{sms}:log:state"), msgpack.encode(content)
    chain = hashlib.sha1(state["chain"].encode() + content).hexdigest()
    head, total = int(state["head"]) + 1, int(state["total"]) + 1
    entry = {"version": version, "previous": state["chain"], "chain": chain, "total": total}
    with site.redis.pipeline() as both:
        both.xadd("{sms}:log", entry | {"content": content}, f"{head}-0")
        both.hset("{sms}:log:state", mapping={"head": head, "chain": chain, "total": total})
        both.execute()


def lessons(*steps):
    return {"type": "lessons", "policy": POLICY, "steps": steps}


def test_an_entry_that_is_known_is_learned(taught):
    append(taught, LOG_VERSION, lessons(LESSON))
    taught.drain()
    assert taught.metrics().learned == len(SAMPLE) + 1
    assert taught.store().redis.xrange("{sms}:log")[0][1][b"version"] == b"%d" % LOG_VERSION


@pytest.mark.parametrize(
    ("version", "content"),
    [
        (LOG_VERSION + 1, lessons(LESSON)),
        (LOG_VERSION, {"type": "a later kind"}),
        (LOG_VERSION, lessons(LESSON | {"a_later_field": 1})),
    ],
    ids=["version", "kind", "field"],
)
def test_a_worker_stops_at_an_entry_that_it_does_not_know(taught, version, content):
    worker = taught.worker().until_ready()
    append(taught, version, content)
    taught.client.send(HAM, id="waits")
    assert worker.process.wait(60) == 1
    assert worker.log.read_text().splitlines()[-1].endswith("upgrade smsfilter")
    assert "upgrade smsfilter" in taught.run("worker", "--drain", status=1).stderr
    assert (taught.client.verdict("waits"), taught.metrics().dead) == (None, 0)
    assert taught.redis.xlen("{sms}:in") == 1
