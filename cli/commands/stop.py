from typing import Any

import click

from smsfilter.cli.options import config_option, data_dir_option, example, json_option
from smsfilter.cli.output import note, print_json, say
from smsfilter.config.settings import load_settings
from smsfilter.store.server.embedded import EmbeddedServer


@click.command(epilog=example("smsfilter stop"))
@json_option
@data_dir_option
@config_option
def stop(as_json: bool, **flags: Any) -> None:
    """Stop the embedded Redis server. Its data is kept, and the next command starts it again."""
    settings = load_settings(**flags)
    server = EmbeddedServer(settings.data_folder())
    note(f"Redis {server.url} (embedded), every namespace")
    if settings.redis_url:
        note("The server that redis_url names is left alone.")
    was_running = server.stop()
    if as_json:
        print_json({"stopped": was_running})
    else:
        say(
            "Stopped the embedded server." if was_running else "The embedded server is not running."
        )
