"""The one reader of links, for the model, campaigns and rules. Nothing is fetched or resolved.

Cleaning repairs broken links and marks each link by kind, so that an unseen link scores like others
of its kind. `links_in` returns a text's links, and `hosts_named` returns the hosts that a rule on a
domain may match.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from smsfilter.store.hosts import browser_host, domain_of, is_address
from smsfilter.worker.model.text.link_syntax import candidates
from smsfilter.worker.model.text.spelling import STAND_INS

# Unicode keeps these noncharacters for a program's own use; incoming text is stripped of them.
LINK, SHORT_LINK, BARE_IP = MARKS = "\ufdd0\ufdd1\ufdd2"

# A dot with blanks around it is mended only before these endings, which are not words.
ENDINGS = ("com", "net", "org", "biz", "info", "co", "uk", "cn", "ru", "tr", "xyz", "io", "ly")

_BRACKETED = r" ?[\[({] ?(?:\.|dot) ?[\])}] ?(?=\w)"
_SPACED = rf"(?: dot | \. ?)(?=(?:{'|'.join(ENDINGS)})\b)|\. (?=com\b)|(?<=\bwww)(?: dot | ?\. ?)"
_broken_dot = re.compile(rf"(?=[ .\[({{])(?<=\w)(?:{_BRACKETED}|{_SPACED})", re.IGNORECASE)
_may_be_broken = re.compile(r"dot|hxx| \.|\. com|www\. |\. ?[\])}]|p[s ]*\[:| :|: /|/ /")
_RESPELLED = STAND_INS | {ord("-"): None}
_inner_dot = re.compile(r"\.(?:[^\W\d]|\d+\.\d+\.)")
_broken_scheme = re.compile(r"h(?:xx|tt)p(s?) ?\[?:\]? ?/ ?/ ?", re.IGNORECASE)


class Link(NamedTuple):
    """Where a link leads."""

    host: str  # As a browser would open it: lower case, punycode, and IPv4 in dotted decimal.
    domain: str  # The host's registrable domain. For an IP address, the address itself.


def links_in(text: str, cleaned: str) -> tuple[Link, ...]:
    """Return each distinct link of a text: first those that a phone would open, then mended ones.

    >>> links_in("At https://a.com@www.b.co.uk/x", f"At {LINK}https://a.com@www.b.co.uk/x")
    (Link(host='www.b.co.uk', domain='b.co.uk'),)
    """
    if LINK not in cleaned:
        return ()
    given, mended = _forms(text, cleaned)
    hosts = _hosts(given)
    if mended != given:
        known = {*map(_skeleton, hosts)}
        hosts += [host for host in _hosts(mended) if _skeleton(host) not in known]
    return tuple(map(_link_to, dict.fromkeys(hosts)))


def hosts_named(text: str, cleaned: str) -> set[str]:
    """Return the hosts of a text's links, and of all else that could be read as a host.

    Rules on a domain match these hosts: if evil.top is blocked, "evil.Top" must count as that host
    and not as a missing space.

    >>> sorted(hosts_named("Mail a@b.com or evil.Top", "Mail a@b.com or evil.Top"))
    ['b.com', 'evil.top']
    """
    if not (LINK in cleaned or "。" in cleaned or _inner_dot.search(cleaned)):
        return set()
    hosts: set[str | None] = set()
    for form in {*_forms(text, cleaned)}:
        for _, found in candidates(form):
            hosts.update((found.host,), map(browser_host, found.readings()))
    return {host for host in hosts if host}


def join_links(text: str) -> str:
    """Close up links that were broken to get past a filter.

    >>> join_links("hxxp://win[.]example dot com is down. Net profit is up")
    'http://win.example.com is down. Net profit is up'
    """
    if not _may_be_broken.search(text.lower()):
        return text
    return _broken_dot.sub(".", _broken_scheme.sub(r"http\1://", text))


def mark_links(text: str) -> str:
    """Put a mark of its kind before each link, in a text that has single blanks.

    >>> mark_links("see bit.ly/3xYz") == f"see {LINK}{SHORT_LINK}bit.ly/3xYz"
    True
    >>> mark_links("at home.then out")
    'at home.then out'
    """
    pieces: list[str] = []
    done = 0
    for word_start, found in candidates(text):
        if found.host:
            start = word_start + found.start
            kind = BARE_IP if is_address(found.host) else SHORT_LINK * found.is_short
            pieces += (text[done:start], LINK, kind)
            done = start
    return "".join([*pieces, text[done:]])


def hosts_in(text: str) -> list[str]:
    """Return the hosts of the links in one form of a text.

    >>> hosts_in("Go to https://WWW.a.example/x or b.com, at home.then")
    ['a.example', 'b.com']
    """
    return [host.removeprefix("www.") for host in _hosts(" ".join(unmarked(text).split()))]


def _hosts(text: str) -> list[str]:
    return [found.host for _, found in candidates(text) if found.host]


def _skeleton(host: str) -> str:
    """Return a key for comparing hosts that ignores cleaning's changes to digits and dashes."""
    return "" if is_address(host) else host.translate(_RESPELLED)


def _forms(text: str, cleaned: str) -> tuple[str, str]:
    """Return the original text, with look-alike hosts intact, and the cleaned text unmarked."""
    mended = unmarked(cleaned)
    return text if text == mended else " ".join(text.split()), mended


def unmarked(cleaned: str) -> str:
    return cleaned.replace(LINK, "").replace(SHORT_LINK, "").replace(BARE_IP, "")


@lru_cache(maxsize=16_384)
def _link_to(host: str) -> Link:
    return Link(host, domain_of(host))
