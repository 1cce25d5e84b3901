from typing import Any

import click

from smsfilter.cli.model_changes import report_change
from smsfilter.cli.options import (
    confirmed,
    example,
    json_option,
    model_options,
    open_store,
    server_options,
)
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import configure_logging
from smsfilter.worker import admin


@click.command(epilog=example("smsfilter reset --yes"))
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@model_options
@server_options
def reset(yes: bool, as_json: bool, **flags: Any) -> None:
    """Start again with an empty model and empty metrics.

    A snapshot of the current model is saved first. After a reset, you can teach the model by
    sending the same files again. The messages in those files keep the verdicts that they already
    have.
    """
    configure_logging("warning")
    with open_store(flags) as store:
        question = f"Empty the model and the metrics of {store.settings.namespace}?"
        if not (yes or confirmed(question)):
            raise SmsFilterError("nothing was reset; to skip the question, add --yes")
        report_change("Reset", admin.reset(store), as_json)
