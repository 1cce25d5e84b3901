"""Normalise host names as a browser does, and find their domains with the public suffix list.

Nothing here uses the network.
"""

import re
from functools import cache
from importlib.resources import files

from ada_url import parse_url
from publicsuffixlist import PublicSuffixList

# `_plain` matches a simple lower-case ASCII host name. A browser would not change such a name, so
# it does not need to go through the URL parser.
_plain = re.compile(r"(?!.*xn--)(?:[a-z0-9-]+\.)+[a-z]+")


def browser_host(written: str) -> str | None:
    """Return the host that a browser would open, or None if a browser would refuse it.

    >>> browser_host("%65vil。COM"), browser_host("пример.рф"), browser_host("0xCB.0.28937")
    ('evil.com', 'xn--e1afmkfd.xn--p1ai', '203.0.113.9')
    """
    if written.isascii() and _plain.fullmatch(lower := written.lower()):
        return lower
    try:
        return parse_url(f"http://{written}/", attributes=("hostname",))["hostname"].rstrip(".")
    except ValueError:
        return None


def is_address(host: str) -> bool:
    """Return whether a host, as normalised by `browser_host`, is an IP address."""
    return host.startswith("[") or host.rpartition(".")[2].isdigit()


def is_public_suffix(host: str) -> bool:
    """Return whether anyone can register a name under `host`, as under `co.uk` or `github.io`."""
    return not _suffixes().is_private(host)


def domain_of(host: str) -> str:
    """Return the part of a host that someone registered. An IP address is its own domain.

    >>> [*map(domain_of, ["a.mybank.co.uk", "a.b.github.io", "www.gov.uk", "203.0.113.9"])]
    ['mybank.co.uk', 'b.github.io', 'gov.uk', '203.0.113.9']
    """
    if is_address(host):
        return host
    domain = _suffixes().privatesuffix(host) or host
    return domain.removeprefix("www.") if domain.count(".") > 1 else domain


def with_parents(host: str) -> list[str]:
    """Return a host and all its parent domains. A block rule on any of them blocks the host.

    >>> with_parents("a.b.example")
    ['a.b.example', 'b.example', 'example']
    """
    found = [host]
    while host := host.partition(".")[2]:
        found.append(host)
    return found


@cache
def top_level_domains() -> frozenset[str]:
    """Return all top-level domains, with each non-ASCII one in both Unicode and punycode."""
    listed = (files("publicsuffixlist") / "public_suffix_list.dat").read_text(encoding="utf-8")
    rules = (line for line in listed.splitlines() if line and not line.startswith("//"))
    endings = {rule.split()[0].rpartition(".")[2] for rule in rules}
    encoded = (browser_host(ending) or ending for ending in endings if not ending.isascii())
    return frozenset({*endings, *encoded})


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()
