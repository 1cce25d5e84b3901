"""The alert rules, the ACL and the compose file's Redis, each run by its own program."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import redis
import yaml
from servers import Server, free_port, wait_for
from support import HAM, ROOT, SAMPLE_FILE, Site, foreign

from smsfilter.store.embedded import find_program

ALERT_TESTS = ROOT / "tests" / "config" / "alerts_test.yml"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_every_alert_fires():
    done = subprocess.run(
        ["promtool", "test", "rules", ALERT_TESTS], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    alerts = re.findall(r"alert: (\w+)", (ROOT / "config" / "alerts.yml").read_text())
    assert {*re.findall(r"alertname: (\w+)", ALERT_TESTS.read_text())} == {*alerts}


@pytest.mark.slow
def test_each_user_of_the_acl_can_do_its_job_and_no_other(tmp_path, cleanup):
    acl = (ROOT / "config" / "users.acl").read_text()
    Path("users.acl").write_text(f"{acl}user admin on >admin ~* &* +@all\n")
    server = cleanup.enter_context(Server(tmp_path / "redis", "--aclfile", tmp_path / "users.acl"))
    admin = redis.Redis(
        "127.0.0.1", server.port, username="admin", password="admin", decode_responses=True
    )
    worker, producer, reader = (
        Site(server.url.replace("//", f"//{name}:{password}@") + "/0", admin, tmp_path, cleanup)
        for name, password in re.findall(r"user (\w+) on >(\S+)", acl)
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
