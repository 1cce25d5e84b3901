import signal
import sys
from typing import Any

import click
import structlog

from smsfilter.cli.options import (
    address_options,
    example,
    outlive_the_terminal,
    server_options,
    tune_for_serving,
)
from smsfilter.config.logs import configure_logging
from smsfilter.config.network import HostAndPort, listen_for_http
from smsfilter.config.settings import load_settings
from smsfilter.store.server.connection import Store
from smsfilter.web.app import run_server


@click.command(epilog=example("smsfilter serve --port 8000"))
@address_options
@server_options
def serve(host: str, port: int, **flags: Any) -> None:
    """Serve the HTTP API, and the web console at the path /.

    A worker must be running to give the verdicts. To listen on an address other than loopback, set
    SMSFILTER_SEND_TOKEN or SMSFILTER_TEACH_TOKEN.
    """
    outlive_the_terminal()
    settings = load_settings(**flags)
    configure_logging(settings.log_level)
    # After a clean shutdown on SIGTERM, uvicorn raises the signal again. This handler makes the
    # process exit with status 0 in that case.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listen_for_http(settings, HostAndPort(host, port)) as listener:
        store = Store(settings)
        structlog.get_logger().info(
            "serving",
            url=f"http://{HostAndPort.of(listener)}",
            server=store.address.name,
            namespace=settings.namespace,
        )
        tune_for_serving()
        run_server(store, listener)
