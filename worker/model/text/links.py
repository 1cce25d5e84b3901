"""Mark links by their kind, so that an unseen link counts like others of its shape."""

import re

# Unicode keeps these noncharacters for a program's own use; incoming text is stripped of them.
LINK, SHORT_LINK, BARE_IP = MARKS = "\ufdd0\ufdd1\ufdd2"

_link = re.compile(
    r"(?<![a-z0-9@.-])(?P<scheme>https?://|www\.)?"
    r"(?P<host>(?:[a-z0-9-]{1,63}\.){1,8}(?P<ending>[a-z]{2,12}|\d{1,3}))(?![a-z0-9])"
    r"(?::\d+)?(?P<path>/[!-~]*)?",
    re.IGNORECASE | re.ASCII,
)
_ip = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_short = re.compile(r"[^/]{4,12}/[\w-]{3,14}\W?")
# Without a scheme or a path, "home.then" is a missing space. These endings are not words.
_ENDINGS = frozenset({"com", "net", "org", "biz", "info", "uk", "cn", "ru", "tr", "xyz", "io"})


def mark_links(text: str) -> str:
    """Put a mark of its kind before each link. Nothing is ever fetched.

    >>> mark_links("see bit.ly/3xYz") == f"see {LINK}{SHORT_LINK}bit.ly/3xYz"
    True
    >>> mark_links("at home.then out")
    'at home.then out'
    """
    return _link.sub(lambda found: _marks(found) + found[0], text)


def _marks(found: re.Match[str]) -> str:
    if _ip.fullmatch(found["host"]):
        return LINK + BARE_IP
    if found["ending"].isdigit():
        return ""
    if found["path"] and _short.fullmatch(found["host"] + found["path"]):
        return LINK + SHORT_LINK
    is_link = found["scheme"] or found["path"] or found["ending"].lower() in _ENDINGS
    return LINK if is_link else ""
