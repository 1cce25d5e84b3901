"""Serve `POST /v1/sms`, which takes a message as the raw bytes that a gateway gets over SMPP."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from pydantic import AfterValidator, BaseModel, Field

from smsfilter.producer.clients.answers import Answer
from smsfilter.producer.sms.coding import Alphabet
from smsfilter.producer.sms.decider import LONGEST_WAIT_S
from smsfilter.producer.sms.payload import Place, Sms, read_payload, with_type_of_number
from smsfilter.store.messages.message import Name
from smsfilter.web.access import may_teach
from smsfilter.web.api import json_response
from smsfilter.web.schemas import REFUSALS, AnswerOut

router = APIRouter(responses=REFUSALS)

_Byte = Annotated[int, Field(ge=0, le=255)]


class PartIn(BaseModel):
    """Holds one SMS, or one part of a multipart message, as raw SMPP bytes in hex."""

    hex: Annotated[str, AfterValidator(lambda digits: bytes.fromhex(digits).hex())]
    data_coding: _Byte = 0
    udhi: bool = Field(
        False, description="True if the bytes in `hex` begin with a user data header."
    )
    sar: tuple[Annotated[int, Field(ge=0, lt=2**16)], _Byte, _Byte] | None = Field(
        None,
        description=(
            "For a part of a multipart message, SMPP's `sar_msg_ref_num`, "
            "`sar_total_segments` and `sar_segment_seqnum`, in that order."
        ),
    )


class SmsIn(BaseModel):
    """Holds one or more parts of one message. Any remaining parts may come in later requests."""

    parts: list[PartIn] = Field(min_length=1, max_length=255)
    alphabet: Alphabet = Field(
        "gsm", description="The character set of parts whose `data_coding` is 0."
    )
    sender: Name | None = None
    recipient: Name | None = None
    customer: Name | None = None
    sender_ton: _Byte = Field(
        0, description="The sender's SMPP type of number (TON). 1 means an international number."
    )
    recipient_ton: _Byte = 0
    has_port: bool = Field(
        False,
        description=(
            "True if the message has an SMPP `destination_port`, which addresses it to "
            "an application on the phone."
        ),
    )
    wait_s: float = Field(
        LONGEST_WAIT_S,
        gt=0,
        le=LONGEST_WAIT_S,
        description=(
            "The longest time to wait for a verdict while the workers are busy, in seconds."
        ),
    )


@router.post("/v1/sms", response_model=AnswerOut, dependencies=[Depends(may_teach)])
async def send_sms(body: SmsIn, request: Request) -> Response:
    """Get the verdict of a message given as raw SMPP bytes.

    A part of a multipart message gets the verdict of the text that has arrived so far.
    """
    sender = body.sender and with_type_of_number(body.sender, body.sender_ton)
    recipient = body.recipient and with_type_of_number(body.recipient, body.recipient_ton)
    payloads = [
        read_payload(
            bytes.fromhex(part.hex),
            part.data_coding,
            body.alphabet,
            has_header=part.udhi,
            place=Place(*part.sar) if part.sar else None,
            has_port=body.has_port,
        )
        for part in body.parts
    ]
    batch = [Sms(payload, sender, recipient, body.customer) for payload in payloads]
    answers: list[Answer] = await request.app.state.decider.answers(batch, body.wait_s)
    return json_response(
        next((answer for answer in answers if answer.verdict == "spam"), answers[-1])
    )
