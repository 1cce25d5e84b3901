import socket
from typing import Any

import click

from smsfilter.cli.options import example, json_option, open_store, server_options
from smsfilter.cli.output import print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.store.workers import live_workers


@click.command(epilog=example("smsfilter health || systemctl restart smsfilter-worker"))
@json_option
@server_options
def health(as_json: bool, **flags: Any) -> None:
    """Exit with 0 if a worker on this host has been heard in the last 10 s. For health checks."""
    host = socket.gethostname()
    with open_store(flags) as store:
        here = [name for name in live_workers(store) if name.rsplit("-", 2)[0] == host]
    if not here:
        raise SmsFilterError(f"no worker on {host} is live")
    if as_json:
        print_json({"workers": here})
    else:
        say(f"Live: {', '.join(here)}")
