"""Measure how throughput changes with more workers, and with a Redis cluster.

The cases are one, two and three workers on one Redis, and three namespaces on a cluster of three
nodes. Run this script with `python benchmarks/scaling.py`.
"""

import signal
import tempfile
import time
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from statistics import median

import corpora
import traffic
from redis.crc import key_slot
from rig import cpu_s
from servers import Server, WorkerProcess, free_port, wait_for
from tables import table

from smsfilter.producer import Client, Message

TOTAL, RUNS, SLOTS = 60_000, 3, 16384
ROWS = traffic.endless(corpora.load(corpora.SMS))


def work_off(clients, workers, servers, total, labelled_in_ten):
    """Queue `total` messages while the workers are frozen, then resume the workers and time them.

    Return the messages per second, and the µs of CPU per message in the workers and in Redis.
    """
    processes, share = [one.process for one in workers], total // len(clients)
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    for client in clients:
        client.send_many(
            Message(text, label=("ham", "spam")[spam] if n % 10 < labelled_in_ten else None)
            for n, (text, spam) in enumerate(islice(ROWS, share))
        )

    def clocks():
        return time.perf_counter(), *(sum(cpu_s(p.process) for p in g) for g in (workers, servers))

    before = clocks()
    for process in processes:
        process.send_signal(signal.SIGCONT)
    wait_for(lambda: not any(client.metrics().backlog for client in clients), 600)
    wall, *cpu = (end - start for start, end in zip(before, clocks(), strict=True))
    return total / wall, *(1e6 * seconds / total for seconds in cpu)


def cluster(stack, folder):
    """Start a Redis cluster of three primaries.

    Return the servers, and for each server the name of a namespace whose keys are stored on it.
    """
    servers, names, ports = [], [], [free_port() for _ in range(3)]
    for node, port in enumerate(ports):
        options = "--cluster-enabled", "yes", "--cluster-port", port
        servers.append(server := stack.enter_context(Server(folder / str(node), *options)))
        slots = range(node * SLOTS // 3, (node + 1) * SLOTS // 3)
        server.redis.execute_command("CLUSTER ADDSLOTSRANGE", slots[0], slots[-1])
        server.redis.execute_command("CLUSTER MEET", "127.0.0.1", servers[0].port, ports[0])
        names.append(next(f"n{n}" for n in count() if key_slot(f"n{n}".encode()) in slots))
    wait_for(lambda: all(s.redis.cluster("info")["cluster_state"] == "ok" for s in servers))
    return servers, names


def measure(workers_each, is_a_cluster=False):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers, names = (
            cluster(stack, folder)
            if is_a_cluster
            else ([stack.enter_context(Server(folder))], ["n"])
        )
        url = servers[0].url
        workers = [
            stack.enter_context(WorkerProcess(folder / f"{n}.log", redis_url=url, namespace=name))
            for n, name in enumerate(names * workers_each)
        ]
        clients = [stack.enter_context(Client(url, namespace=name)) for name in names]
        parts = clients, [worker.until_ready() for worker in workers], servers
        work_off(*parts, 10_000 * len(names), 10)
        runs = ([work_off(*parts, TOTAL, tenths) for _ in range(RUNS)] for tenths in (0, 1))
        return [f"{median(column):,.0f}" for found in runs for column in zip(*found, strict=True)]


if __name__ == "__main__":
    rows = {f"Workers: {workers}": measure(workers) for workers in (1, 2, 3)}
    rows["Three namespaces on three nodes"] = measure(1, is_a_cluster=True)
    cpu = ["worker µs", "server µs"]
    table("No text twice", ["unlabelled/s", *cpu, "a tenth labelled/s", *cpu], rows)
