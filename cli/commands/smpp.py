import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
import structlog
import uvloop

from smsfilter.cli.options import (
    Command,
    example,
    outlive_the_terminal,
    server_options,
    tune_for_serving,
)
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import configure_logging
from smsfilter.config.network import HostAndPort, is_loopback, listen, listen_for_http
from smsfilter.config.settings import Settings, load_settings
from smsfilter.gateways.smpp.options import ProxyOptions, tls_for_clients, tls_for_upstream
from smsfilter.gateways.smpp.proxy import Proxy
from smsfilter.producer.sms.coding import Alphabet
from smsfilter.store.server.connection import Store

_METRICS = HostAndPort("127.0.0.1", 9775)
_ADDRESS: dict[str, Any] = {"type": HostAndPort.parse, "metavar": "HOST:PORT"}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}


def _limit(name: str, least: int, default: int, about: str) -> Callable[[Command], Command]:
    return click.option(
        name, type=click.IntRange(least), default=default, metavar="N", help=f"{about} [{default}]."
    )


@click.command(
    epilog=example("smsfilter smpp --listen 127.0.0.1:2775 --upstream smsc.example:2775")
)
@click.option("--upstream", required=True, help="The message centre.", **_ADDRESS)
@click.option(
    "--listen", "address", default="2775", help="For clients [127.0.0.1:2775].", **_ADDRESS
)
@click.option("--metrics", help=f"For /metrics and /healthz [{_METRICS}].", **_ADDRESS)
@click.option(
    "--alphabet",
    type=click.Choice(get_args(Alphabet), case_sensitive=False),
    default="gsm",
    help="What a data_coding of 0 means [gsm].",
)
@click.option("--deadline-s", metavar="SECONDS", help="Forward what has no verdict by then [1].")
@click.option("--tls-cert", help="Take clients over TLS, with this certificate.", **_FILE)
@click.option("--tls-key", help="Its key, if that is in a file of its own.", **_FILE)
@click.option("--upstream-tls", is_flag=True, help="Reach the upstream over TLS.")
@click.option("--upstream-ca", help="The same, trusting only these authorities.", **_FILE)
@click.option("--upstream-cert", help="The same, showing this certificate and key.", **_FILE)
@_limit("--max-connections", 1, 256, "Clients at a time")
@_limit("--max-pdu-bytes", 512, 70_000, "A longer PDU closes its connection")
@_limit("--idle-s", 1, 600, "Close a client that sends nothing for so many seconds")
@server_options
def smpp(
    upstream: HostAndPort,
    address: HostAndPort,
    metrics: HostAndPort | None,
    alphabet: Alphabet,
    tls_cert: Path | None,
    tls_key: Path | None,
    upstream_tls: bool,
    upstream_ca: Path | None,
    upstream_cert: Path | None,
    max_connections: int,
    max_pdu_bytes: int,
    idle_s: int,
    **flags: Any,
) -> None:
    """Run a proxy between SMPP clients and a message centre, and block spam in both directions.

    All other traffic is forwarded unchanged. While no worker is running, spam is forwarded too.
    """
    outlive_the_terminal()
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    if _is_itself(upstream, address):
        raise click.UsageError("--upstream is the proxy's own address; give --listen another port")
    settings = load_settings(**flags)
    configure_logging(settings.log_level)
    is_upstream_tls = upstream_tls or upstream_ca or upstream_cert
    options = ProxyOptions(
        upstream,
        alphabet,
        max_connections,
        max_pdu_bytes,
        idle_s,
        tls_for_clients(tls_cert, tls_key) if tls_cert else None,
        tls_for_upstream(upstream_ca, upstream_cert) if is_upstream_tls else None,
    )
    with listen(address) as listener, _listen_for_metrics(settings, metrics) as for_metrics:
        proxy = Proxy(Store(settings), options)
        tune_for_serving()
        uvloop.run(proxy.run(listener, for_metrics))


def _is_itself(upstream: HostAndPort, own: HostAndPort) -> bool:
    hosts = {"127.0.0.1" if host == "localhost" else host for host in (upstream.host, own.host)}
    is_everywhere = own.host in ("0.0.0.0", "::") and is_loopback(upstream.host)
    return upstream.port == own.port and (len(hosts) == 1 or is_everywhere)


def _listen_for_metrics(settings: Settings, given: HostAndPort | None) -> socket.socket:
    """Open the listening socket for the proxy's metrics.

    If no address was given and the default address cannot be used, a free port is taken. This lets
    a second proxy start on the same host without any setting.
    """
    try:
        return listen_for_http(settings, given or _METRICS)
    except SmsFilterError as error:
        if given:
            raise
        structlog.get_logger().warning("taking a free port for the metrics", cause=str(error))
        return listen(_METRICS._replace(port=0))
