"""Each way to install it gives a command that works away from the checkout."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from servers import environment
from support import ROOT, SAMPLE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def call(*command, cwd=None):
    env = environment()
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository with the working tree's files, whether those are committed or not."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    call("git", *author, "commit", "--no-gpg-sign", "-m", "test", cwd=folder)
    return folder


def wheel(checkout):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", checkout)
    [built] = Path("dist").resolve().glob("*.whl")
    assert "smsfilter/py.typed" in zipfile.ZipFile(built).namelist()
    return built


def sdist(checkout):
    call(sys.executable, "-m", "build", "--sdist", "--outdir", "dist", checkout)
    return next(Path("dist").resolve().glob("*.tar.gz"))


def git_url(checkout):
    return f"git+{checkout.as_uri()}"


def docker_context(checkout):
    """What `COPY . /src` gives the Dockerfile's pip."""
    context = Path("context").resolve()
    context.mkdir()
    for name in re.findall(r"^!(.*)", (checkout / ".dockerignore").read_text(), re.MULTILINE):
        call("cp", "-RP", checkout / name, context)
    return context


@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_an_intel_mac_gets_the_last_versions_that_have_a_wheel_for_it(python):
    mac = {"sys_platform": "darwin", "platform_machine": "x86_64", "python_full_version": python}
    pins = map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
    chosen = {
        f"{pin.name}{pin.specifier}" for pin in pins if pin.marker and pin.marker.evaluate(mac)
    }
    assert {"numba==0.62.1", "llvmlite==0.45.1", "numpy==2.3.5"} <= chosen


@pytest.mark.parametrize("source", [wheel, sdist, git_url, docker_context])
def test_it_installs_whole_and_runs_the_demo(checkout, source):
    call(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = Path("venv/bin/python").absolute()
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source(checkout))
    # The libraries are borrowed from this environment. Its own link to the checkout is not.
    [packages] = Path("venv").glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    def files(folder):
        found = call("find", "-L", ".", "-type", "f", "-not", "-name", "*.pyc", cwd=folder)
        return sorted(found.splitlines())

    assert files(packages / "smsfilter") == files(checkout / "src" / "smsfilter")
    shown = json.loads(call("venv/bin/smsfilter", "demo", "--json"))
    assert shown["metrics"]["learned"] == len(SAMPLE)
    assert [
        *packages.glob("smsfilter/worker/model/engine/__pycache__/*.nbi")
    ]  # It was this copy that ran.
