"""Find the parts of a text that look like links, and the host that each would open.

Other modules should use this one through `links.py`.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import regex

from smsfilter.store.hosts import browser_host, is_address, is_public_suffix, top_level_domains
from smsfilter.worker.model.text import bare_hosts
from smsfilter.worker.model.text.scripts import WITHOUT_SPACES

_LONGEST_HOST, _LONGEST_CACHED = 253, 256
_ANNOUNCING = (": ", "visit ", "via ", "click ")

# `_clue` quickly finds the words that may contain a link: those with something like a top-level
# domain, an IP address, a scheme or a percent-escape.
_clue = re.compile(
    r"[.。．｡:%](?:(?<=[^:%.][.。．｡])(?:[^\s\d.\u2e80-\ud7ff]|\w{1,4}[.。]\w{1,4}[.。]\d)"
    r"|(?<=:)[/\\]|(?<=%)[0-9A-Fa-f]{2})"
)
# These patterns also match an "http://" that is percent-escaped once or twice, as it is when a link
# is nested in the query string of another link.
_SLASH = r"(?:[/\\]|%(?:25)?2f)"
_scheme = re.compile(rf"(https?(?::|%(?:25)?3a){_SLASH}+)", re.IGNORECASE | re.ASCII)
_userinfo = re.compile(r"[^/\\?#]*@")

# `_LETTER` matches a character of a host name. It excludes scripts such as Chinese and Thai,
# because they put no space between a link and the next word.
_LETTER = rf"[[\p{{Alphabetic}}\p{{M}}\p{{Nd}}\p{{DI}}_\-]--[{WITHOUT_SPACES}]]"
_ESCAPED = r"%(?:2[Dd]|3\d|[46][1-9A-Fa-f]|[57][\dAa]|[C-Fc-f]\p{AHex}(?:%[89ABab]\p{AHex})+)"
_LABEL, _DOT = rf"(?:{_LETTER}++|{_ESCAPED})++", r"(?:[.。．｡]|%2[Ee])"
_host = regex.compile(rf"{_LABEL}(?:{_DOT}{_LABEL})*+|\[[\p{{AHex}}:.]{{2,45}}\]", regex.V1)
# The first group of `_dotted` captures a name with dots, such as "a.b.com". The other alternatives
# skip over text without dots, so that a search takes linear time.
_dotted = regex.compile(
    rf"({_LABEL}(?:{_DOT}{_LABEL})++)|{_LABEL}|%(?:25)?[0-7]\p{{AHex}}", regex.V1
)
_any_script = regex.compile(r"(?:[^\p{P}\p{Z}\0-\x7f]|[\w.\-]){1,253}+")
_ignorable = regex.compile(r"\p{DI}+")
_path = re.compile(r"(?::\d{1,5})?(/[!-~]{0,16}|%2[Ff]|\?\w+=)", re.ASCII)
_short = re.compile(r"[^/]{4,12}/[\w-]{3,14}\W?")
# `_simple` is a fast path that avoids the full link parser. It matches the most common cases: one
# plain link, or two words with no space after the dot between them.
_simple = re.compile(
    r"(https?://)?((?:[A-Za-z0-9][A-Za-z0-9-]{0,62}+\.){1,3}[A-Za-z]{2,24}+)(/[\w/?=&#-]*+)?[.,!)]?",
    re.ASCII,
)
_mailbox = re.compile(r"[\w.+-]{0,64}@\w")
_ipv4 = re.compile(r"(?<![^.])(?:(?:0[xX][0-9a-fA-F]+|[0-9]+)\.){3}(?:0[xX][0-9a-fA-F]+|[0-9]+)\b")


class Candidate(NamedTuple):
    """A piece of text that looks like a host name, and may or may not be a real link."""

    # `start` is where the possible link begins, counting from the start of the space-separated word
    # that contains it. Any "http://" counts as part of the link.
    start: int
    # `written` is the host as the text spells it, with escapes decoded and dots made ASCII.
    written: str
    # `host` is the host that a browser would open, or None if the candidate is not a link.
    host: str | None
    is_short: bool = False

    def readings(self) -> set[str]:
        """Return the hosts that this piece of text could name, if other words are stuck to a host.

        For example, "evil.top.Call", "evil.top-reply" and "go_evil.top" could each name "evil.top".
        The result is empty if the piece is exactly the host that a browser would open.
        """
        if "_" not in self.written and self.written in (self.host, ""):
            return set()
        labels = self.written.split(".")
        if len(labels) == 2 and labels[1].isalpha() and "_" not in self.written:
            return {self.written}
        ends = [
            at
            for at in range(2, len(labels))
            if labels[at] and bare_hosts.starts_sentence(labels[at - 1], labels[at])
        ]
        found = {".".join(_without_tail(labels[:end])) for end in (*ends[:3], len(labels))}
        named = {one.rpartition("_")[2] for one in found if not one[-1:].isdigit()}
        return named.union(_ipv4.findall(self.written))


def candidates(text: str) -> Iterator[tuple[int, Candidate]]:
    """Yield (offset, `Candidate`) for each piece of a text that looks like a host name.

    The offset is where the word that contains the piece starts in the text. The text's words must
    be separated by single spaces.
    """
    end = 0
    while clue := _clue.search(text, end):
        start, end = text.rfind(" ", 0, clue.start()) + 1, text.find(" ", clue.start())
        end = len(text) if end < 0 else end
        is_announced = text[max(0, start - 6) : start].lower().endswith(_ANNOUNCING)
        read = _in_known_word if end - start <= _LONGEST_CACHED else _in_word
        for found in read(text[start:end], is_announced):
            yield start, found


def _in_word(word: str, is_announced: bool) -> tuple[Candidate, ...]:
    if simple := _simple.fullmatch(word):
        scheme, written, has_path = simple[1], simple[2], bool(simple[3])
        if scheme:
            host = _after_scheme(written, has_path)
        else:
            host = _without_scheme(written, has_path, is_announced)
        return (Candidate(0, written, host, _is_short(host, _path.match(word, simple.end(2)))),)
    first, *parts = _scheme.split(word)
    found, start = _bare(first, 0, 0, is_announced=is_announced), len(first)
    for scheme, rest in zip(parts[::2], parts[1::2], strict=True):
        at = userinfo.end() if "@" in rest and (userinfo := _userinfo.match(rest)) else 0
        if not rest.isascii() and (other := _in_any_script(rest, at)):
            found.append(Candidate(start, other, other))
        if run := _host.match(rest, at):
            written, at = _plain(run[0]), run.end()
            path = _path.match(rest, at)
            host = _after_scheme(written, bool(path))
            found.append(Candidate(start, written, host, _is_short(host, path)))
        found += _bare(rest, at, start + len(scheme), is_nested=True)
        start += len(scheme) + len(rest)
    return tuple(found)


_in_known_word = lru_cache(maxsize=8192)(_in_word)


def _bare(
    part: str, at: int, offset: int, *, is_announced: bool = False, is_nested: bool = False
) -> list[Candidate]:
    """Return the host-like names in `part` that have no "http://", searching from index `at`.

    `part` is a slice of a word, and `offset` is the index in the word at which the slice starts.
    """
    found: list[Candidate] = []
    if part.find(".", at) < 0 and part.isascii() and "%" not in part:
        return found
    for run in _dotted.finditer(part, at):
        if not run.lastindex:
            continue
        start, end = run.span()
        written, path = _plain(run[0]), _path.match(part, end)
        host = _without_scheme(written, bool(path), is_announced and not start)
        if (
            host
            and not (path and path[1][0] != "?")
            and _is_file_or_mail(part, run, host, is_nested)
        ):
            host = None
        found.append(Candidate(offset + start, written, host, _is_short(host, path)))
        is_nested = is_nested or bool(host)
    return found


def _is_file_or_mail(part: str, run: regex.Match[str], host: str, is_nested: bool) -> bool:
    """Return whether a host-like name is really a file name or part of an e-mail address.

    Examples are "bill.zip" in "a.com/bill.zip", and "b.com" in "help@b.com".
    """
    start, end = run.span()
    if _mailbox.match(part, end):
        return True
    if host.startswith("www.") or not start:
        return False
    if part[start - 1] == "@":
        return start > 1 and part[start - 2].isalnum()
    return is_nested and part[start - 1] == "/" and bare_hosts.may_end_a_file(host)


def _plain(run: str) -> str:
    if "%" in run:
        run = unquote(run)
    if not run.isascii():
        run = _ignorable.sub("", run)[-_LONGEST_HOST:]
        run = unicodedata.normalize("NFKC", run).replace("。", ".")
    return run[-_LONGEST_HOST:].strip("-_.")


@lru_cache(maxsize=8192)
def _after_scheme(written: str, has_path: bool) -> str | None:
    labels = written.split(".")
    host = browser_host(written if has_path else ".".join(_without_next_words(labels)))
    if host and is_address(host):
        return None if host.startswith("0.") else host
    return host if host and "." in host else None


def _in_any_script(rest: str, at: int) -> str | None:
    """Return the host that follows "http://", allowing letters of scripts such as Chinese.

    Return None if the host has no such letters, or does not end in a real top-level domain.
    """
    run, usual = _any_script.match(rest, at), _host.match(rest, at)
    written = run[0].rstrip(".") if run else ""
    if "." not in written or (usual and len(usual[0]) >= len(written)):
        return None
    is_known = written.rpartition(".")[2].lower() in top_level_domains()
    return browser_host(written) if is_known else None


@lru_cache(maxsize=8192)
def _without_scheme(written: str, has_path: bool, is_announced: bool) -> str | None:
    labels = written.split(".")
    if len(labels) < 2 or "" in labels:
        return None
    if not has_path:
        labels = _without_next_words(labels)
    name = ".".join(labels)
    if labels[-1][0].isdigit():
        host = browser_host(name) if _ipv4.fullmatch(name) else None
        # Four dotted numbers may be an amount (1.250.000.000) or a version (2.1.0.4). So without a
        # path after them, they count as an IP address only if they are in plain decimal with no
        # leading zeros, and the first number has at least two digits, as in 10.1.0.4.
        is_usual = host == name and (has_path or len(labels[0]) > 1)
        return host if is_usual or (has_path and name[0] == "0") else None
    has_www = len(labels) > 2 and labels[0].lower() == "www"
    is_link = has_www or bare_hosts.is_host(labels, has_path=has_path, is_announced=is_announced)
    return browser_host(name) if is_link else None


def _without_next_words(labels: list[str]) -> list[str]:
    """Drop the words that a missing space has glued to a host, as in "mybank.com.Call us"."""
    if "" in labels:
        return labels
    labels, endings = _without_tail(labels), top_level_domains()
    if len(labels) < 3:
        return labels
    if labels[0][0].isdigit() and len(labels) > 4 and _ipv4.fullmatch(".".join(labels[:4])):
        return labels if labels[-1].lower() in endings and labels[-1].islower() else labels[:4]
    first = 2 if labels[0].lower() == "www" else 1
    known = [at for at in range(first, len(labels)) if labels[at].lower() in endings]
    if not known:
        return labels
    *_, before, last = labels = labels[: known[-1] + 1]
    is_next_sentence = (
        known[-1] - 1 in known
        and bare_hosts.is_word(last.lower())
        and bare_hosts.starts_sentence(before, last)
        and not is_public_suffix(f"{before}.{last}")
    )
    return labels[:-1] if is_next_sentence else labels


def _without_tail(labels: list[str]) -> list[str]:
    """Cut a word that a dash attaches to a host's end, so "evil.top-reply" gives "evil.top".

    This is safe because only punycode top-level domains ("xn--") contain a dash.
    """
    last = labels[-1]
    if last.isalnum() or last.lower().startswith("xn--"):
        return labels
    return [*labels[:-1], last.replace("_", "-").partition("-")[0] or last]


def _is_short(host: str | None, path: re.Match[str] | None) -> bool:
    return bool(host and path and _short.fullmatch(host.removeprefix("www.") + path[1]))
