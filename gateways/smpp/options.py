"""Define the SMPP proxy's options, and build its TLS contexts."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from smsfilter.config.certificates import advice_on_certificate
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.network import HostAndPort
from smsfilter.producer.sms.coding import Alphabet


@dataclass(frozen=True)
class ProxyOptions:
    """Holds the proxy's options, such as the upstream message centre's address and the limits.

    `tls` is for connections from clients, and `upstream_tls` is for connections to the message
    centre. None means plain TCP.
    """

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
    """Return a TLS context that verifies the message centre's certificate and host name."""
    try:
        context = ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise SmsFilterError(
            f"cannot read certificates from {authorities}: {_cause(error)}"
        ) from None
    return _with_certificate(context, certificate, None) if certificate else context


def why_unreachable(upstream: HostAndPort, error: OSError) -> str:
    """Return an error message that says why the proxy could not connect to the message centre.

    If the cause is a malformed certificate, the message also says how to make a valid certificate.
    """
    return f"cannot reach {upstream}: {str(error) or 'timed out'}{advice_on_certificate(error)}"


def _with_certificate(context: ssl.SSLContext, path: Path, key: Path | None) -> ssl.SSLContext:
    try:
        # Pass an empty password, so that OpenSSL never prompts for the password of an encrypted
        # key. A prompt would hang a daemon.
        context.load_cert_chain(path, key, password="")
    except OSError as error:
        files = f"{path} and {key}" if key else path
        raise SmsFilterError(
            f"cannot read a certificate and its unencrypted key from {files}: {_cause(error)}"
        ) from None
    return context


def _cause(error: OSError) -> str:
    return "no such PEM data" if isinstance(error, ssl.SSLError) else str(error.strerror)
