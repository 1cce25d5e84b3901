"""Set up the console's Jinja templates and their filters. Values are HTML-escaped by default."""

import re
import time
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from smsfilter.config.terminal import shown_time
from smsfilter.producer.editors.customers import shown_count
from smsfilter.producer.editors.variant_list import age
from smsfilter.producer.records.report import Summary
from smsfilter.store.customers.customer import NO_CUSTOMER
from smsfilter.store.customers.notices import shown_share
from smsfilter.store.figures.metrics import shown_threshold, some_customers
from smsfilter.store.messages.lines import reason_in_short
from smsfilter.store.policy.terms import shown_value

TITLES = {
    "mode": "Mode",
    "spam_threshold": "Spam threshold",
    "unsure_threshold": "Unsure threshold",
    "max_blocked_ham": "Budget for blocked ham",
    "holds": "Holds",
    "imitations": "Imitations",
    "region": "Region",
}
_key_or_command = re.compile(rf"`[^`]*`|\b(?:{'|'.join(TITLES)})\b")


def link(page: str, /, **values: object) -> str:
    """Return a page's address. It is relative, so that the console works under any path prefix.

    >>> link("messages", sender="+44 1", text=None), link("")
    ('messages?sender=%2B44+1', './')
    """
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")})
    return (page or "./") + f"?{query}" * bool(query)


def titled(words: str) -> str:
    """Replace policy keys in a text with the names that the console shows for them.

    Text between backticks is left unchanged.

    >>> titled("set spam_threshold to 0.8; see `policy set spam_threshold`")
    'set spam threshold to 0.8; see `policy set spam_threshold`'
    """
    return _key_or_command.sub(lambda found: TITLES.get(found[0], "").lower() or found[0], words)


def _short_time(unix_ms: int) -> str:
    moment = time.gmtime(unix_ms // 1000)
    return time.strftime("%H:%M:%S" if moment[:3] == time.gmtime()[:3] else "%d %b %H:%M", moment)


templates = Environment(
    loader=PackageLoader("smsfilter.web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {
    "age": age,
    "link": link,
    "reason_in_short": reason_in_short,
    "shown_value": shown_value,
    "some_customers": some_customers,
    "TITLES": TITLES,
    "NO_CUSTOMER": NO_CUSTOMER,
}
templates.filters |= {
    "number": "{:,.0f}".format,
    "figure": lambda value: "–" if value is None else f"{value:.3f}",
    "messages": shown_count,
    "share": shown_share,
    "threshold": shown_threshold,
    "time": shown_time,
    "titled": titled,
    "short_time": _short_time,
    "sentence": lambda words: words[:1].upper() + words[1:].rstrip(".") + ".",
}


def report_file(report: Summary) -> str:
    """Render a traffic report as a self-contained HTML page, with its CSS inline."""
    style = files("smsfilter.web").joinpath("static", "style.css").read_text(encoding="utf-8")
    return templates.get_template("report_file.html").render(report=report, style=style)
