"""Run a script in Jasmin's interceptord, as its router does. This runs in Jasmin's environment.

The arguments are interceptord's port and the script. It prints what became of each case as JSON.
"""

import io
import json
import pickle
import sys
from pathlib import Path

import messaging.sms.gsm0338  # noqa: F401 - the codec that Jasmin's HTTP API encodes with
from jasmin.interceptor.proxies import InterceptorPBProxy
from jasmin.protocols.smpp.operations import SMPPOperationFactory
from jasmin.routing.jasminApi import Connector, Group, InterceptorScript, User
from jasmin.routing.Routables import RoutableDeliverSm, RoutableSubmitSm
from smpp.pdu.pdu_encoding import PDUEncoder
from twisted.internet import defer, task


def routable(case):
    """A case is a PDU in hex or, as from its HTTP API, a text, a coding and a way to split it."""
    user = User("1", Group("1"), "acme", "secret")
    if isinstance(case, str):
        pdu = PDUEncoder().decode(io.BytesIO(bytes.fromhex(case)))
        is_incoming = pdu.id.name == "deliver_sm"
        return (
            RoutableDeliverSm(pdu, Connector("carrier"))
            if is_incoming
            else RoutableSubmitSm(pdu, user)
        )
    text, coding, split = case
    pdu = SMPPOperationFactory(long_content_split=split).SubmitSM(
        text.encode("utf-16-be" if coding else "gsm0338"),
        coding,
        source_addr=b"Shop",
        destination_addr=b"447700900123",
    )
    return RoutableSubmitSm(pdu, user)


@defer.inlineCallbacks
def main(_):
    proxy, results = InterceptorPBProxy(), []
    yield proxy.connect("127.0.0.1", int(sys.argv[1]), "iadmin", "ipwd")
    script = InterceptorScript(Path(sys.argv[2]).read_text())
    for sent in map(routable, json.load(sys.stdin)):
        result = yield proxy.run_script(script, sent)
        if isinstance(result, bytes):
            results.append("routed" if pickle.loads(result).pdu == sent.pdu else "changed")
        else:
            results.append(result and [result["http_status"], result["smpp_status"]])
    print(json.dumps(results))


task.react(main)
