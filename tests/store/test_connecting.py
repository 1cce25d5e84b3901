"""The embedded server, and servers that a URL names."""

import os
import re
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
from servers import SMSFILTER, Server, WorkerProcess, environment, free_port, wait_for
from support import HAM, SAMPLE, run

from smsfilter.store.learning.snapshots import SnapshotLease
from smsfilter.worker.quarantine import Quarantine


@pytest.fixture(params=["short", pytest.param("a long name " * 12, marks=pytest.mark.slow)])
def data_dir(request, tmp_path):
    yield tmp_path / request.param
    run("stop", data_dir=tmp_path / request.param)


def connect(data_dir):
    return redis.Redis.from_url(run("url", data_dir=data_dir).stdout.strip(), decode_responses=True)


def test_commands_that_start_together_share_one_private_server(data_dir):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: run("learn", "ham", f"{HAM} {n}", data_dir=data_dir), range(4)))
    server = connect(data_dir)
    assert server.xlen("{sms}:in") == 4
    config = server.config_get("port", "appendfsync", "unixsocket")
    assert (config["port"], config["appendfsync"]) == ("0", "always")
    assert stat.S_IMODE(Path(config["unixsocket"]).parent.stat().st_mode) == 0o700


def test_the_data_outlives_a_stop_and_a_kill(data_dir):
    run("learn", "ham", HAM, data_dir=data_dir)
    assert "Stopped" in run("stop", data_dir=data_dir).stdout
    assert "not running" in run("stop", data_dir=data_dir).stdout
    run("learn", "ham", HAM, data_dir=data_dir)
    os.kill(connect(data_dir).info()["process_id"], signal.SIGKILL)
    assert connect(data_dir).xlen("{sms}:in") == 2


def test_ctrl_c_in_the_command_that_started_the_server_leaves_it_running(data_dir):
    with subprocess.Popen(
        [*SMSFILTER, "metrics", "--watch", "--json"],
        env=environment(data_dir=data_dir),
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as watcher:
        watcher.stdout.readline()
        server = connect(data_dir)
        os.killpg(watcher.pid, signal.SIGINT)
        assert watcher.wait() == 130
    assert server.ping()


@pytest.mark.slow
def test_a_running_worker_does_not_start_a_stopped_server_again(tmp_path, cleanup):
    cleanup.callback(run, "stop")
    worker = cleanup.enter_context(WorkerProcess(tmp_path / "log", data_dir=tmp_path / "data"))
    worker.until_ready()
    run("stop")
    wait_for(lambda: worker.events("interrupted"))
    assert "not running" in run("stop").stdout
    run("url")
    wait_for(lambda: worker.events("recovered"))


def test_with_no_server_program_the_install_line_is_printed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert " install " in run("metrics", status=1).stderr


@pytest.mark.slow
def test_a_password_and_tls(tmp_path, cleanup):
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem "
        "-subj /CN=localhost -addext subjectAltName=DNS:localhost",
        shell=True,
        check=True,
        capture_output=True,
    )
    port, cert = free_port(), tmp_path / "cert.pem"
    tls = ("--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", tmp_path / "key.pem")
    cleanup.enter_context(
        Server(tmp_path, *tls, "--tls-auth-clients", "no", "--requirepass", "hunter/2")
    )
    url = f"rediss://:hunter%2F2@localhost:{port}?ssl_ca_certs={cert}"

    outputs = [
        run("learn", "ham", HAM, redis_url=url),
        run("worker", "--drain", redis_url=url),
        run("url", redis_url=url),
        run("worker", redis_url=url.replace("%2F2", "3"), status=1),
        run("metrics", redis_url=url.partition("?")[0], status=1),
    ]
    assert " ham" in outputs[0].stdout
    assert len(run("verdicts", redis_url=url).stdout.splitlines()) == 1
    assert "refused the user name or password" in outputs[3].stderr
    assert "certificate" in outputs[4].stderr
    assert not any("hunter" in done.stdout + done.stderr for done in outputs)


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-random"])
def test_a_server_that_can_evict_any_key_is_refused(site, policy):
    site.redis.config_set("maxmemory-policy", policy)
    assert "noeviction" in site.run("learn", "ham", HAM, status=1).stderr


def test_a_volatile_policy_finds_nothing_to_evict(site):
    site.redis.config_set("maxmemory-policy", "volatile-lru")
    site.teach_sample()
    Quarantine(site.store()).start_try(["entry 1-0"])
    assert SnapshotLease(site.store()).acquire()
    assert site.redis.info("keyspace")["db0"]["expires"] == 0


@pytest.mark.parametrize("forbidden", ["-config", "-info", "-wait", "-info -wait"])
def test_a_server_that_forbids_some_commands_works(site, forbidden):
    site.redis.execute_command("ACL", "SETUSER", "default", *forbidden.split())
    site.client.send(HAM, id="a")
    site.drain()
    assert (site.verdict_ids(), site.metrics().duplicates) == (["a"], 0)


@pytest.mark.parametrize("rules", ["~* +@read", "~* +@all -@write", "%R~* +@all"])
def test_a_read_only_user_gets_the_metrics(taught, rules):
    taught.redis.execute_command("ACL", "SETUSER", "reader", "on", ">word", *rules.split())
    taught.client.send(HAM)
    shown = taught.json("metrics", redis_url=taught.url.replace("//", "//reader:word@"))
    assert (shown["learned"], shown["backlog"], shown["workers"]) == (len(SAMPLE), 1, 0)


def test_one_client_serves_hundreds_of_threads(server, site):
    with ThreadPoolExecutor(300) as pool:
        for _ in range(2):  # Unconnected at first.
            server.redis.client_pause(500)  # So that they all need a connection at once.
            assert len({*pool.map(site.client.send, [HAM] * 300)}) == 300
        assert site.metrics().backlog == 600
        assert [*pool.map(site.client.verdict, ["a"] * 300)] == [None] * 300


def test_a_worker_brings_back_a_server_that_died(tmp_path, cleanup):
    cleanup.callback(run, "stop")
    worker = cleanup.enter_context(WorkerProcess(tmp_path / "log", data_dir=tmp_path / "data"))
    server = connect(tmp_path / "data")
    worker.until_ready()
    for number in (1, 2):
        os.kill(server.info()["process_id"], signal.SIGKILL)
        wait_for(lambda number=number: len(worker.events("recovered")) == number)
    server.xadd("{sms}:in", {"id": "a", "text": HAM})
    assert wait_for(lambda: server.hget("{sms}:records", "a"))
    assert worker.events("the embedded Redis has died")


def cut_the_last_write(folder):
    [file] = folder.glob("appendonlydir/*.incr.aof")
    os.truncate(file, file.read_bytes().rindex(b"*1\r\n$5\r\nMULTI"))


@pytest.mark.parametrize(
    "damage",
    [
        cut_the_last_write,
        lambda folder: next(folder.glob("appendonlydir/*.incr.aof")).unlink(),
        lambda folder: next(folder.glob("appendonlydir/*.manifest")).unlink(),
        lambda folder: shutil.rmtree(folder / "appendonlydir"),
        lambda folder: folder.rename(folder.with_name("moved")),
    ],
    ids=["cut", "file", "manifest", "files", "folder"],
)
def test_a_server_that_has_lost_data_does_not_start(tmp_path, cleanup, damage):
    cleanup.callback(run, "stop")
    assert "starts empty" in run("learn", "ham", HAM).stderr
    run("stop")
    damage(tmp_path / "data" / "redis")
    for _ in range(2):
        assert re.search(r"has lost data: .* lacks [\d,]+ of", run("url", status=1).stderr)


def test_a_torn_write_is_reported_and_a_rewrite_is_no_loss(tmp_path, cleanup):
    cleanup.callback(run, "stop")
    run("learn", "ham", HAM)
    server = connect(tmp_path / "data")
    server.bgrewriteaof()
    wait_for(lambda: not list((tmp_path / "data").glob("redis/appendonlydir/*.1.*")))
    os.kill(server.info()["process_id"], signal.SIGKILL)
    with next((tmp_path / "data").glob("redis/appendonlydir/*.incr.aof")).open("ab") as file:
        file.write(b"*3\r\n$3\r\nSE")
    assert "last 10 bytes were dropped" in run("url").stderr
    assert server.xlen("{sms}:in") == 1


@pytest.mark.slow
def test_a_worker_says_when_the_data_folder_has_moved_and_serves_the_new_one(tmp_path, cleanup):
    for name in ("data", "moved"):
        cleanup.callback(run, "stop", data_dir=tmp_path / name)
    worker = cleanup.enter_context(WorkerProcess(tmp_path / "log", data_dir=tmp_path / "data"))
    worker.until_ready()
    (tmp_path / "data").rename(tmp_path / "moved")
    assert "moved or deleted" in wait_for(lambda: worker.events("interrupted"))[0]["cause"]
    assert "starts empty" in run("learn", "ham", HAM).stderr
    assert wait_for(lambda: run("verdicts").stdout)
