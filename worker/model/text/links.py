"""Mend links and mark them by kind, so that an unseen link counts like others of its shape."""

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
ENDINGS = ("com", "net", "org", "biz", "info", "co", "uk", "cn", "ru", "tr", "xyz", "io", "ly")

_BRACKETED = r" ?[\[({] ?(?:\.|dot) ?[\])}] ?(?=\w)"
_SPACED = rf"(?: dot | \. ?)(?=(?:{'|'.join(ENDINGS)})\b)|\. (?=com\b)|(?<=\bwww)(?: dot | ?\. ?)"
_broken_dot = re.compile(rf"(?=[ .\[({{])(?<=\w)(?:{_BRACKETED}|{_SPACED})", re.IGNORECASE)
_may_be_broken = re.compile(r"dot|hxx| \.|\. com|www\. |\. ?[\])}]|p[s ]*\[:| :|: /|/ /")
_broken_scheme = re.compile(r"h(?:xx|tt)p(s?) ?\[?:\]? ?/ ?/ ?", re.IGNORECASE)


def join_links(text: str) -> str:
    """Close up links that were broken to get past a filter.

    >>> join_links("hxxp://win[.]example dot com is down. Net profit is up")
    'http://win.example.com is down. Net profit is up'
    """
    if not _may_be_broken.search(text.lower()):
        return text
    return _broken_dot.sub(".", _broken_scheme.sub(r"http\1://", text))


def mark_links(text: str) -> str:
    """Put a mark of its kind before each link. Nothing is ever fetched.

    >>> mark_links("see bit.ly/3xYz") == f"see {LINK}{SHORT_LINK}bit.ly/3xYz"
    True
    >>> mark_links("at home.then out")
    'at home.then out'
    """
    words = text.split(" ")
    return " ".join([_link.sub(_marked, word) if "." in word else word for word in words])


def hosts_in(cleaned: str) -> list[str]:
    """Return the hosts of a text's links.

    >>> hosts_in("Go to https://WWW.a.example/x or b.com, at home.then")
    ['a.example', 'b.com']
    """
    return [
        found["host"].lower().removeprefix("www.")
        for found in _link.finditer(cleaned)
        if _marks(found)
    ]


def _marked(found: re.Match[str]) -> str:
    return _marks(found) + found[0]


def _marks(found: re.Match[str]) -> str:
    if _ip.fullmatch(found["host"]):
        return LINK + BARE_IP
    if found["ending"].isdigit():
        return ""
    if found["path"] and _short.fullmatch(found["host"] + found["path"]):
        return LINK + SHORT_LINK
    is_link = found["scheme"] or found["path"] or found["ending"].lower() in ENDINGS
    return LINK if is_link else ""
