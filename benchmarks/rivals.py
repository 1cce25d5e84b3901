"""Run a minimal stream worker built on river, on Vowpal Wabbit or on no model at all.

    python benchmarks/rivals.py KIND worker

`throughput.py` compares the speed of these workers with smsfilter's. Like smsfilter's worker, each
one connects to SMSFILTER_REDIS_URL and logs "ready" when it has started.
"""

import json
import os
import sys

import msgspec
import redis
from pydantic import BaseModel

IN, VERDICTS, GROUP = "{sms}:in", "{sms}:verdicts", "workers"

_COMMIT = """
local entries, ids, verdicts, scores = unpack(cmsgpack.unpack(ARGV[1]))
for i, id in ipairs(ids) do
  redis.call('XADD', KEYS[2], '*', 'id', id, 'verdict', verdicts[i], 'score', scores[i])
end
redis.call('XACK', KEYS[1], 'workers', unpack(entries))
"""


class Message(BaseModel):
    id: str
    text: str
    label: str | None = None


def batches(client, size):
    client.xgroup_create(IN, GROUP, "0", mkstream=True)
    print(json.dumps({"event": "ready"}), flush=True)
    while True:
        for _, entries in client.xreadgroup(GROUP, "rival", {IN: ">"}, size, 1000):
            yield entries


def verdict(score):
    return "spam" if score >= 0.9 else "unsure" if score >= 0.5 else "ham"


def river_worker(client, size):
    """Run the kind of worker that a programmer would typically write with river and pydantic."""
    from peers import River
    from river import metrics, utils

    model, recall = River(), utils.Rolling(metrics.Recall(), window_size=1000)
    for entries in batches(client, size):
        writes = client.pipeline()
        for _, fields in entries:
            message = Message.model_validate(fields)
            score = model.score(message.text)
            if message.label:
                recall.update(message.label == "spam", score >= 0.9)
                model.learn(message.text, message.label == "spam")
            writes.xadd(VERDICTS, {"id": message.id, "verdict": verdict(score), "score": score})
        writes.hset("{sms}:metrics", "recall", recall.get())
        writes.xack(IN, GROUP, *(entry_id for entry_id, _ in entries))
        writes.execute()


def bare_worker(client, size, score_of):
    """Run a minimal worker that scores with `score_of`, and has no validation, records or metrics.

    For each batch, a single Lua script call writes the verdicts and acknowledges the entries.
    """
    script = client.register_script(_COMMIT)
    for entries in batches(client, size):
        scores = [score_of(fields) for _, fields in entries]
        columns = (
            [entry_id for entry_id, _ in entries],
            [fields["id"] for _, fields in entries],
            [*map(verdict, scores)],
            [f"{score:.6f}" for score in scores],
        )
        script([IN, VERDICTS], [msgspec.msgpack.encode(columns)])


def vowpal_wabbit_worker(client, size):
    from peers import VowpalWabbit

    model = VowpalWabbit()

    def score_of(fields):
        if "label" in fields:
            return model.score_and_learn(fields["text"], fields["label"] == "spam")
        return model.score(fields["text"])

    bare_worker(client, size, score_of)


KINDS = {
    "river": river_worker,
    "vowpal-wabbit": vowpal_wabbit_worker,
    "ceiling": lambda client, size: bare_worker(client, size, lambda _: 0.0),
}

if __name__ == "__main__":
    url = os.environ["SMSFILTER_REDIS_URL"]
    KINDS[sys.argv[1]](redis.Redis.from_url(url, decode_responses=True, protocol=2), 512)
