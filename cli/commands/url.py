from typing import Any

import click

from smsfilter.cli.options import example, json_option, open_store, server_options
from smsfilter.cli.output import print_json


@click.command(epilog=example("redis-cli -s \"$(smsfilter url --socket)\" HGETALL '{sms}:metrics'"))
@click.option(
    "--socket", "only_path", is_flag=True, help="Only the socket's path, for redis-cli -s."
)
@json_option
@server_options
def url(only_path: bool, as_json: bool, **flags: Any) -> None:
    """Print the Redis server's address, without any password.

    If the embedded server is used and is not running, this command starts it.
    """
    with open_store(flags) as store:
        path = store.address.options.get("unix_socket_path")
    if as_json:
        print_json(
            {"url": store.address.name, "socket": path, "namespace": store.settings.namespace}
        )
    elif only_path and not path:
        raise click.UsageError("this server is not on a unix socket")
    else:
        click.echo(path if only_path else store.address.name)
