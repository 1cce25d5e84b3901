"""The interceptor script in Jasmin's own interceptord."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from pdus import BROADCAST, DELIVER, MULTI, PAYLOAD, message, tlv
from servers import WebProcess, environment, free_port, wait_for
from support import HAM, ROOT, SPAM

from smsfilter.gateways.smpp.pdu import MESSAGES, Pdu, Status

JASMIN = Path(sys.prefix, "jasmin", "bin")
REFUSED, LONG = [403, 0x45], f"{HAM}, then we can walk over together. " * 3
RECEIPT = f"id:7 sub:001 dlvrd:001 stat:DELIVRD err:000 text:{SPAM}"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not JASMIN.exists(), reason="run scripts/install-peers"),
]


def start_interceptord(cleanup, url):
    port = free_port()
    Path("i.cfg").write_text(f"[interceptor]\nbind = 127.0.0.1\nport = {port}\nlog_file = i.log\n")
    process = subprocess.Popen(
        [JASMIN / "python", JASMIN / "interceptord.py", "--config", "i.cfg"],
        env=environment(url=url, send_token="send-token"),
    )
    cleanup.callback(process.wait)
    cleanup.callback(process.terminate)  # It must release its lock.
    wait_for(lambda: not socket.socket().connect_ex(("127.0.0.1", port)))

    def ask(*cases):
        asker, script = Path(__file__).with_name("ask_jasmin.py"), ROOT / "gateways" / "jasmin.py"
        given = json.dumps([case.hex() if isinstance(case, bytes) else case for case in cases])
        command = [JASMIN / "python", asker, str(port), script]
        printed = subprocess.check_output(command, input=given, text=True, env={})
        return json.loads(printed.splitlines()[-1])

    return ask


def test_jasmins_smpp_stack_reads_every_response_of_the_proxys():
    known = MESSAGES - {BROADCAST, MULTI}  # It can read no response at all to these two.
    asked = [Pdu(command, 0, 1, b"") for command in known]
    replies = [pdu.reply(status).hex() for pdu in asked for status in Status]
    code = (
        "import io, sys; from smpp.pdu.pdu_encoding import PDUEncoder\n"
        "for raw in sys.argv[1:]: print(PDUEncoder().decode(io.BytesIO(bytes.fromhex(raw))).seqNum)"
    )
    printed = subprocess.check_output([JASMIN / "python", "-c", code, *replies], text=True, env={})
    assert printed.split() == ["1"] * len(replies)


def test_both_directions(taught, cleanup):
    taught.client.rules.add("block", "domain", "evil.example")
    taught.worker().until_ready()
    web = cleanup.enter_context(
        WebProcess("web.log", redis_url=taught.url, send_token="send-token", deadline_s=20)
    )
    ask, chinese = start_interceptord(cleanup, web.url), "六点在车站见 😀"
    scored = {
        "Mail me @ home, it is €5": ["Mail me @ home, it is €5", 0, "udh"],
        chinese: [chinese, 8, "udh"],
        HAM: message(1, HAM, command=DELIVER, coding=8),
        LONG: [LONG, 0, "udh"],
        LONG.upper(): [LONG.upper(), 8, "sar"],
        "é@¥è$£ok": message(1, b"\5\0\3\4\2\1ok", coding=0),  # With no flag, that is no header.
        "ok then": message(1, b"\5\0\3\4\1\1ok then", esm=0x40),
    }
    unscored = (
        message(1, SPAM, command=DELIVER, esm=4),
        message(1, RECEIPT, command=DELIVER),
        {"rate": SPAM},
    )
    assert ask(*scored.values(), *unscored) == ["routed"] * 10
    records = taught.records()
    assert [record["text"] for record in records] == [*scored]
    assert [(r["sender"], r["customer"]) for r in records[1:3]] == [
        ("Shop", "acme"),
        ("Shop", "carrier"),
    ]

    spam = [
        [SPAM, 0, "udh"],
        message(1, SPAM, command=DELIVER, coding=8),
        message(1, b"", more=tlv(PAYLOAD, SPAM.encode("latin-1"))),
        *([f"{LONG}evil.example/x", 0, split] for split in ("udh", "sar")),
    ]
    taught.client.policy.set("region", "GB")
    taught.client.rules.add("block", "sender", "+4740612345")
    spam += [message(1, SPAM, coding=coding) for coding in (4, 0x20, 0xF5)]
    spam += [message(1, b"\2\x70\0\x9c\xf1", coding=4, sender="4740612345")]
    assert ask(*spam) == [REFUSED] * 9
    cut = [b"\5\0\3\7\2\1" + f"{HAM} at evil.ex".encode(), b"\5\0\3\7\2\2ample/x"]
    assert ask(*(message(1, part, esm=0x40, command=DELIVER) for part in cut)) == [
        "routed",
        REFUSED,
    ]

    web.kill()
    assert ask(*spam[:2]) == ["routed"] * 2
    assert "smsfilter gave no verdict" in Path("i.log").read_text()
