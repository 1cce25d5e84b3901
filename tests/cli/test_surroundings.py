"""Commands and daemons in the surroundings that servers and containers give them."""

import os
import signal
import subprocess

import pytest
from servers import SMSFILTER, WebProcess, environment, wait_for
from support import HAM, SAMPLE_FILE, changed_smsfilter, run

NOBODY = "import pwd\ndef nobody(_): raise KeyError\npwd.getpwuid = nobody"  # As for a bare uid.
RUSSIAN = "Ваш код 4821 — £5"


def test_sighup_stops_no_daemon(site, tmp_path, cleanup):
    web = cleanup.enter_context(WebProcess(tmp_path / "web.log", redis_url=site.url))
    worker = site.worker().until_ready()
    for daemon in (web, worker):
        daemon.process.send_signal(signal.SIGHUP)
    assert site.client.classify(HAM)
    assert (worker.stop(), web.stop()) == (0, 0)


def test_a_worker_outlives_the_reader_of_its_log(site, cleanup):
    env = environment(redis_url=site.url)
    worker = subprocess.Popen([*SMSFILTER, "worker"], env=env, stderr=subprocess.PIPE)
    cleanup.callback(worker.wait)
    cleanup.callback(worker.kill)
    worker.stderr.close()
    site.add(label="?")  # A dead letter is logged.
    wait_for(lambda: site.metrics().dead)
    assert site.client.classify(HAM)


def test_with_no_home_folder(site, monkeypatch):
    for name in [name for name in os.environ if name == "HOME" or name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    site.client.send(HAM, id="a")
    homeless = {"command": changed_smsfilter(NOBODY), "data_dir": ""}
    site.run("worker", "--drain", **homeless)
    assert site.client.verdict("a")
    assert "SMSFILTER_DATA_DIR" in run("metrics", status=1, **homeless).stderr


def test_in_an_ascii_locale(taught, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    taught.worker()
    assert "код" in taught.run("check", "--explain", RUSSIAN).stdout
    sent = taught.json("learn", "ham", RUSSIAN)["id"]
    assert RUSSIAN in taught.run("produce", "-", "--out", "-", stdin=f"text\n{RUSSIAN}\n").stdout
    assert taught.record(sent)["text"] == RUSSIAN
    taught.run("inspect", SAMPLE_FILE)
    taught.run("metrics")


@pytest.mark.slow
def test_a_damaged_cache_of_kernels_is_made_anew(site, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    run("evaluate", SAMPLE_FILE)
    files = sorted((tmp_path / "cache").rglob("*.nb[ci]"))
    for file in files:  # One kernel's index, and the other's code.
        if ("triage" in file.name) == (file.suffix == ".nbi"):
            os.truncate(file, 100)
    site.client.send(HAM, id="a")
    site.run("worker", "--drain")
    assert site.client.verdict("a")
    assert min(file.stat().st_size for file in files) > 100
