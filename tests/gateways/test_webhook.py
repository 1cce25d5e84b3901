"""The example of an inbound webhook, run as its docstring says."""

import socket
import subprocess
import sys

import httpx
from servers import environment, free_port, wait_for
from support import HAM, ROOT, SPAM
from twilio.request_validator import RequestValidator

URL = "https://example.com/sms"


def test_only_signed_messages_that_are_no_spam_are_delivered(taught, cleanup):
    worker, port = taught.worker(), free_port()
    command = ["uvicorn", "--app-dir", ROOT / "examples", "twilio_webhook:app", "--port", str(port)]
    app = subprocess.Popen(
        [sys.executable, "-m", *command, "--log-level", "error"],
        env=environment(redis_url=taught.url, deadline_s=20)
        | {"TWILIO_AUTH_TOKEN": "token", "WEBHOOK_URL": URL},
        stdout=subprocess.PIPE,
        text=True,
    )
    cleanup.callback(app.kill)
    wait_for(lambda: not socket.socket().connect_ex(("127.0.0.1", port)))

    def post(name, text, token="token"):
        form = {"MessageSid": name, "From": "+15550001234", "To": "+15550009999", "Body": text}
        headers = {"X-Twilio-Signature": RequestValidator(token).compute_signature(URL, form)}
        url = f"http://127.0.0.1:{port}/sms"
        return httpx.post(url, data=form, headers=headers, trust_env=False, timeout=30).status_code

    worker.until_ready()
    sent = [("ham", HAM), ("spam", SPAM), ("picture", ""), ("forged", HAM, "guess")]
    assert [post(*one) for one in sent] == [200, 200, 200, 403]
    worker.kill()
    assert post("no-worker", SPAM) == 200
    app.terminate()
    assert app.communicate()[0].split()[1::2] == ["ham", "picture", "no-worker"]
