"""The alert rules, the ACL and the compose file's Redis, each run by its own program."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import redis
import yaml
from servers import Server, free_port, wait_for
from support import HAM, ROOT, SAMPLE_FILE, Site, foreign, run

from smsfilter.store.server.embedded import find_program

ALERT_TESTS = ROOT / "tests" / "config" / "alerts_test.yml"
ACL = "".join((ROOT / "config" / name).read_text() for name in ("users.acl", "failover.acl"))
PASSWORDS = dict(re.findall(r"user (\w+) on >(\S+)", ACL))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_every_alert_fires():
    done = subprocess.run(
        ["promtool", "test", "rules", ALERT_TESTS], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    alerts = re.findall(r"alert: (\w+)", (ROOT / "config" / "alerts.yml").read_text())
    assert {*re.findall(r"alertname: (\w+)", ALERT_TESTS.read_text())} == {*alerts}


def start_with_acl(folder, cleanup, *options):
    """Start a server with the shipped users and an administrator."""
    Path("users.acl").write_text(f"{ACL}user admin on >admin ~* &* +@all\n")
    login = ("--masteruser", "replica", "--masterauth", PASSWORDS["replica"])
    quick_sync = ("--repl-diskless-sync-delay", 0)
    acl = ("--aclfile", Path("users.acl").resolve())
    server = cleanup.enter_context(Server(folder, *acl, *login, *quick_sync, *options))
    server.redis = redis.Redis(
        "127.0.0.1", server.port, username="admin", password="admin", decode_responses=True
    )
    return server


def one_server(folder, cleanup):
    server = start_with_acl(folder / "redis", cleanup)
    return server.url + "/0", server.redis


def cluster(folder, cleanup):
    """Two shards. The URL names a node that is down, and the one that lacks the namespace."""
    buses = free_port(), free_port()
    other, ours = nodes = [
        start_with_acl(
            folder / str(bus), cleanup, "--cluster-enabled", "yes", "--cluster-port", bus
        )
        for bus in buses
    ]
    other.redis.execute_command("CLUSTER", "ADDSLOTS", 0)
    ours.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", 1, 16383)
    ours.redis.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, buses[0])
    wait_for(lambda: all(node.redis.cluster("info")["cluster_state"] == "ok" for node in nodes))
    return f"redis+cluster://127.0.0.1:{free_port()},127.0.0.1:{other.port}", ours.redis


def sentinel(folder, cleanup):
    """A primary that a Sentinel has promoted, so that the failover's users have done their job."""
    old = start_with_acl(folder / "old", cleanup)
    new = start_with_acl(folder / "new", cleanup, "--replicaof", "127.0.0.1", old.port)
    wait_for(lambda: new.redis.info("replication")["master_link_status"] == "up")
    conf = (
        f"sentinel monitor main 127.0.0.1 {old.port} 1\n"
        "sentinel auth-user main sentinel\n"
        f"sentinel auth-pass main {PASSWORDS['sentinel']}\n"
    )
    watcher = cleanup.enter_context(Server(folder / "sentinel", "--sentinel", conf=conf))
    wait_for(lambda: watcher.redis.sentinel_failover("main"))
    wait_for(lambda: new.redis.info("replication").get("slave0", {}).get("state") == "online")
    return f"redis+sentinel://127.0.0.1:{watcher.port}/main", new.redis


def as_user(url, name):
    return url.replace("//", f"//{name}:{PASSWORDS[name]}@")


@pytest.mark.slow
@pytest.mark.parametrize("topology", [one_server, cluster, sentinel])
def test_each_user_of_the_acl_can_do_its_job_and_no_other(topology, tmp_path, cleanup):
    url, admin = topology(tmp_path, cleanup)
    worker, producer, reader = (
        Site(as_user(url, name), admin, tmp_path, cleanup)
        for name in ("worker", "producer", "reader")
    )

    admin.xgroup_create("{sms}:verdicts", "gateway", "$", mkstream=True)
    producer.run("produce", SAMPLE_FILE)
    producer.run("produce", SAMPLE_FILE)
    running = worker.worker(retention_messages=200, retention_rows=9, snapshot_lessons=50)
    producer.run("produce", SAMPLE_FILE, "--wait")
    producer.run("policy", "set", "region", "GB")
    producer.run("rules", "add", "block", "phrase", "a free prize", "--for", "0.1s")
    producer.client.rules.remove(producer.client.rules.add("allow", "sender", "MyBank").id)
    producer.client.label("unknown", "spam", reporter="1")
    producer.client.send_many(foreign(30))
    http = producer.serve(deadline_s=20)
    assert http.post("/v1/messages", json={"id": "a", "text": HAM}).json()["verdict"] == "ham"
    http.post("/v1/labels", json=[{"id": "a", "label": "forget"}, {"id": "b", "label": "ham"}])
    producer.client.label("a", "forget")
    worker.add(text=HAM, label="?")
    producer.settle()
    for path in ("/v1/metrics", "/v1/review", "/v1/dead", "/v1/messages/a", "/readyz", "/v1/rules"):
        assert http.get(path).status_code == 200
    assert http.post("/v1/explain", json={"text": HAM}).status_code == 200
    assert http.post("/v1/review", json={"id": "sent", "label": "ham"}).status_code == 202
    for path in ("/", "/messages", "/review?turn=1", "/report", "/rules?kind=block+sender&value=a"):
        assert http.get(path).status_code == 200
    assert http.get("/v1/export").is_success
    assert producer.json("erase", "+447700900123", "--yes")["done"]
    producer.client.send_many({"text": HAM, "sender": "a", "recipient": "b"} for _ in range(3))
    campaign = wait_for(lambda: [c for c in producer.client.campaigns.list() if c.recipients])[0]
    producer.client.campaigns.label(campaign.id, "spam")
    producer.client.label(campaign.example_id, "undo", scope="campaign")
    producer.settle()
    worker.run("model", "rebuild")
    assert worker.json("check", HAM)["verdict"] == "ham"
    assert not running.events("interrupted")
    denied = {entry["object"] for entry in admin.acl_log(1000)}
    assert not {name for name in denied if not name.startswith("client")}

    shown = reader.json("metrics")
    assert (shown["learned"], shown["workers"]) == (producer.metrics().learned, 1)
    assert "gateway" in reader.run("health").stdout
    assert "unknown label" in reader.run("dead", "list").stdout
    assert "GB" in reader.run("policy", "show").stdout
    assert "expired" in reader.run("policy", "history").stdout
    assert reader.json("rules", "list") == []
    assert campaign.id in reader.run("campaigns", "list").stdout
    assert reader.run("verdicts", "--last", 1).stdout
    assert reader.client.verdict("a").verdict == "ham"
    assert "refused" in reader.run("learn", "ham", HAM, status=1).stderr
    assert "refused" in producer.run("worker", "--drain", status=1).stderr


def test_a_server_with_the_acl_keeps_its_data_through_a_restart(tmp_path, cleanup):
    """Redis replays a script's writes from the append-only file with the default user's rights."""
    server = start_with_acl(tmp_path / "redis", cleanup)
    admin = server.redis
    producer = Site(as_user(server.url, "producer"), admin, tmp_path, cleanup)
    producer.run("produce", SAMPLE_FILE)
    producer.run("rules", "add", "block", "customer", "acme")
    before = {*admin.keys()}, admin.xlen("{sms}:in")

    server.kill()
    server.redis = redis.Redis("127.0.0.1", server.port)
    server.start()
    assert wait_for(lambda: ({*admin.keys()}, admin.xlen("{sms}:in"))) == before
    assert len(producer.json("rules", "list")) == 1
    for password in (None, "any"):
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", server.port, password=password).keys()


@pytest.mark.slow
def test_the_producers_commands_work_while_no_worker_runs(tmp_path, cleanup):
    """Commands that would ask a live worker then load the model, which takes more permissions."""
    url, admin = one_server(tmp_path, cleanup)
    worker, producer = (
        Site(as_user(url, name), admin, tmp_path, cleanup) for name in ("worker", "producer")
    )
    producer.run("produce", SAMPLE_FILE)
    worker.run("worker", "--drain")
    producer.client.send_many(
        {"text": HAM, "id": f"m{n}", "sender": "+447700900123", "customer": "acme"}
        for n in range(3)
    )
    producer.client.label("m0", "ham")
    producer.client.label("m2", "forget")
    worker.add(text=HAM, label="?")
    worker.run("worker", "--drain")

    producer.run("export", "labelled.csv")
    assert HAM in Path("labelled.csv").read_text(encoding="utf-8-sig")
    Path("hosts.txt").write_text("0.0.0.0 parcel-fee.example\n")
    Path("new.csv").write_text("label,text\nham,See you soon\nspam,Claim your prize\n")
    for command in (
        "produce new.csv",
        "policy set spam_threshold 0.8 --dry-run",
        "rules add block customer acme --dry-run",
        "rules import hosts.txt",
        "label m1 spam --campaign --dry-run",
        "find --id m1",
        "report",
        "customers list",
        "customers show acme",
        "customers dismiss acme --dry-run",
        "dead requeue --all",
    ):
        producer.run(*command.split())
    producer.run("erase", "+447700900123", "--yes")
    denied = {entry["object"] for entry in admin.acl_log(1000)}
    assert not {name for name in denied if not name.startswith("client")}


@pytest.mark.slow
def test_each_user_finds_a_clusters_right_node_from_a_plain_url(tmp_path, cleanup):
    url, admin = cluster(tmp_path, cleanup)
    for name in ("worker", "producer", "reader"):
        site = Site(as_user(f"redis://{url.rpartition(',')[2]}", name), admin, tmp_path, cleanup)
        assert site.store().redis.xlen("{sms}:in") == 0


@pytest.mark.slow
def test_a_cluster_that_refuses_a_user_says_what_it_refused(tmp_path, cleanup):
    _, admin = cluster(tmp_path, cleanup)
    admin.execute_command("ACL", "SETUSER", "worker", "-cluster|slots")
    url = f"redis+cluster://127.0.0.1:{admin.info()['tcp_port']},127.0.0.1:{free_port()}"
    said = run("worker", redis_url=as_user(url, "worker"), status=1).stderr
    assert re.search(r"refused a command: .*no permissions to run the 'cluster\|slots'", said)
    said = run("worker", redis_url=url.replace("//", "//worker:wrong@"), status=1).stderr
    assert "refused the user name or password" in said


def test_a_sentinel_that_refuses_a_user_says_what_it_refused(server, tmp_path, cleanup):
    conf = f"sentinel monitor main 127.0.0.1 {server.port} 1\nuser app on >pw +sentinel|master\n"
    watcher = cleanup.enter_context(Server(tmp_path / "sentinel", "--sentinel", conf=conf))
    hosts = f"127.0.0.1:{watcher.port},127.0.0.1:{free_port()}"
    url = f"redis+sentinel://{hosts}/main?sentinel_username=app&sentinel_password=pw"
    said = run("metrics", redis_url=url, status=1).stderr
    assert re.search(r"refused a command: Sentinel's user needs .*\+sentinel\|get-master", said)
    rest = ("+sentinel|get-master-addr-by-name", "+sentinel|sentinels", "+sentinel|slaves")
    watcher.redis.execute_command("ACL", "SETUSER", "app", *rest)
    run("learn", "ham", HAM, redis_url=url)


def test_the_compose_files_redis_gets_a_readable_configuration(tmp_path, cleanup):
    """Its command runs here with the image's paths replaced, and a stand-in for its entry point."""
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["redis"]
    *shell, script = service["command"]
    shutil.copy(ROOT / "config" / "redis.conf", "mounted.conf")
    Path("mounted.conf").chmod(0o600)
    script = script.replace("/etc/redis/redis.conf", "mounted.conf").replace("/tmp/", "./")
    script = script.replace("docker-entrypoint.sh redis-server", find_program())
    port = free_port()
    server = subprocess.Popen(
        [*shell, f"{script} --bind 127.0.0.1 --port {port}"], umask=0o077, stdout=subprocess.DEVNULL
    )
    cleanup.callback(server.wait)
    cleanup.callback(server.kill)
    client = redis.Redis("127.0.0.1", port, decode_responses=True)
    assert wait_for(lambda: client.config_get("appendfsync")) == {"appendfsync": "always"}
    assert Path(client.info()["config_file"]).stat().st_mode & 0o044 == 0o044
