"""Find a text's links for the model, campaigns and rules, without fetching or resolving them.

Text cleaning uses this module to repair broken links and to insert a marker of each link's kind, so
that a new link scores like other links of that kind. `links_in` returns a text's links, and
`hosts_named` returns the hosts that a rule on a domain may match.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from smsfilter.store.hosts import browser_host, domain_of, is_address
from smsfilter.worker.model.text.link_syntax import candidates
from smsfilter.worker.model.text.spelling import STAND_INS

# Cleaning inserts these marker characters before links. They are Unicode noncharacters, which
# cleaning first strips from incoming text, so a sender cannot forge them.
LINK, SHORT_LINK, BARE_IP = MARKS = "\ufdd0\ufdd1\ufdd2"

# A link broken by a spaced dot, as in "evil . com" or "evil dot com", is rejoined if its top-level
# domain is in `ENDINGS`. Other top-level domains are left out because many are also ordinary words.
ENDINGS = ("com", "net", "org", "biz", "info", "co", "uk", "cn", "ru", "tr", "xyz", "io", "ly")

_BRACKETED = r" ?[\[({] ?(?:\.|dot) ?[\])}] ?(?=\w)"
_SPACED = rf"(?: dot | \. ?)(?=(?:{'|'.join(ENDINGS)})\b)|\. (?=com\b)|(?<=\bwww)(?: dot | ?\. ?)"
_broken_dot = re.compile(rf"(?=[ .\[({{])(?<=\w)(?:{_BRACKETED}|{_SPACED})", re.IGNORECASE)
_may_be_broken = re.compile(r"dot|hxx| \.|\. com|www\. |\. ?[\])}]|p[s ]*\[:| :|: /|/ /")
_RESPELLED = STAND_INS | {ord("-"): None}
_inner_dot = re.compile(r"\.(?:[^\W\d]|\d+\.\d+\.)")
_broken_scheme = re.compile(r"h(?:xx|tt)p(s?) ?\[?:\]? ?/ ?/ ?", re.IGNORECASE)


class Link(NamedTuple):
    """The host and the domain that a link leads to."""

    # `host` is spelled as a browser would open it: lower case, punycode, and dotted-decimal IPv4.
    host: str
    # `domain` is the part of the host that someone registered, or the whole of an IP address.
    domain: str


def links_in(text: str, cleaned: str) -> tuple[Link, ...]:
    """Return a text's distinct links.

    Links that work as written come first. Links that appear only after cleaning, such as "evil dot
    com", follow.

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
    """Return the hosts of a text's links, and anything else in the text that could be a host.

    Rules on a domain match these hosts. For example, if evil.top is blocked, "evil.Top" must count
    as that host and not as two words with a missing space.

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
    """Repair links that were broken up to get past a filter, such as "evil[.]com".

    >>> join_links("hxxp://win[.]example dot com is down. Net profit is up")
    'http://win.example.com is down. Net profit is up'
    """
    if not _may_be_broken.search(text.lower()):
        return text
    return _broken_dot.sub(".", _broken_scheme.sub(r"http\1://", text))


def mark_links(text: str) -> str:
    """Insert a marker character before each link, and a second for a shortened link or bare IP.

    The text's words must be separated by single spaces.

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
    """Return the hosts, without "www.", of the links in a raw or cleaned text.

    >>> hosts_in("Go to https://WWW.a.example/x or b.com, at home.then")
    ['a.example', 'b.com']
    """
    return [host.removeprefix("www.") for host in _hosts(" ".join(unmarked(text).split()))]


def _hosts(text: str) -> list[str]:
    return [found.host for _, found in candidates(text) if found.host]


def _skeleton(host: str) -> str:
    """Return a key that is the same for a host before and after its text is cleaned.

    Cleaning can turn digits into letters and remove dashes, so the key ignores those differences:
    "sh0p-now.com" and "shopnow.com" have the same key. All IP addresses share one key.
    """
    return "" if is_address(host) else host.translate(_RESPELLED)


def _forms(text: str, cleaned: str) -> tuple[str, str]:
    """Return the two versions of a text in which to look for links.

    The first is the original, whose hosts still have any look-alike letters. The second is the
    cleaned text, without the placeholder that cleaning adds when it has broken up a link.
    """
    mended = unmarked(cleaned)
    return text if text == mended else " ".join(text.split()), mended


def unmarked(cleaned: str) -> str:
    return cleaned.replace(LINK, "").replace(SHORT_LINK, "").replace(BARE_IP, "")


@lru_cache(maxsize=16_384)
def _link_to(host: str) -> Link:
    return Link(host, domain_of(host))
