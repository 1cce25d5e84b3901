"""Parse addresses, open listening sockets, and check the tokens and Host headers of requests."""

import ipaddress
import os
import secrets
import socket
from functools import lru_cache
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings

LISTEN_QUEUE = 2048


class HostAndPort(NamedTuple):
    """A TCP address."""

    host: str
    port: int

    @classmethod
    def parse(cls, given: str) -> Self:
        """Parse an address of the form HOST:PORT. If the host is left out, it is 127.0.0.1.

        >>> [str(HostAndPort.parse(given)) for given in ("smsc:2775", "[::1]:80", ":80", "80")]
        ['smsc:2775', '[::1]:80', '127.0.0.1:80', '127.0.0.1:80']
        """
        host, _, port = given.strip().rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port) < 2**16) or "/" in host:
            raise ValueError("it must be HOST:PORT, such as 127.0.0.1:2775")
        # Encoding the host name as IDNA validates it: an invalid name raises the same error here as
        # it would later in a DNS look-up.
        host.encode("idna")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    @classmethod
    def of(cls, listener: socket.socket) -> Self:
        return cls(*listener.getsockname()[:2])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def listen(address: HostAndPort) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server(address, family=family, backlog=LISTEN_QUEUE)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise SmsFilterError(f"cannot listen on {address}: {cause}") from None


def listen_for_http(settings: Settings, address: HostAndPort) -> socket.socket:
    """Open a listening socket for an HTTP server.

    Raise an error if the address is not loopback and no token is set, because other machines could
    then use the API without a token.
    """
    if not (is_loopback(address.host) or has_tokens(settings)):
        raise SmsFilterError(
            f"{address.host or 'every address'} is not loopback, so it needs a token: "
            "set SMSFILTER_SEND_TOKEN and SMSFILTER_TEACH_TOKEN"
        )
    return listen(address)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=16)
def names_loopback(host_header: str) -> bool:
    """Return whether a request's Host header names a loopback address.

    This check guards against DNS rebinding, in which a web site points its own name at 127.0.0.1 to
    reach a local server from the user's browser. Such a request has the site's name in its Host
    header, so it fails the check.
    """
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def has_tokens(settings: Settings) -> bool:
    return bool(settings.send_token or settings.teach_token)


def access_of(settings: Settings, authorization: str) -> Literal["teach", "send"] | None:
    """Return the access that an Authorization header grants: "teach", "send" or None.

    "teach" access includes "send" access. If no token is set, every request gets "teach" access.
    """
    if not has_tokens(settings):
        return "teach"
    scheme, _, given = authorization.partition(" ")
    theirs = given.strip().encode() if scheme.lower() == "bearer" else b""
    for token in (settings.teach_token, settings.send_token):
        if token and secrets.compare_digest(theirs, token.get_secret_value().encode()):
            return "teach" if token is settings.teach_token else "send"
    return None
