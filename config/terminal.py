"""Escape texts and format times for display on a terminal."""

import re
import time

_controls = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """Escape control characters, so that a message cannot move the cursor or retitle the terminal.

    >>> print(printable("a\\x1b[2J"))
    a\\x1b[2J
    """
    return _controls.sub(
        lambda found: found[0] if found[0] in keep else found[0].encode("unicode_escape").decode(),
        text,
    )


def shown_time(unix_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(unix_ms // 1000))
