"""A certificate that Python 3.13 rejects, and the recipe that the error gives."""

import re
import socket
import ssl
import subprocess
from pathlib import Path

import pdus
import pytest
from servers import Server, free_port, wait_for
from support import changed_smsfilter, run

from smsfilter.config.network import HostAndPort
from smsfilter.gateways.smpp.options import tls_for_upstream, why_unreachable

# Earlier Pythons are given the default of 3.13.
STRICT = """
import ssl
def strict(*arguments, create=ssl.create_default_context, **options):
    context = create(*arguments, **options)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
ssl.create_default_context = strict
"""


def shell(*commands):
    subprocess.run(" && ".join(commands), shell=True, check=True, capture_output=True)


def serve_tls(name, cleanup):
    """Start a server that shows server.pem, and return its port."""
    port, here = free_port(), Path.cwd()
    files = ("--tls-cert-file", here / "server.pem", "--tls-key-file", here / "server.key")
    cleanup.enter_context(
        Server(here / name, "--tls-port", port, "--tls-auth-clients", "no", *files)
    )
    return port


def failure(port, host="localhost"):
    """Connect as the proxy does, and return what it would log, if anything."""
    context = tls_for_upstream(Path("ca.pem"), None)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    try:
        with socket.create_connection(("127.0.0.1", port)) as plain:
            context.wrap_socket(plain, server_hostname=host).close()
    except OSError as error:
        return why_unreachable(HostAndPort(host, port), error)
    return None


@pytest.fixture
def port_under_a_plain_authority(cleanup):
    new = "openssl req -x509 -newkey rsa:2048 -nodes"
    shell(
        f"{new} -subj /CN=plain -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem "
        "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    )
    return serve_tls("before", cleanup)


def test_the_error_says_why_and_its_recipe_works(port_under_a_plain_authority, cleanup):
    said = failure(port_under_a_plain_authority)
    assert "does not include key usage" in said
    assert "Python 3.13" in said
    shell(*re.findall(r"`(.*?)`", said.replace("HOST", "localhost")))
    port = serve_tls("after", cleanup)
    assert failure(port) is None
    assert "openssl" not in failure(port, "other.test") + failure(free_port())


def test_the_proxy_and_a_connection_to_redis_give_the_recipe(port_under_a_plain_authority, site):
    port, command = port_under_a_plain_authority, changed_smsfilter(STRICT)
    url = f"rediss://localhost:{port}?ssl_ca_certs=ca.pem"
    assert "keyUsage=critical" in run("metrics", redis_url=url, command=command, status=1).stderr
    proxy = site.proxy(port, "--upstream-ca", "ca.pem", command=command)
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(pdus.bind())
        assert "keyUsage=critical" in wait_for(lambda: proxy.events("turned"))[0]["cause"]
