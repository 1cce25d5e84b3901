import socket
from typing import Any

import click

from smsfilter.cli.options import example, json_option, open_store, server_options
from smsfilter.cli.output import print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.store.metrics import read_metrics
from smsfilter.store.workers import live_workers


@click.command(epilog=example("smsfilter health || systemctl restart smsfilter-worker"))
@json_option
@server_options
def health(as_json: bool, **flags: Any) -> None:
    """Exit with 0 if a worker on this host has been heard in the last 10 s. For health checks.

    It also names any consumer group that is behind, which no restart of a worker would help.
    """
    host = socket.gethostname()
    with open_store(flags) as store:
        here = [name for name in live_workers(store) if name.rsplit("-", 2)[0] == host]
        groups = read_metrics(store).groups
    if not here:
        raise SmsFilterError(f"no worker on {host} is live")
    if as_json:
        print_json({"workers": here, "groups": groups})
    else:
        say(f"Live: {', '.join(here)}")
        for group in groups:
            say(group.describe(), "red" if group.is_stalled else None)
