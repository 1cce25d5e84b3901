"""Parse a Redis URL, which may name a single server, a Sentinel service or a cluster."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

from smsfilter.config.errors import SmsFilterError

_DEFAULT_PORTS = {"": 6379, "cluster": 6379, "sentinel": 26379}
# Only the URL options in `_OPTIONS` are passed to the Redis client. Other options could change the
# format of replies, or make the client retry a write and so apply it twice.
_OPTIONS = {"path", "db", "username", "password", "client_name"}
_OPTIONS |= {"socket_connect_timeout", "sentinel_username", "sentinel_password"}
_OPTIONS |= {f"ssl_{name}" for name in ("ca_certs", "ca_path", "certfile", "keyfile", "password")}
_OPTIONS |= {"ssl_cert_reqs", "ssl_check_hostname"}
_OVERRIDDEN = {"protocol", "decode_responses", "socket_timeout", "socket_keepalive"}
_OVERRIDDEN |= {"retry_on_timeout", "health_check_interval", "connection_class"}


@dataclass(frozen=True)
class Address:
    """Holds the parsed `redis_url` setting: the servers to contact and the client's options."""

    name: str  # `name` is the URL without its credentials and options, so it is safe to print.
    nodes: list[tuple[str, int]]
    is_cluster: bool
    # `service` is the name under which Sentinel monitors the primary, or None without Sentinel.
    service: str | None
    options: dict[str, Any] = field(repr=False)
    sentinel_login: dict[str, str | None] = field(repr=False)


def parse_address(url: str) -> Address:
    """Parse a Redis URL into an `Address`, or raise SmsFilterError if the URL is invalid.

    >>> parse_address("redis+sentinel://:secret@a:26379,b/main/2").name
    'redis+sentinel://a:26379,b/main/2'
    """
    try:
        return _parse(url.strip())
    except ValueError:
        # The parser's own error is not shown, because it can quote a piece of the password.
        raise SmsFilterError(
            "redis_url is not a Redis URL: expected redis://[:PASSWORD@]HOST[:PORT][/DB], "
            "rediss://, unix://, redis+cluster:// or redis+sentinel://HOST,HOST/SERVICE, "
            "with any / ? # @ & % in a password percent-encoded"
        ) from None


def _parse(url: str) -> Address:
    parts = urlsplit(url)
    scheme, _, topology = parts.scheme.partition("+")
    credentials, _, hosts = parts.netloc.rpartition("@")
    if topology not in _DEFAULT_PORTS or parts.fragment or "@" in parts.path + parts.query:
        raise ValueError

    service, path = None, parts.path
    if topology == "sentinel":
        service, _, database = path.strip("/").partition("/")
        path = f"/{database}"
    is_complete = path if scheme == "unix" else hosts and (path.strip("/") or "0").isdigit()
    if service == "" or not is_complete:
        raise ValueError

    nodes = [urlsplit(f"//{host}") for host in hosts.split(",") if host]
    if len(nodes) > 1 and not topology:
        raise ValueError
    # Escape each plus in the URL's query, so that a plus in a password or a file path is not
    # decoded as a space.
    query = parts.query.replace("+", "%2B")
    options = parse_url(f"{scheme}://{credentials}@{path}?{query}")
    names = {pair.partition("=")[0] for pair in query.split("&") if pair}
    for unknown in names - _OPTIONS - _OVERRIDDEN:
        # If the query has a password, the error does not name the unknown option. The "option" may
        # really be the part of the password that follows an unescaped &.
        if "password=" in query:
            raise ValueError
        raise SmsFilterError(f"redis_url has an option that smsfilter does not take: {unknown}")
    options = {name: value for name, value in options.items() if name in _OPTIONS}
    login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    if scheme == "unix":
        options["unix_socket_path"] = options.pop("path")
    return Address(
        name=f"{parts.scheme}://{hosts}{parts.path}",
        nodes=[(node.hostname or "", node.port or _DEFAULT_PORTS[topology]) for node in nodes],
        is_cluster=topology == "cluster",
        service=service and unquote(service),
        options=options | {"ssl": scheme == "rediss"},
        sentinel_login=login,
    )
