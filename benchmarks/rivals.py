"""The workers that ours is measured against.

    python benchmarks/rivals.py KIND worker

Each takes SMSFILTER_REDIS_URL, and logs "ready" as ours does.
"""

import json
import os
import sys

import msgspec
import redis
from pydantic import BaseModel

IN, VERDICTS, GROUP = "{sms}:in", "{sms}:verdicts", "workers"

_CEILING = """
local rows = cmsgpack.unpack(ARGV[1])
for _, id in ipairs(rows) do
  redis.call('XADD', KEYS[2], '*', 'id', id, 'verdict', 'ham', 'score', '0.0', 'model', '0')
end
redis.call('XACK', KEYS[1], 'workers', unpack(rows))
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


def river_worker(client, size):
    """What one would write with river, pydantic and redis-py."""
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
            verdict = "spam" if score >= 0.9 else "unsure" if score >= 0.5 else "ham"
            writes.xadd(VERDICTS, {"id": message.id, "verdict": verdict, "score": score})
        writes.hset("{sms}:metrics", "recall", recall.get())
        writes.xack(IN, GROUP, *(entry_id for entry_id, _ in entries))
        writes.execute()


def ceiling(client, size):
    """Read, write a verdict and acknowledge, with no model and no records."""
    script = client.register_script(_CEILING)
    for entries in batches(client, size):
        script([IN, VERDICTS], [msgspec.msgpack.encode([entry_id for entry_id, _ in entries])])


KINDS = {"river": (river_worker, 512), "river-single": (river_worker, 1), "ceiling": (ceiling, 512)}

if __name__ == "__main__":
    work, batch_size = KINDS[sys.argv[1]]
    url = os.environ["SMSFILTER_REDIS_URL"]
    work(redis.Redis.from_url(url, decode_responses=True, protocol=2), batch_size)
