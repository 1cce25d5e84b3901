"""Explain why a server's certificate was rejected."""

import ssl

# `_STRICT_CHECKS` holds the error codes of the OpenSSL checks that VERIFY_X509_STRICT turns on.
# They run from X509_V_ERR_SIGNATURE_ALGORITHM_INCONSISTENCY to
# X509_V_ERR_EXTENSIONS_REQUIRE_VERSION_3.
_STRICT_CHECKS = range(78, 94)
_MAKE_AUTHORITY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=my-authority "
    "-addext keyUsage=critical,keyCertSign,cRLSign -keyout ca.key -out ca.pem"
)
_SIGN_CERTIFICATE = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 825 -subj /CN=HOST -CA ca.pem -CAkey ca.key "
    "-addext subjectAltName=DNS:HOST -addext basicConstraints=CA:FALSE "
    "-keyout server.key -out server.pem"
)


def advice_on_certificate(error: BaseException | None) -> str:
    """Return advice on how to make a valid certificate, to append to the message of `error`.

    Return "" unless `error` comes from one of OpenSSL's strict X.509 checks.
    """
    if not (
        isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in _STRICT_CHECKS
    ):
        return ""
    return (
        ". From Python 3.13, certificates must follow RFC 5280 strictly, and an authority from a "
        "plain openssl req -x509 lacks the keyUsage extension. With OpenSSL 3, make an authority "
        f"with `{_MAKE_AUTHORITY}`, and the server's certificate with `{_SIGN_CERTIFICATE}`, "
        "where HOST is the server's name. Then trust ca.pem."
    )
