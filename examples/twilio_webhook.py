"""An inbound webhook for Twilio that keeps spam out of your application.

pip install twilio
export TWILIO_AUTH_TOKEN=... WEBHOOK_URL=https://example.com/sms
uvicorn --app-dir examples twilio_webhook:app
"""

import os
from urllib.parse import parse_qsl

from fastapi import FastAPI, HTTPException, Request, Response
from twilio.request_validator import RequestValidator
from twilio.twiml.messaging_response import MessagingResponse

from smsfilter.producer import AsyncClient

app, spam_filter = FastAPI(), AsyncClient()
validator = RequestValidator(os.environ["TWILIO_AUTH_TOKEN"])
# `URL` must be the webhook's address exactly as it is set in Twilio, because Twilio computes each
# request's signature from that address. The URL of the incoming request cannot be used, since a
# proxy may have rewritten it.
URL = os.environ["WEBHOOK_URL"]


def deliver(message: dict[str, str]) -> None:
    """Pass on a message that was not blocked. Replace this body with a call to your application."""
    print("delivered", message["MessageSid"], flush=True)


@app.post("/sms")
async def inbound(request: Request) -> Response:
    body = (await request.body()).decode(errors="replace")
    message = dict(parse_qsl(body, keep_blank_values=True))
    if not validator.validate(URL, message, request.headers.get("X-Twilio-Signature", "")):
        raise HTTPException(403, "this is not from Twilio")
    answer = await spam_filter.decide(
        message.get("Body", ""),
        # With Twilio's message id as the filter's id, a retried webhook gets the same verdict, and
        # you can label the message by that id later.
        id=message["MessageSid"],
        sender=message.get("From"),
        recipient=message.get("To"),
    )
    if answer.verdict != "spam":
        deliver(message)
    return Response(str(MessagingResponse()), media_type="text/xml")
