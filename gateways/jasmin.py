"""An interceptor script for Jasmin, for both directions. It asks `smsfilter serve`.

Copy this file to Jasmin's machine: docs/gateways.md has the steps. Whatever goes wrong, the message
is delivered. Jasmin runs a script with separate globals and locals, so a function cannot see the
file's other names: that is why there is only one, with its imports inside.
"""


def is_spam(routable: object) -> bool:
    """Return whether the filter blocks the message that Jasmin is about to route."""
    import http.client
    import json
    import logging
    import os
    from typing import Any
    from urllib.parse import urlsplit

    # Set these in interceptord's environment, or change them here.
    address = os.environ.get("SMSFILTER_URL", "http://127.0.0.1:8000")
    token = os.environ.get("SMSFILTER_SEND_TOKEN", "")
    alphabet = os.environ.get("SMSFILTER_ALPHABET", "gsm")  # What a data_coding of 0 means.
    timeout_s = 2

    def as_bytes(value: bytes | str | None) -> bytes:
        return value.encode() if isinstance(value, str) else value or b""

    def as_name(value: bytes | str | None) -> str:
        return (value.decode("latin-1") if isinstance(value, bytes) else value or "")[:128]

    def as_part(params: dict[str, Any]) -> dict[str, object]:
        from smpp.pdu.pdu_encoding import DataCodingEncoder  # Jasmin's own dependency.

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
        # For a message from Jasmin's HTTP API, the connector sets the types of number.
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
        # Jasmin's HTTP API cuts a long text into a chain of PDUs.
        while hasattr(pdus[-1], "nextPdu"):
            pdus.append(pdus[-1].nextPdu)
        params = pdus[0].params
        # Jasmin also runs the script for price queries, which alone have the misspelt `source_add`.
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
            # The filter gives up before this script does, so it knows if a message goes unchecked.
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
    except Exception as error:  # Jasmin refuses a message whose script fails.
        cause = error if isinstance(error, OSError) else type(error).__name__
        logging.getLogger("jasmin-interceptor-pb").warning("smsfilter gave no verdict: %s", cause)
        return False


# Jasmin supplies `routable`, and reads the two statuses. Left unset, they let the message through.
if "routable" in locals() and is_spam(locals()["routable"]):
    http_status, smpp_status = 403, 0x45
