import signal
import sys
from typing import Any

import click
import structlog

from smsfilter.cli.options import address_options, example, outlive_the_terminal, server_options
from smsfilter.config.logs import configure_logging
from smsfilter.config.settings import load_settings
from smsfilter.store.connection import Store
from smsfilter.web.app import address_of, listen, run_server


@click.command(epilog=example("smsfilter serve --port 8000"))
@address_options
@server_options
def serve(host: str, port: int, **flags: Any) -> None:
    """Serve verdicts over HTTP, and the dashboard at /. It needs a worker.

    Beyond loopback it needs SMSFILTER_SEND_TOKEN or SMSFILTER_TEACH_TOKEN.
    """
    outlive_the_terminal()
    settings = load_settings(**flags)
    configure_logging(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once it is done.
    with listen(settings, host, port) as listener:
        store = Store(settings)
        structlog.get_logger().info(
            "serving",
            url=address_of(listener),
            server=store.address.name,
            namespace=settings.namespace,
        )
        run_server(store, listener)
