"""Asking a worker."""

import gc
import json
import signal
from concurrent.futures import ThreadPoolExecutor

from servers import wait_for

from smsfilter.store.processes import probes


def test_a_probe_gets_its_answer_though_another_thread_reconnects_meanwhile(site):
    store, worker = site.store(), site.worker().until_ready()
    worker.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(probes.ask, store, probes.Describe())
        wait_for(lambda: "cmdstat_publish" in site.redis.info("commandstats"))
        store.disconnect()
        gc.collect()
        calls = site.redis.info("commandstats")["cmdstat_time"]["calls"]
        wait_for(
            lambda: (
                asked.done() or site.redis.info("commandstats")["cmdstat_time"]["calls"] > calls + 3
            )
        )
        worker.process.send_signal(signal.SIGCONT)
    assert json.loads(asked.result())["lessons"] == 0
