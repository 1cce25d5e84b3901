"""Sentinel and Redis Cluster, each with its primary replaced in mid-stream."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import Server, Watched, free_port, wait_for
from support import HAM, SAMPLE, Site, labelled

from smsfilter.producer import Client, Message, RedisUnavailableError

pytestmark = pytest.mark.slow
QUICK_SYNC = ("--repl-diskless-sync-delay", 0)


def until_replicated(primary):
    wait_for(lambda: primary.redis.info("replication").get("slave0", {}).get("state") == "online")


@pytest.fixture
def pair(tmp_path, cleanup):
    primary = cleanup.enter_context(Server(tmp_path / "primary", *QUICK_SYNC))
    replica = cleanup.enter_context(
        Server(tmp_path / "replica", "--replicaof", "127.0.0.1", primary.port)
    )
    until_replicated(primary)
    return primary, replica


@pytest.fixture
def sentinel(tmp_path, cleanup):
    watched = cleanup.enter_context(Watched(tmp_path, 1, 1, sentinel_password="a+b %41&c"))
    url = watched.url.replace("//", f"//127.0.0.1:{free_port()},")
    return f"{url}?sentinel_password=a+b%20%2541%26c", *watched.servers


@pytest.fixture
def cluster(tmp_path, cleanup):
    options = ("--cluster-enabled", "yes", "--cluster-node-timeout", 1500, *QUICK_SYNC)
    buses = [free_port() for _ in range(4)]
    nodes = [
        cleanup.enter_context(Server(tmp_path / str(bus), *options, "--cluster-port", bus))
        for bus in buses
    ]
    *others, primary, replica = nodes

    def command(node, *words):
        return node.redis.execute_command("CLUSTER", *words)

    for epoch, (node, slots) in enumerate(
        zip(nodes, [(0, 0), (1, 1), (2, 16383)], strict=False), 1
    ):
        command(node, "ADDSLOTSRANGE", *slots)
        command(node, "SET-CONFIG-EPOCH", epoch)
    for node in nodes[1:]:
        command(node, "MEET", "127.0.0.1", nodes[0].port, buses[0])
    wait_for(lambda: command(replica, "REPLICATE", command(primary, "MYID")))
    until_replicated(primary)
    for node in nodes:
        wait_for(
            lambda node=node: (
                "cluster_state:ok" in command(node, "INFO") and "slave" in command(node, "NODES")
            )
        )
    return f"redis+cluster://127.0.0.1:{primary.port},127.0.0.1:{others[0].port}", primary, replica


@pytest.mark.parametrize("topology", ["sentinel", "cluster"])
def test_a_failover_loses_no_confirmed_message(topology, request, tmp_path, cleanup):
    url, primary, replica = request.getfixturevalue(topology)
    site = Site(url, replica.redis, tmp_path, cleanup)
    worker = site.worker("--batch-size", "7").until_ready()
    before, after = labelled(SAMPLE * 8), labelled(SAMPLE, "after")

    site.client.send_many(before)
    primary.kill()
    site.client.send_many(after)
    site.settle()

    assert sorted(site.verdict_ids()) == sorted(message.id for message in before + after)
    assert site.json("metrics")["learned"] == len(before + after)
    assert worker.stop() == 0
    assert worker.events("stopped")[0]["checksum"] == site.model().checksum()


@pytest.mark.parametrize(("replicas", "forbidden"), [(1, ""), (2, ""), (2, "-info"), (2, "-wait")])
def test_a_planned_failover_loses_nothing(replicas, forbidden, tmp_path, cleanup):
    watched = cleanup.enter_context(Watched(tmp_path, replicas))
    for server in watched.servers:
        rules = f"on nopass ~* &* +@all {forbidden}".split()
        server.redis.execute_command("ACL", "SETUSER", "app", *rules)
    # The URL names one Sentinel, and another leads the failover.
    url = f"redis+sentinel://app:any@127.0.0.1:{watched.sentinels[0].port}/main"
    site = Site(url, None, tmp_path, cleanup)
    site.worker().until_ready()
    idle, sent = cleanup.enter_context(Client(url)), []

    for number in range(100):
        if number == 20:
            wait_for(lambda: watched.sentinels[1].redis.sentinel_failover("main"))
        if number in (0, 50):
            sent.append(idle.send(HAM, label="ham"))
        sent += site.client.send_many([Message(HAM, f"m{number}", label="ham")])
        time.sleep(0.03)
    assert watched.primary is not watched.servers[0]
    site.redis = watched.redis
    site.settle()
    assert sorted(site.verdict_ids()) == sorted(sent)
    assert (site.metrics().learned, site.metrics().lost) == (len(sent), 0)


def cut_off(replica, primary):
    """Stop a replica from receiving writes, while it goes on answering everybody else."""
    before = primary.redis.info("replication")["connected_slaves"]
    replica.redis.config_set("masterauth", "wrong")
    replica.redis.config_set("masteruser", "nobody")
    replica.redis.client_kill_filter(_type="master")
    wait_for(lambda: primary.redis.info("replication")["connected_slaves"] == before - 1)


def until_each_lists(sentinels, count, condition):
    """Wait until each Sentinel lists exactly `count` replicas that meet `condition`."""

    def listed(sentinel):
        return sum(map(condition, sentinel.redis.sentinel_slaves("main")))

    wait_for(lambda: all(listed(sentinel) == count for sentinel in sentinels))


def is_too_silent_to_promote(replica):
    return replica["last-ok-ping-reply"] > 5000


def send_during(fault, url, primary):
    """Send a message, cause `fault` once the primary has had it for a while, and return its id."""
    with Client(url) as client, ThreadPoolExecutor() as pool:
        sending = pool.submit(client.send, HAM)
        wait_for(lambda: primary.redis.xlen("{sms}:in"))
        time.sleep(0.5)
        fault()
        return sending.result()


def input_ids(server):
    return {fields["id"] for _, fields in server.redis.xrange("{sms}:in")}


@pytest.mark.parametrize("topology", ["sentinel", "cluster"])
def test_a_message_survives_the_promotion_of_a_replica_that_was_cut_off(topology, request):
    url, primary, replica = request.getfixturevalue(topology)
    # CLUSTER SLOTS does not list a replica until that replica has received a write.
    primary.redis.set("{sms}:anything", 1)
    if topology == "cluster":
        wait_for(lambda: len(primary.redis.execute_command("CLUSTER", "SLOTS")[-1]) == 4)
    cut_off(replica, primary)
    sent = send_during(primary.kill, url, primary)
    wait_for(lambda: replica.redis.role()[0] == "master")
    assert sent in input_ids(replica)


@pytest.mark.parametrize("is_planned", [False, True])
def test_a_message_survives_when_sentinel_prefers_the_replica_that_lacks_it(
    is_planned, tmp_path, cleanup
):
    watched = cleanup.enter_context(Watched(tmp_path))
    old, _, preferred = watched.servers
    preferred.redis.config_set("replica-priority", 1)
    until_each_lists(watched.sentinels, 1, lambda one: one["slave-priority"] == 1)
    cut_off(preferred, old)
    sent = send_during(watched.fail_over if is_planned else old.kill, watched.url, old)
    wait_for(lambda: watched.primary is preferred)
    assert sent in input_ids(preferred)


def test_a_replica_that_cannot_be_promoted_does_not_confirm_for_one_that_can(tmp_path, cleanup):
    watched = cleanup.enter_context(Watched(tmp_path))
    old, staying, promoted = watched.servers
    # One replica goes on confirming the old primary's writes, and cannot be chosen.
    staying.redis.config_set("replica-priority", 0)
    staying.redis.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
    until_each_lists(watched.sentinels, 1, lambda one: one["slave-priority"] == 0)
    cut_off(promoted, old)
    sent = send_during(watched.fail_over, watched.url, old)
    assert watched.primary is promoted
    assert sent in input_ids(promoted)


def test_a_replica_that_sentinel_would_not_choose_does_not_hold_producers_up(tmp_path, cleanup):
    watched = cleanup.enter_context(Watched(tmp_path))
    primary, following, behind = watched.servers
    client = cleanup.enter_context(Client(watched.url))
    cut_off(behind, primary)
    client.send(HAM)  # This waits until the Sentinels have seen that `behind` is behind.

    impatient = cleanup.enter_context(Client(watched.url, send_timeout_s=0))
    assert impatient.send(HAM) in input_ids(following)

    behind.kill()
    following.kill()
    assert client.send(HAM) in input_ids(primary)


def test_a_frozen_replica_holds_producers_up_only_while_it_could_be_promoted(sentinel):
    url, primary, replica = sentinel
    replica.process.send_signal(signal.SIGSTOP)
    with Client(url) as client:
        assert client.send(HAM) in input_ids(primary)
    assert primary.redis.info("replication")["slave0"]["state"] == "online"


def test_nothing_is_called_sent_on_the_smaller_side_of_a_partition(tmp_path, cleanup):
    watched = cleanup.enter_context(Watched(tmp_path))
    for out_of_reach in watched.servers[1:] + watched.sentinels[1:]:
        out_of_reach.kill()
    until_each_lists(watched.sentinels[:1], 2, is_too_silent_to_promote)
    client = cleanup.enter_context(Client(watched.url, send_timeout_s=0))
    with pytest.raises(RedisUnavailableError, match="has not confirmed"):
        client.send(HAM)
    with pytest.raises(RedisUnavailableError, match=r"^the change is stored, but a replica"):
        client.rules.add("block", "customer", "acme")


def test_a_promotion_is_noticed_while_the_sentinel_that_made_it_is_stalled(tmp_path, cleanup):
    watched = cleanup.enter_context(Watched(tmp_path))
    client = cleanup.enter_context(Client(watched.url, send_timeout_s=0))
    watched.sentinels[1].process.send_signal(signal.SIGSTOP)
    watched.servers[2].kill()
    until_each_lists(watched.sentinels[::2], 1, is_too_silent_to_promote)
    assert client.send(HAM)  # A lost Sentinel and a lost replica are no failover.

    watched.servers[2].start()
    wait_for(lambda: watched.servers[2].redis.role()[3] == "connected")
    watched.servers[2].redis.replicaof("NO", "ONE")  # What the stalled one would have sent.
    with pytest.raises(RedisUnavailableError, match="promoted"):
        client.send(HAM)


@pytest.mark.parametrize("forbidden", ["-wait", "-info -wait"])
def test_where_wait_is_forbidden_a_message_is_written_once(pair, forbidden):
    primary, _ = pair
    primary.redis.execute_command(
        "ACL", "SETUSER", "app", "on", "nopass", "~*", "+@all", *forbidden.split()
    )
    with Client(primary.url.replace("//", "//app:any@")) as client:
        client.send(HAM)
    assert primary.redis.xlen("{sms}:in") == 1


def test_a_command_that_starts_during_a_failover_waits_for_it(sentinel, tmp_path, cleanup):
    url, primary, replica = sentinel
    primary.kill()
    Site(url, None, tmp_path, cleanup).run("learn", "ham", HAM)
    assert len(input_ids(replica)) == 1


def test_a_plain_url_of_any_cluster_node_finds_the_right_one(cluster):
    url, primary, _ = cluster
    with Client(f"redis://{url.rpartition(',')[2]}") as client:
        client.send(HAM)
    assert primary.redis.xlen("{sms}:in") == 1


def test_a_write_that_no_replica_confirms_is_not_called_sent(pair):
    primary, replica = pair
    replica.process.send_signal(signal.SIGSTOP)
    with (
        Client(primary.url, send_timeout_s=0) as client,
        pytest.raises(RedisUnavailableError, match=r"replica .* has not confirmed"),
    ):
        client.send(HAM)


def test_a_stalled_replica_does_not_cost_http_callers_their_verdicts(pair, tmp_path, cleanup):
    primary, replica = pair
    site = Site(primary.url, primary.redis, tmp_path, cleanup)
    site.worker().until_ready()
    http = site.serve(deadline_s=5)
    replica.process.send_signal(signal.SIGSTOP)
    answer = http.post("/v1/messages", json={"text": HAM}).json()
    assert (answer["degraded"], answer["queued"]) == (False, False)
