"""The console behind the manual's nginx line, over plain HTTP to a name other than localhost."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import free_port, wait_for
from support import HAM, ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("nginx") and shutil.which("chromium")), reason="run scripts/install-peers"
    ),
]
[MANUALS_LINE] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/console.md").read_text(), re.S)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * 127.0.0.1", "--no-proxy-server"],
        )
        with browser:
            yield browser.new_page()


def behind_nginx(site, location, cleanup):
    """Return the console's URL, and the URLs of other sites whose page has a form for it."""
    upstream = site.serve(teach_token="teach-token").base_url
    port, other_port = free_port(), free_port()
    console = f"http://sms.corp.test:{port}/sms/"
    form = f'<form method="post" action="{console}sign-out"><button>Go</button></form>'
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    Path("nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
          access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
          server {{
            listen 127.0.0.1:{port}; listen 127.0.0.1:{other_port};
            {location.replace("127.0.0.1:8000", f"127.0.0.1:{upstream.port}")}
            location /form {{ default_type text/html; return 200 '{form}'; }}
          }}
        }}""")
    nginx = subprocess.Popen(["nginx", "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr"])
    cleanup.callback(nginx.wait)
    cleanup.callback(nginx.kill)
    wait_for(lambda: not socket.socket().connect_ex(("127.0.0.1", port)))
    others = [f"other.test:{port}", f"wiki.corp.test:{port}", f"sms.corp.test:{other_port}"]
    return console, [f"http://{host}/form" for host in others]


def submit(page, button):
    """Press a form's button, and return the response to the form."""
    page.evaluate("sessionStorage.clear()")  # Or two quick presses in one place are a double click.
    is_the_form = lambda response: response.request.method == "POST"  # noqa: E731
    with page.expect_navigation(), page.expect_response(is_the_form) as sent:
        page.get_by_role("button", name=button).click()
    assert "sec-fetch-site" not in sent.value.request.all_headers()
    return sent.value


def test_its_own_forms_work_and_those_of_other_sites_do_not(site, page, cleanup):
    site.client.send(HAM, id="a", recipient="+447700900123")
    site.worker().until_ready()
    site.settle()
    console, others = behind_nginx(site, MANUALS_LINE, cleanup)
    page.goto(f"{console}data")
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Token").fill("teach-token")
    assert submit(page, "Sign in").status == 303

    for other in others:
        page.goto(other)
        assert submit(page, "Go").status == 403

    page.goto(f"{console}data")
    page.get_by_label("Number").fill("+447700900123")
    submit(page, "Look for it")
    submit(page, "Erase it for good")
    wait_for(lambda: "text" not in site.record("a"))
    submit(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.url == console


def test_a_proxy_that_hides_the_host_is_told_what_to_add(site, page, cleanup):
    console, _ = behind_nginx(
        site, "location /sms/ { proxy_pass http://127.0.0.1:8000/; }", cleanup
    )
    page.goto(console)
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Token").fill("teach-token")
    refusal = submit(page, "Sign in")
    assert refusal.status == 403
    assert re.findall(r"in nginx: (.*;)", refusal.json()["detail"])[0] in MANUALS_LINE
