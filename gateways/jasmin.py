"""This Jasmin interceptor script blocks spam in both directions, by asking `smsfilter serve`.

Copy this file to Jasmin's machine: docs/gateways.md has the steps. If anything goes wrong, the
message is delivered.

Jasmin runs a script with separate globals and locals, so a function cannot see the file's other
top-level names. The script therefore has one top-level function, with all imports inside it.
"""


def is_spam(routable: object) -> bool:
    """Return whether the filter blocks the message that Jasmin is about to route."""
    import http.client
    import json
    import logging
    import os
    from typing import Any
    from urllib.parse import urlsplit

    # Set the filter's URL, the token and the alphabet in the environment of Jasmin's interceptord,
    # or edit the defaults.
    address = os.environ.get("SMSFILTER_URL", "http://127.0.0.1:8000")
    token = os.environ.get("SMSFILTER_SEND_TOKEN", "")
    # `alphabet` is the encoding of messages whose data_coding is 0.
    alphabet = os.environ.get("SMSFILTER_ALPHABET", "gsm")
    timeout_s = 2

    def as_bytes(value: bytes | str | None) -> bytes:
        return value.encode() if isinstance(value, str) else value or b""

    def as_name(value: bytes | str | None) -> str:
        return (value.decode("latin-1") if isinstance(value, bytes) else value or "")[:128]

    def as_part(params: dict[str, Any]) -> dict[str, object]:
        # The `smpp.pdu` package is always available here, because Jasmin itself depends on it.
        from smpp.pdu.pdu_encoding import DataCodingEncoder

        # data_coding is a number if the message came by Jasmin's HTTP API, and otherwise an object.
        coding = params.get("data_coding") or 0
        features = getattr(params.get("esm_class"), "gsmFeatures", ())
        sar = [params.get(f"sar_{n}") for n in ("msg_ref_num", "total_segments", "segment_seqnum")]
        data = as_bytes(params.get("short_message")) + as_bytes(params.get("message_payload"))
        return {
            "hex": data.hex(),
            "data_coding": coding
            if isinstance(coding, int)
            else DataCodingEncoder().encode(coding)[0],
            "udhi": any(feature.name == "UDHI_INDICATOR_SET" for feature in features),
            "sar": None if None in sar else sar,
        }

    def type_of_number(params: dict[str, Any], name: str) -> int:
        # Return 1 if the phone number is marked as international, and otherwise 0. Ignore the mark
        # (the type of number, or TON) if the message came by Jasmin's HTTP API, because it then
        # comes from the connector's settings and not from the sender.
        is_from_http = isinstance(params.get("data_coding"), int)
        return int(getattr(params.get(name), "name", "") == "INTERNATIONAL" and not is_from_http)

    def is_receipt(pdu: Any) -> bool:
        from jasmin.protocols.smpp.operations import SMPPOperationFactory

        kind = getattr(pdu.params.get("esm_class"), "type", None)
        if kind and kind.name not in ("DEFAULT", "CONVERSATION_ABORT"):
            return True
        has_text = pdu.params.get("short_message", b"") is not None
        return has_text and SMPPOperationFactory().isDeliveryReceipt(pdu) is not None

    def ask(routable: Any) -> bool:
        pdus, user = [routable.pdu], getattr(routable, "user", None)
        # Collect all parts of the message. Jasmin's HTTP API splits a long text into PDUs that are
        # linked by `nextPdu`.
        while hasattr(pdus[-1], "nextPdu"):
            pdus.append(pdus[-1].nextPdu)
        params = pdus[0].params
        # Do not check price queries or delivery receipts. Jasmin runs this script for price queries
        # too, and a price query is recognised by its misspelt parameter `source_add`.
        if "source_add" in params or (not user and is_receipt(pdus[0])):
            return False
        body = {
            "parts": [as_part(pdu.params) for pdu in pdus],
            "alphabet": alphabet,
            "sender": as_name(params.get("source_addr")),
            "recipient": as_name(params.get("destination_addr")),
            "customer": as_name(user.username if user else routable.connector.cid),
            "sender_ton": type_of_number(params, "source_addr_ton"),
            "recipient_ton": type_of_number(params, "dest_addr_ton"),
            "has_port": params.get("destination_port") is not None,
            # `wait_s` is how long the HTTP API may wait for a verdict. It is shorter than this
            # script's timeout, so that the API is the first to give up, and can record that the
            # message was let through without a verdict.
            "wait_s": timeout_s * 0.8,
        }
        url = urlsplit(address)
        connect = (
            http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        )
        connection = connect(url.netloc, timeout=timeout_s)
        try:
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
            connection.request("POST", f"{url.path.rstrip('/')}/v1/sms", json.dumps(body), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"it answered with status {response.status}")
            return bool(json.load(response)["verdict"] == "spam")
        finally:
            connection.close()

    try:
        return ask(routable)
    except Exception as error:
        # On any error, let the message through. If the error were raised, Jasmin would refuse the
        # message.
        cause = error if isinstance(error, OSError) else type(error).__name__
        logging.getLogger("jasmin-interceptor-pb").warning("smsfilter gave no verdict: %s", cause)
        return False


# Jasmin passes the message in as `routable`. It refuses the message if this script sets
# `http_status` and `smpp_status`, and delivers the message if they are left unset.
if "routable" in locals() and is_spam(locals()["routable"]):
    http_status, smpp_status = 403, 0x45
