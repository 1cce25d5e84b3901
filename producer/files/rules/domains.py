"""Turn the lines of a domain block list into rules.

A line may be a host name, a link, a line of a hosts file, or an Adblock rule.
"""

import re
from collections.abc import Iterable, Iterator

from smsfilter.producer.files.rules.listed import Listed
from smsfilter.producer.files.rules.shapes import ADBLOCK_LINE, HOSTS_LINE
from smsfilter.producer.files.rules.shared_hosts import as_phrase, is_shared
from smsfilter.store.hosts import (
    browser_host,
    is_address,
    is_public_suffix,
    top_level_domains,
    with_parents,
)

# `_nowhere` matches the null and loopback addresses, such as 0.0.0.0 and 127.0.0.1, to which a
# hosts file maps a name in order to block that name.
_nowhere = re.compile(r"0|0\.0\.0\.0|127\.\d+\.\d+\.\d+|[0:]*:[0:]*1?")
_own_name = re.compile(r"[^.]*|.*\.(?:localdomain\d?|localhost|local)|0\.0\.0\.0|127[\d.]+", re.I)
_link = re.compile(
    r"(?P<scheme>\w+\[?:\]?//(?:[^/?#\\\s]*@)?)?(?P<host>\[[\da-fA-F:.]+\]|[^/?#\\\s:@]+)(?::\d*)?"
    r"(?P<path>[/?#\\].*)?"
)
_bracketed_dot = re.compile(r"[\[({](?:\.|dot)[\])}]", re.IGNORECASE)
_note = re.compile(r"\s+[#;]\s*|\s*\t\s*|^[^/]*?(?P<comma>\s*[,;#]\s*)")
_adblock_rule = re.compile(
    r"(?P<exception>@@)?(?P<anchor>\|\|(?:\*\.)?|\|?https?://)?(?P<host>\w[\w.-]*\w)"
    r"(?P<path>[/?][^*^|]*?)?\^?\|?(?:\$(?P<options>[\w~][^/]*))?"
)
# An Adblock rule can have options after a `$`, as in `||bad.example^$document`. With the options in
# `_WHOLE_SITE`, the rule still blocks the whole site. Other options limit the rule to some
# requests, such as those for third-party scripts.
_WHOLE_SITE = {"all", "doc", "document", "important", "network"}
_NO_DOMAIN = "that is not a domain or a link"


def domain_rules(values: Iterable[Listed], *, is_adblock: bool) -> Iterator[Listed]:
    """Convert the raw entries of a domain block list into rules on hosts or on single links.

    An entry whose kind is not "domain" is passed through unchanged.
    """
    exceptions = _Exceptions()
    rules = (rule for one in values for rule in _rules_of(one, is_adblock, exceptions))
    # An Adblock list is read to the end before its exceptions (`@@` lines) are applied, because an
    # exception may come after the rule that it cancels.
    return map(exceptions.apply, [*rules]) if is_adblock else rules


class _Exceptions:
    """The hosts that an Adblock list exempts from blocking, with each exception's line number."""

    def __init__(self) -> None:
        self._with_subdomains: dict[str, int] = {}
        self._exactly: dict[str, int] = {}

    def add(self, host: str, line: int, *, with_subdomains: bool) -> None:
        """Exempt a host from blocking.

        The host's parent domains are exempted too, since a rule on a parent would block the host.
        """
        self._exactly |= dict.fromkeys(with_parents(host), line)
        if with_subdomains:
            self._with_subdomains[host.removeprefix("www.")] = line

    def apply(self, rule: Listed) -> Listed:
        if rule.problem or not self._exactly:
            return rule
        host = rule.fields["value"].partition("/")[0].removeprefix("www.")
        lines = [self._exactly.get(host), *map(self._with_subdomains.get, with_parents(host))]
        line = next(filter(None, lines), None)
        return Listed(rule.line, {}, f"line {line} makes an exception to it") if line else rule


def _rules_of(listed: Listed, is_adblock: bool, exceptions: _Exceptions) -> list[Listed]:
    if listed.problem or listed.fields["kind"] != "domain":
        return [listed]
    value = listed.fields["value"]
    if value.startswith(("!", ";", "// ")) or (is_adblock and value[:1] + value[-1:] == "[]"):
        return []
    if found := HOSTS_LINE.match(value):
        return _of_hosts_line(listed, found[1], value[found.end() :])
    if is_adblock or ADBLOCK_LINE.match(value):
        return [_of_adblock_rule(listed, value, exceptions)]
    return [_of_link(*_without_note(listed, value))]


def _of_hosts_line(listed: Listed, address: str, rest: str) -> list[Listed]:
    """Return a rule for each host that a line of a hosts file blocks.

    Local names, such as localhost, are left out.
    """
    names, _, note = rest.partition("#")
    hosts = [one for one in names.replace(",", " ").split() if not _own_name.fullmatch(one)]
    if _nowhere.fullmatch(address):
        listed = _with_note(listed, note)
        return [_of_link(listed, host.rstrip(";")) for host in hosts]
    if not hosts and (":" in address or address == "255.255.255.255"):
        return []
    return [_passed_over(listed, "it gives a host a real address, which is no block")]


def _of_adblock_rule(listed: Listed, value: str, exceptions: _Exceptions) -> Listed:
    found = _adblock_rule.fullmatch(value)
    host = found and browser_host(found["host"])
    if not (found and host and (found["anchor"] or (not found["path"] and _has_ending(host)))):
        return _passed_over(listed, "it is a pattern, or hides part of a page, and names no site")
    given = found["options"].lower().split(",") if found["options"] else []
    options = {one for one in given if not one.startswith("reason=")}
    is_whole = options <= _WHOLE_SITE or (options - _WHOLE_SITE == {"popup"} and len(options) > 1)
    path = found["path"] or ""
    if found["exception"] or "badfilter" in options:
        if is_whole or (options - _WHOLE_SITE == {"badfilter"} and not path):
            is_wide = bool(found["exception"]) and not path.strip("/")
            exceptions.add(host, listed.line, with_subdomains=is_wide)
        return _passed_over(listed, "it is an exception, which blocks nothing")
    if not is_whole:
        return _passed_over(listed, "its options block only some requests to the site")
    if path.strip("/"):
        return _of_one_link(listed, host, path, f"it blocks only a part of {host}")
    return _of_host(listed, host, "")


def _of_link(listed: Listed, value: str) -> Listed:
    found = _link.fullmatch(_bracketed_dot.sub(".", value))
    written = found["host"].lstrip("*.") if found else ""
    host = browser_host(written) if written else None
    if not (found and host):
        return _passed_over(listed, _NO_DOMAIN)
    if is_address(host):
        # Reject a date or phone number that only seems to be an IP address. This can happen because
        # the host was parsed as in a browser, which reads even 20250101 as an address. A real
        # address must be written in standard form, such as 203.0.113.9, or after a scheme such as
        # http://. Addresses such as 0.0.0.0 and 127.0.0.1 are always rejected.
        if _nowhere.fullmatch(host.strip("[]")) or not (found["scheme"] or host == written):
            return _passed_over(listed, _NO_DOMAIN)
        if not found["scheme"] and (found["path"] or "")[1:].isdecimal():
            return _passed_over(listed, "a rule cannot block a range of addresses")
    elif found["host"].startswith("*.") and is_public_suffix(host):
        return _passed_over(listed, f"it blocks all of {host}; for that, use `smsfilter rules add`")
    elif "." not in host:
        return _passed_over(listed, _NO_DOMAIN)
    return _of_host(listed, host, found["path"] or "")


def _of_host(listed: Listed, host: str, path: str) -> Listed:
    if is_shared(host, path):
        return _of_one_link(listed, host, path, f"many people share {host}")
    return Listed(listed.line, listed.fields | {"value": host})


def _of_one_link(listed: Listed, host: str, path: str, why: str) -> Listed:
    if phrase := as_phrase(host, path):
        return Listed(listed.line, listed.fields | {"kind": "phrase", "value": phrase})
    if path.strip("/"):
        return _passed_over(listed, f"{why}, and a rule on this link would match others too")
    return _passed_over(listed, f"{why}; to block all of it, use `smsfilter rules add`")


def _has_ending(host: str) -> bool:
    """Return whether `host` ends in a known top-level domain, or is an IP address.

    This tells real hosts in an Adblock list from file name patterns such as `banner.gif`.
    """
    ending = host.rpartition(".")[2]
    is_known = ending in top_level_domains() or ending in ("example", "test", "invalid")
    return ("." in host and is_known) or (is_address(host) and not _nowhere.fullmatch(host))


def _without_note(listed: Listed, value: str) -> tuple[Listed, str]:
    if not (found := _note.search(value)):
        return listed, value
    start = found.start("comma") if found["comma"] else found.start()
    return _with_note(listed, value[found.end() :]), value[:start]


def _with_note(listed: Listed, note: str) -> Listed:
    note = note.strip(" \t,;")
    return Listed(listed.line, {"note": note} | listed.fields) if note else listed


def _passed_over(listed: Listed, why: str) -> Listed:
    return Listed(listed.line, {}, why)
