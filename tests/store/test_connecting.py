"""The embedded server, and servers that a URL names."""

import os
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
from servers import SMSFILTER, Server, WorkerProcess, environment, free_port, wait_for
from support import HAM, run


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


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_a_server_that_can_evict_is_refused(site, policy):
    site.redis.config_set("maxmemory-policy", policy)
    assert "noeviction" in site.run("learn", "ham", HAM, status=1).stderr


def test_a_server_that_forbids_config_works(site):
    site.redis.execute_command("ACL", "SETUSER", "default", "-config")
    site.client.send(HAM, id="a")
    site.drain()
    assert site.verdict_ids() == ["a"]
