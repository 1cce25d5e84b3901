"""How a proxy is set up."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from smsfilter.config.certificates import advice_on_certificate
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.network import HostAndPort
from smsfilter.producer.sms.coding import Alphabet


@dataclass(frozen=True)
class ProxyOptions:
    """The upstream, the limits, and TLS on each side that has it."""

    upstream: HostAndPort
    alphabet: Alphabet
    max_connections: int
    max_pdu_bytes: int
    idle_s: float
    tls: ssl.SSLContext | None
    upstream_tls: ssl.SSLContext | None


def tls_for_clients(certificate: Path, key: Path | None) -> ssl.SSLContext:
    return _with_certificate(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), certificate, key)


def tls_for_upstream(authorities: Path | None, certificate: Path | None) -> ssl.SSLContext:
    """Return a context that checks the upstream's certificate and its name."""
    try:
        context = ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise SmsFilterError(
            f"cannot read certificates from {authorities}: {_cause(error)}"
        ) from None
    return _with_certificate(context, certificate, None) if certificate else context


def why_unreachable(upstream: HostAndPort, error: OSError) -> str:
    """Say why connecting to the upstream failed, and how to replace a malformed certificate."""
    return f"cannot reach {upstream}: {str(error) or 'timed out'}{advice_on_certificate(error)}"


def _with_certificate(context: ssl.SSLContext, path: Path, key: Path | None) -> ssl.SSLContext:
    try:
        # The empty password keeps OpenSSL from prompting for one, which would hang a daemon.
        context.load_cert_chain(path, key, password="")
    except OSError as error:
        files = f"{path} and {key}" if key else path
        raise SmsFilterError(
            f"cannot read a certificate and its unencrypted key from {files}: {_cause(error)}"
        ) from None
    return context


def _cause(error: OSError) -> str:
    return "no such PEM data" if isinstance(error, ssl.SSLError) else str(error.strerror)
