import socket
from typing import Any

import click

from smsfilter.cli.options import example, json_option, open_store, server_options
from smsfilter.cli.output import print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.terminal import printable
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.processes.workers import live_workers


@click.command(epilog=example("smsfilter health || systemctl restart smsfilter-worker"))
@json_option
@server_options
def health(as_json: bool, **flags: Any) -> None:
    """Check that a worker on this host is alive, for use in health checks.

    The exit status is 0 if a worker on this host has sent a heartbeat in the last 10 s. It is 1 if
    no worker has, or if Redis is out of memory.

    The command also names any consumer group that is behind, and warns if messages are being
    deleted early because Redis is short of memory.
    """
    host = socket.gethostname()
    with open_store(flags) as store:
        here = [name for name in live_workers(store) if name.rsplit("-", 2)[0] == host]
        metrics = read_metrics(store)
    groups, shortened = metrics.groups, bool(metrics.retention_shortened)
    if metrics.out_of_memory:
        raise SmsFilterError(printable(metrics.out_of_memory.description))
    if not here:
        raise SmsFilterError(f"no worker on {host} is live")
    if as_json:
        print_json({"workers": here, "groups": groups, "retention_shortened": shortened})
    else:
        say(f"Live: {', '.join(here)}")
        if metrics.retention_notice:
            say(metrics.retention_notice, "yellow")
        for group in groups:
            say(group.describe(), "red" if group.is_stalled else None)
