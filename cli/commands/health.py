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
    """Exit with 0 if a worker on this host has been heard in the last 10 s. For health checks.

    It exits with 1 if there is none, or if Redis is out of memory. It also names any consumer group
    that is behind, and says if Redis's memory shortens retention.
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
