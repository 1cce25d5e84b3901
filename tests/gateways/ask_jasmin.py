"""Run an interceptor script in Jasmin's interceptord, in the way that Jasmin's router would.

Run this file with the Python of Jasmin's own virtual environment. The arguments are interceptord's
port and the script's path. The test cases are read as JSON from standard input, and the outcome of
each case is printed as JSON.
"""

import io
import json
import logging
import pickle
import sys
from pathlib import Path

import messaging.sms.gsm0338  # noqa: F401 - the codec that Jasmin's HTTP API encodes with
from jasmin.interceptor.proxies import InterceptorPBProxy
from jasmin.protocols.http.configs import HTTPApiConfig
from jasmin.protocols.http.endpoints.rate import Rate
from jasmin.protocols.http.stats import HttpAPIStatsCollector
from jasmin.protocols.smpp.operations import SMPPOperationFactory
from jasmin.routing.configs import RouterPBConfig
from jasmin.routing.jasminApi import Connector, Group, InterceptorScript, User
from jasmin.routing.Routables import RoutableDeliverSm, RoutableSubmitSm
from jasmin.routing.router import RouterPB
from smpp.pdu.pdu_encoding import PDUEncoder
from twisted.internet import defer, task
from twisted.web.test.requesthelper import DummyRequest


def routable(case):
    """Convert a test case into the `Routable` object that Jasmin passes to an interceptor.

    A case is either an SMPP PDU in hex, or a message as Jasmin's HTTP API takes it: a text, a data
    coding, and the method for splitting a long text.
    """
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
def price_query(text):
    """Return the object that Jasmin's /rate endpoint passes to an interceptor for a price query."""
    config = RouterPBConfig()
    config.log_file = "router.log"
    router, asked = RouterPB(config, persistenceTimer=False), []
    router.users.append(User("1", Group("1"), "acme", "secret"))
    router.groups.append(Group("1"))
    router.mt_interception_table.getInterceptorFor = asked.append
    rate = Rate(HTTPApiConfig(), router, HttpAPIStatsCollector().get(), logging.getLogger(), None)
    request = DummyRequest([b"rate"])
    fields = {"username": "acme", "password": "secret", "to": "447700900123", "coding": "0"}
    request.args = {k.encode(): [v.encode()] for k, v in (fields | {"content": text}).items()}
    yield rate.route_routable(request)
    return asked[0]


@defer.inlineCallbacks
def main(_):
    proxy, results = InterceptorPBProxy(), []
    yield proxy.connect("127.0.0.1", int(sys.argv[1]), "iadmin", "ipwd")
    script = InterceptorScript(Path(sys.argv[2]).read_text())
    for case in json.load(sys.stdin):
        sent = (yield price_query(case["rate"])) if isinstance(case, dict) else routable(case)
        result = yield proxy.run_script(script, sent)
        if isinstance(result, bytes):
            results.append("routed" if pickle.loads(result).pdu == sent.pdu else "changed")
        else:
            results.append(result and [result["http_status"], result["smpp_status"]])
    print(json.dumps(results))


task.react(main)
