import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from servers import SMSFILTER, WebProcess, environment, wait_for
from support import HAM, ROOT, SAMPLE, SPAM

SEND, TEACH = ({"Authorization": f"Bearer {name}-token"} for name in ("send", "teach"))


def test_messages_get_verdicts_and_labels(taught):
    taught.worker().until_ready()
    http, before = taught.serve(deadline_s=20), taught.metrics()
    one = http.post("/v1/messages", json={"id": "a/1", "text": SPAM}).json()
    assert (one["verdict"], one["degraded"], one["score"]) == (
        "spam",
        False,
        taught.client.verdict("a/1").score,
    )
    many = http.post(
        "/v1/messages", json=[{"text": HAM, "id": 7}, {"text": SPAM, "label": "spam"}]
    ).json()
    assert ([found["verdict"] for found in many], many[0]["id"]) == (["ham", "spam"], "7")

    assert http.post("/v1/labels", json={"id": "a/1", "label": "ham"}).status_code == 202
    wait_for(lambda: http.get("/v1/messages/a/1").json()["label"] == "ham")
    assert http.post("/v1/messages", json={"id": "a/1", "text": SPAM}).json() == one
    assert http.post("/v1/messages", json={"id": "a/1", "text": HAM}).status_code == 409
    assert http.get("/v1/messages/unknown").status_code == 404

    metrics = wait_for(
        lambda: (found := http.get("/v1/metrics").json())["fp"] == before.fp + 1 and found
    )
    assert metrics["history"][-1]["updated_at"] <= metrics["updated_at"]
    assert http.get("/readyz").status_code == 200
    assert {"/v1/messages", "/v1/labels"} <= http.get("/openapi.json").json()["paths"].keys()

    with ThreadPoolExecutor(50) as pool:
        texts = [text for text, _ in SAMPLE]
        answers = list(
            pool.map(lambda text: http.post("/v1/messages", json={"text": text}).json(), texts)
        )
    assert [taught.record(answer["id"])["text"] for answer in answers] == texts
    assert not any(answer["degraded"] for answer in answers)


def test_a_label_for_a_forgotten_message_is_refused_alone(taught):
    taught.worker().until_ready()
    taught.client.label("sample0", "forget")
    taught.settle()
    labels = [
        {"id": "sample0", "label": "ham"},
        {"id": "sample1"},
        {"id": "sample1", "label": "undo"},
    ]
    reply = taught.serve().post("/v1/labels", json=labels).json()
    assert (reply["queued"], [one["index"] for one in reply["refused"]]) == (1, [0, 1])
    assert "forgotten" in reply["refused"][0]["reason"]
    taught.settle()
    assert taught.metrics().dead == 0


def test_a_failing_filter_never_stops_a_message(server, taught):
    http = taught.serve(deadline_s=0.5, max_backlog=2)

    def send(name):
        response = http.post("/v1/messages", json={"id": name, "text": SPAM})
        assert response.status_code == 200
        return tuple(response.json()[field] for field in ("verdict", "degraded", "queued"))

    assert send("no worker") == send("second") == ("unsure", True, True)
    assert send("backlog full") == ("unsure", True, False)
    assert http.get("/readyz").status_code == 503
    server.process.send_signal(signal.SIGSTOP)
    assert send("frozen") == ("unsure", True, False)
    server.kill()
    assert send("down") == ("unsure", True, False)
    assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/v1/metrics")] == [
        200,
        503,
        503,
    ]
    assert http.post("/v1/labels", json={"id": "a", "label": "ham"}).status_code == 503
    assert "smsfilter_redis_up 0.0" in http.get("/metrics").text

    server.start()
    taught.drain()
    assert send("no worker") == ("spam", False, True)
    taught.redis.config_set("maxmemory", 1000)
    assert (send("no worker"), send("no memory")) == (
        ("spam", False, True),
        ("unsure", True, False),
    )


def test_sending_and_teaching_take_separate_tokens(taught):
    http = taught.serve(send_token="send-token", teach_token="teach-token", deadline_s=0.05)
    calls = {
        ("POST", "/v1/messages", "text"): [401, 401, 200, 200],
        ("POST", "/v1/messages", "text label"): [401, 401, 403, 200],
        ("POST", "/v1/labels", "id label"): [401, 401, 403, 202],
        ("POST", "/v1/review", "id label"): [401, 401, 403, 202],
        ("GET", "/v1/review", ""): [401, 401, 403, 200],
        ("GET", "/v1/review/outlook", ""): [401, 401, 403, 200],
        ("GET", "/v1/messages", ""): [401, 401, 403, 200],
        ("GET", "/v1/report", ""): [401, 401, 403, 200],
        ("GET", "/v1/export", ""): [401, 401, 403, 503],
        ("POST", "/v1/erase", "number"): [401, 401, 403, 422],
        ("GET", "/messages", ""): [401, 401, 401, 200],
        ("GET", "/v1/dead", ""): [401, 401, 403, 200],
        ("GET", "/v1/metrics", ""): [401, 401, 200, 200],
        ("GET", "/metrics", ""): [401, 401, 200, 200],
        ("GET", "/healthz", ""): [200] * 4,
    }
    for (method, path, fields), statuses in calls.items():
        body = dict.fromkeys(fields.split(), "ham") or None
        callers = ({}, {"Authorization": "Bearer wrong"}, SEND, TEACH)
        assert [
            http.request(method, path, json=body, headers=h).status_code for h in callers
        ] == statuses, path
    texts = [http.get("/v1/messages/sample0", headers=h).json()["text"] for h in (SEND, TEACH)]
    assert texts == [None, SAMPLE[0][0]]


def test_beyond_loopback_it_needs_a_token(site):
    assert "needs a token" in site.run("serve", "--host", "0.0.0.0", status=1).stderr
    assert (
        "must differ"
        in site.run("serve", send_token="one-token", teach_token="one-token", status=1).stderr
    )


def status_of(http, request):
    with socket.create_connection((http.base_url.host, http.base_url.port), 30) as connection:
        with suppress(ConnectionError):  # The server may refuse before it has read everything.
            connection.sendall(request)
        return int(connection.recv(12)[9:])


def test_headers_over_64_kib_are_refused_however_they_are_made_up(site):
    http, start = site.serve(), b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    for size, status in [(65_536, 200), (65_537, 431), (200_000, 431)]:
        request = (start + b"X: ").ljust(size - 4, b"a") + b"\r\n\r\n"
        assert status_of(http, request) == status
    assert status_of(http, start + b"X: a\r\n" * 20_000 + b"\r\n") == 431
    assert status_of(http, start.replace(b"z", b"z?" + b"a" * 100_000) + b"\r\n") == 431
    post = (
        start.replace(b"GET /healthz", b"POST /v1/messages")
        + b"Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    assert status_of(http, post + b"2\r\n[]\r\n0\r\nX: " + b"a" * 200_000 + b"\r\n\r\n") == 431

    # Neither a body nor a connection's earlier requests count.
    for _ in range(3):
        batch, headers = [{"text": "a " * 5000}] * 20, {"X": "a" * 60_000}
        assert http.post("/v1/messages", json=batch, headers=headers).status_code == 200
    assert "Traceback" not in (site.folder / "serve.log").read_text()


def test_another_site_can_neither_read_nor_teach(taught):
    http, label = taught.serve(), {"id": "sample0", "label": "forget"}
    for headers in (
        {"Origin": "http://other.example"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
    ):
        assert http.post("/v1/labels", json=label, headers=headers).status_code == 403
        assert http.get("/v1/messages/sample0", headers=headers).status_code == 403
    assert (
        http.post("/v1/labels", json=label, headers={"Content-Type": "text/plain"}).status_code
        == 415
    )
    assert "frame-ancestors 'none'" in http.get("/").headers["content-security-policy"]
    assert taught.metrics().backlog == 0


def test_a_bad_body_gets_a_4xx_that_names_the_field(site):
    http = site.serve()
    for body, status, named in [
        (b"{}", 422, "text"),
        (b'{"text": 5}', 422, "text"),
        (b'{"text": "a", "sender": "\\ud800"}', 422, "sender"),
        (b'{"text": "%s"}' % (b"x" * 16385), 422, "text is too long"),
        (b'{"text": "a", "id": "%s"}' % (b"x" * 513), 422, "id is too long"),
        (b"[%s]" % b",".join([b'{"text": "a"}'] * 1001), 422, "at most 1000"),
        (b'{"text": ', 422, "JSON"),
        (b"[" * 100_000, 400, "body"),
        (b" " * 3_000_000, 413, "larger than"),
        (iter([b" " * 100_000] * 30), 413, "larger than"),
    ]:
        response = http.post(
            "/v1/messages", content=body, headers={"Content-Type": "application/json"}
        )
        assert (response.status_code, named in response.text) == (status, True), response.text
        assert len(response.text) < 500
    review = b'{"id": "a", "label": "Ham", "drawn_before": ["\\ud83d"]}'
    response = http.post("/v1/review", content=review, headers={"Content-Type": "application/json"})
    assert [problem["loc"] for problem in response.json()["detail"]] == [
        ["body", "drawn_before", 0]
    ]
    assert site.metrics().backlog == 0


def test_a_bad_item_of_a_list_fails_alone(taught):
    taught.worker().until_ready()
    http = taught.serve(deadline_s=20)
    body = (
        b'[{"text": "%s \\ud83d"}, {"id": "b", "text": "b", "label": "maybe"}, 5, {}, {"text": ""}]'
    ) % SPAM.encode()
    answers = http.post("/v1/messages", content=body, headers={"Content-Type": "application/json"})
    first, *bad, empty = answers.json()
    assert (first["verdict"], empty["degraded"], bad[0]["id"]) == ("spam", False, "b")
    assert {(one["verdict"], one["degraded"], one["queued"]) for one in bad} == {
        ("unsure", True, False)
    }
    assert [one["reason"].partition(":")[0] for one in bad[::2]] == ["label", "text"]
    assert not http.post("/v1/messages", json={"text": ""}).json()["degraded"]

    labels = [{"id": "a"}, {"id": first["id"], "label": "ham"}]
    queued = http.post("/v1/labels", json=labels).json()
    assert (queued["queued"], [one["index"] for one in queued["refused"]]) == (1, [0])
    assert http.post("/v1/labels", json=labels[:1]).status_code == 422


def test_a_tried_text_is_explained_and_neither_kept_nor_counted(server, taught):
    http = taught.serve()
    assert http.post("/v1/explain", json={"text": SPAM}).status_code == 503
    taught.worker().until_ready()
    answer = http.post("/v1/explain", json={"text": SPAM}).json()
    assert answer["score"] == taught.model().assess([SPAM])[0].score
    assert "".join(piece["text"] for piece in answer["pieces"]) == SPAM
    assert taught.metrics().scored == taught.redis.hlen("{sms}:records") == len(SAMPLE)
    on_disk = b"".join(path.read_bytes() for path in server.folder.glob("appendonlydir/*"))
    assert (b"{sms}:in" in on_disk, b"09098790000" in on_disk) == (True, False)


def test_prometheus_gets_every_figure_that_the_alerts_use(taught):
    taught.client.label("sample200", "ham", audit=True)
    taught.client.send(SPAM, label="spam", audit=True)
    taught.client.send_many({"text": SPAM, "customer": "acme"} for _ in range(20))
    taught.redis.xgroup_create("{sms}:verdicts", "gateway", "0")
    taught.drain()
    http = taught.serve(deadline_s=0.05)
    http.post("/v1/messages", json={"text": HAM})
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    assert samples["smsfilter_recall"] == taught.metrics().recall
    assert (samples["smsfilter_backlog"], samples["smsfilter_degraded_total"]) == (1, 1)
    groups = yaml.safe_load((ROOT / "config" / "alerts.yml").read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    used = {name for rule in rules for name in re.findall(r"smsfilter_\w+", rule["expr"])}
    assert "smsfilter_audit_recall_high" in used
    assert {name for name in used if "smpp" not in name} <= samples.keys()


@pytest.mark.slow
def test_the_demo_serves_live_traffic_and_cleans_up(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    command = [*SMSFILTER, "demo", "--serve", "--port", "0"]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(
                found[0] for line in demo.stdout if (found := re.search(r"http://[\d.:]+", line))
            )
            wait_for(
                lambda: (
                    httpx.get(f"{url}/v1/metrics", trust_env=False).json()["learned"] > len(SAMPLE)
                )
            )
        finally:
            demo.send_signal(signal.SIGINT)
    assert list((tmp_path / "tmp").iterdir()) == []


def connect(http, cleanup, sent):
    caller = socket.create_connection((http.base_url.host, http.base_url.port), timeout=30)
    cleanup.enter_context(caller).sendall(sent)
    return caller


HEAD = b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HALF_AN_UPLOAD = HEAD + b"Content-Length: 2000000\r\n\r\n" + b" " * 140_000


@pytest.mark.slow
def test_slow_requests_are_cut_off_and_idle_connections_are_not(site, cleanup):
    http = site.serve(deadline_s=0.05)
    idle = connect(http, cleanup, healthz := b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    slow = [connect(http, cleanup, sent) for sent in [HEAD, *[HALF_AN_UPLOAD] * 20]]
    assert http.post("/v1/messages", json={"text": HAM}).status_code == 200
    assert {caller.recv(12) for caller in slow} == {b"HTTP/1.1 408"}
    assert http.post("/v1/messages", json=[{"text": "x" * 16000}] * 100).status_code == 200
    assert b"ok" in idle.recv(4096)
    idle.sendall(healthz)
    assert idle.recv(12) == b"HTTP/1.1 200"
    assert "Traceback" not in (site.folder / "serve.log").read_text()


def test_a_slow_upload_does_not_hold_up_a_stop(site, tmp_path, cleanup):
    web = cleanup.enter_context(WebProcess(tmp_path / "web.log", redis_url=site.url))
    http = cleanup.enter_context(httpx.Client(base_url=web.url, trust_env=False, timeout=30))
    slow = connect(http, cleanup, HALF_AN_UPLOAD)
    http.get("/healthz")
    assert web.stop() == 0
    assert slow.recv(12) == b""  # Closed by the stop, and not refused for being slow.


def test_a_flood_of_texts_to_try_starves_no_other_route(site):
    http, worker = site.serve(), site.worker().until_ready()
    worker.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(60) as pool:
        tries = [pool.submit(http.post, "/v1/explain", json={"text": HAM}) for _ in range(60)]
        wait_for(lambda: sum(one.done() for one in tries) >= 40)
        assert http.get("/v1/metrics").status_code == 200
        worker.process.send_signal(signal.SIGCONT)
    assert [one.result().status_code for one in tries].count(429) >= 30


@pytest.mark.parametrize("trouble", ["never up", "killed", "unsafe"])
def test_prometheus_gets_an_answer_whatever_is_wrong_with_redis(server, site, trouble):
    if trouble == "unsafe":
        site.redis.config_set("maxmemory-policy", "allkeys-lru")
    if trouble == "never up":
        server.kill()
    http = site.serve()
    if trouble == "killed":
        assert "smsfilter_redis_up 1.0" in http.get("/metrics").text
        server.kill()
    answer = http.get("/metrics")
    assert (answer.status_code, "smsfilter_redis_up 0.0" in answer.text) == (200, True)
