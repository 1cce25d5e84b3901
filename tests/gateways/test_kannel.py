"""A real Kannel as the client, and Net::SMPP as the message centre, all on loopback."""

import re
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote_plus

import httpx
import pytest
from links import outcomes
from servers import free_port, wait_for
from support import HAM, ROOT, SPAM, json_lines

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("bearerbox"), reason="run scripts/install-peers"),
]

CONF = """
group = core
admin-port = {admin}
admin-interface = 127.0.0.1
admin-password = secret
smsbox-port = {box}
smsbox-interface = 127.0.0.1
box-deny-ip = "*.*.*.*"
box-allow-ip = "127.0.0.1"

{smsc}
group = smsbox
bearerbox-host = 127.0.0.1
sendsms-port = {send}
sendsms-interface = 127.0.0.1

group = sendsms-user
username = app
password = secret
max-messages = 10
concatenation = true

group = sms-service
keyword = default
catch-all = true
max-messages = 0
get-url = "{application}/incoming/%a"
"""


class Kannel:
    def __init__(self, site, cleanup):
        self.called, self._cleanup, ports = [], cleanup, [free_port() for _ in range(4)]
        self._start("centre", "perl", Path(__file__).with_name("centre.pl"), ports[0], SPAM, HAM)
        wait_for(self.at_the_centre)
        self.proxy, self._application = site.proxy(ports[0]), self._serve_application()
        [smsc] = re.findall(r"group = smsc\n[^`]*", (ROOT / "docs" / "gateways.md").read_text())
        Path("kannel.conf").write_text(
            CONF.format(
                **dict(zip(("admin", "box", "send"), ports[1:], strict=True)),
                smsc=smsc.replace("2775", str(self.proxy.port)),
                application=self._application,
            )
        )
        self._start("bearerbox", "bearerbox", "kannel.conf")
        wait_for(lambda: self.proxy.events("bound"))
        self._start("smsbox", "smsbox", "kannel.conf")
        self._http = cleanup.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{ports[3]}", trust_env=False)
        )
        wait_for(self._answers)

    def send(self, to, text, **more):
        fields = {"username": "app", "password": "secret", "from": "Shop", "charset": "UTF-8"}
        receipts = {"dlr-mask": 19, "dlr-url": f"{self._application}/receipt/{to}/%d"}
        fields |= {"to": to, "text": text} | receipts | more
        assert self._http.get("/cgi-bin/sendsms", params=fields).status_code == 202

    def at_the_centre(self):
        return json_lines(Path("centre.log").read_text().rpartition("\n")[0])

    def _answers(self):
        with suppress(httpx.TransportError):
            return self._http.get("/").status_code

    def _start(self, name, *command):
        with Path(f"{name}.log").open("w") as log, Path(f"{name}.err").open("w") as errors:
            process = subprocess.Popen([*map(str, command)], stdout=log, stderr=errors)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _serve_application(self):
        called = self.called

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                called.append(unquote_plus(self.path))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        ThreadingHTTPServer.request_queue_size = 1000
        server = self._cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=server.serve_forever, daemon=True).start()
        self._cleanup.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"


def test_long_ucs_2_and_escaped_messages_receipts_and_incoming_ones(taught, cleanup):
    taught.client.rules.add("block", "domain", "evil.example")
    taught.worker().until_ready()
    kannel, long = Kannel(taught, cleanup), f"{HAM}, then we can walk over together. " * 4
    delivered = {"101": "Lunch is €5 [each], mail me @ home", "102": long, "103": f"{long}😀"}
    for to, text in delivered.items():
        kannel.send(to, text, coding=2 * (to == "103"))
    kannel.send("201", SPAM)
    kannel.send("202", SPAM, coding=2)
    kannel.send("203", f"{long}evil.example/x")
    kannel.send("999", HAM)

    # 1 is a receipt that says delivered, and 16 the centre's refusal.
    expected = {f"/receipt/{to}/1" for to in delivered} | {"/receipt/201/16", "/receipt/202/16"}
    wait_for(lambda: expected | {f"/incoming/{HAM}"} <= {*kannel.called})
    records = wait_for(lambda: len(found := taught.records()) == 9 and found)
    texts = {record["recipient"]: record["text"].strip() for record in records}
    assert {to: texts[to] for to in delivered} == {to: t.strip() for to, t in delivered.items()}
    submits = [one for one in kannel.at_the_centre() if "to" in one]
    assert {"101": 1, "102": 2, "103": 4}.items() <= Counter(one["to"] for one in submits).items()
    assert not any(one["to"] in ("201", "202") or b"evil".hex() in one["hex"] for one in submits)
    assert not any("WINNER" in path for path in kannel.called)
    assert outcomes(kannel.proxy)["incoming blocked"] == 1
    assert {record["customer"] for record in records} == {"acme"}


def test_a_worker_that_is_killed_under_load(taught, cleanup):
    worker, numbers = taught.worker().until_ready(), [str(n) for n in range(10_000, 12_000)]
    kannel = Kannel(taught, cleanup)
    with ThreadPoolExecutor(8) as pool:
        sending = [pool.submit(kannel.send, to, f"{HAM} {to}", **{"dlr-mask": 0}) for to in numbers]
        wait_for(lambda: len(kannel.at_the_centre()) > 300)
        worker.kill()
    assert {one.result() for one in sending} == {None}
    wait_for(lambda: len(kannel.at_the_centre()) > len(numbers))
    assert kannel.proxy.stop() == 0
    assert sorted(one["to"] for one in kannel.at_the_centre()[1:]) == numbers
