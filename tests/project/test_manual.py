"""The manual's examples and the deployment files."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from servers import ProxyProcess, WebProcess, environment, wait_for
from support import ROOT, SAMPLE, SAMPLE_FILE, run


def examples(page, *languages):
    return re.findall(
        rf"```({'|'.join(languages)})\n(.*?)```", (ROOT / page).read_text(), re.DOTALL
    )


@pytest.mark.skipif(not shutil.which("redis-cli"), reason="redis-cli is not on PATH")
def test_the_readmes_examples(cleanup):
    script = ["set -e"]
    for language, code in examples("README.md", "console", "python"):
        commands = [line.removeprefix("$ ") for line in code.splitlines()]
        script += commands if language == "console" else ["python - <<'END'", code, "END"]
    shutil.copy(SAMPLE_FILE, "labelled.csv")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    cleanup.callback(run, "stop")
    with Path("output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", "\n".join(script)],
            env=environment(data_dir=Path.cwd() / "data") | {"PATH": path},
            stdout=output,
            start_new_session=True,
        )
    cleanup.callback(os.killpg, shell.pid, signal.SIGKILL)  # The worker that it left running.
    assert shell.wait() == 0
    printed = Path("output").read_text()
    for expected in (
        f"{len(SAMPLE)} new",
        "spam (score",
        "Sent: m1 ham",
        "\nham 0.0",
        "\nprecision\n",
    ):
        assert expected in printed


@pytest.mark.slow
def test_going_live(site):
    shutil.copy(SAMPLE_FILE, "labelled.csv")
    site.worker()
    page = (ROOT / "docs" / "going-live.md").read_text()
    commands = re.findall(r"^\$ smsfilter (.*)|\| `smsfilter ([^`]*)`", page, re.MULTILINE)
    printed = [site.run(*shlex.split("".join(command))).stdout for command in commands]
    assert "Shadow mode" in printed[3]
    assert len(printed[-1].splitlines()) == 13  # The history.


def test_the_river_example():
    [(_, code)] = examples("docs/commands.md", "python")
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("F1: ")


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.slow
def test_the_compose_files_commands_outside_a_container(site, tmp_path, cleanup):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert all(
        port.startswith("127.0.0.1:") for s in services.values() for port in s.get("ports", [])
    )
    _, _, *health = services["worker"]["healthcheck"]["test"]
    site.run(*health, status=1)
    site.worker(*services["worker"]["command"][1:]).until_ready()
    site.run(*health)
    site.run(*services["producer"]["command"], stdin=SAMPLE_FILE.read_text(encoding="utf-8"))
    wait_for(lambda: site.metrics().learned == len(SAMPLE))

    assert "token" in site.run(*services["serve"]["command"], status=1, send_token="").stderr
    web = cleanup.enter_context(
        WebProcess(tmp_path / "web.log", redis_url=site.url, send_token="a-long-token")
    )
    code = services["serve"]["healthcheck"]["test"][-1].replace("http://127.0.0.1:8000", web.url)
    subprocess.run([sys.executable, "-c", code], check=True)
    assert web.stop() == 0

    command = [word.replace("${SMPP_UPSTREAM:-}", "1") for word in services["smpp"]["command"]]
    on_loopback = [re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", word) for word in command[1:]]
    proxy = cleanup.enter_context(
        ProxyProcess(tmp_path / "p.log", 1, *on_loopback, redis_url=site.url)
    )
    code = services["smpp"]["healthcheck"]["test"][-1]
    code = code.replace("http://127.0.0.1:9775", proxy.metrics_url.removesuffix("/metrics"))
    subprocess.run([sys.executable, "-c", code], check=True)
