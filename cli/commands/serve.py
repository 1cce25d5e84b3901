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
    """Serve verdicts over HTTP, and the console at /. It needs a worker.

    Beyond loopback it needs SMSFILTER_SEND_TOKEN or SMSFILTER_TEACH_TOKEN.
    """
    outlive_the_terminal()
    settings = load_settings(**flags)
    configure_logging(settings.log_level)
    # uvicorn raises SIGTERM again after it has shut down. Exit with 0 then.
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
