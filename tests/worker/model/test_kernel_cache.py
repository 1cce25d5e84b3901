"""Kernels are compiled once, and again after any edit that could change them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest
from servers import wait_for
from support import HAM, ROOT, SAMPLE_FILE, foreign, run

from smsfilter.worker.model.engine.sources import modules_behind

PACKAGE = ROOT / "src" / "smsfilter"
KERNELS = [
    (".".join(path.relative_to(ROOT).with_suffix("").parts), name)
    for path in sorted((ROOT / "worker").rglob("*.py"))
    for name in re.findall(r"^@kernel\ndef (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
]


def test_a_kernels_version_covers_every_module_that_it_imports():
    graph = grimp.build_graph("smsfilter", cache_dir=None)
    for module in {f"smsfilter.{module}" for module, _ in KERNELS}:
        assert modules_behind(module) >= graph.find_upstream_modules(module) | {module}
    assert "smsfilter.store.variants.campaigns" in modules_behind(
        "smsfilter.worker.campaigns.grouping"
    )


@pytest.mark.slow
def test_an_edited_constant_reaches_a_kernel_that_was_cached(monkeypatch):
    shutil.copytree(PACKAGE, "smsfilter", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path.cwd() / "kernels"))
    code = (
        "from smsfilter.worker.model.text.triage import _hints_for, _look\n"
        "print(_hints_for(['see example. zz today']) != [0], len(_look.stats.cache_hits))"
    )

    def finds_a_link_and_uses_the_cache():
        return subprocess.check_output([sys.executable, "-B", "-c", code], text=True).split()

    def edit(name, old, new):
        path = Path("smsfilter", name)
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    assert finds_a_link_and_uses_the_cache() == ["False", "0"]
    edit("worker/daemon.py", "loop", "main loop")
    assert finds_a_link_and_uses_the_cache() == ["False", "1"]
    edit("worker/model/text/links.py", 'ENDINGS = ("com", ', 'ENDINGS = ("com", "zz", ')
    assert finds_a_link_and_uses_the_cache() == ["True", "0"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_after_the_images_warm_up_nothing_is_left_to_compile(site, monkeypatch):
    cache = Path.cwd() / "kernels"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
    [command] = re.findall(r"^RUN smsfilter (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    run(*shlex.split(command))
    assert not Path("data").exists()  # The image has no Redis to start.
    compiled = sorted(cache.rglob("*.nbc"))
    assert {re.sub(r"_\w{12}-.*", "", file.name) for file in compiled} == {
        f"{module.rpartition('.')[2]}.{name}" for module, name in KERNELS
    }

    site.worker().until_ready()
    site.client.rules.add("block", "phrase", "a free prize")
    site.run("produce", SAMPLE_FILE, "--wait")
    site.client.send_many({"text": text, "sender": "a"} for text in [*foreign(30), HAM] * 3)
    site.client.label("unknown", "spam", reporter="1")
    site.settle()
    site.client.campaigns.label(wait_for(site.client.campaigns.list)[0].id, "spam")
    site.run("check", "--explain", HAM)
    site.run("model", "rebuild")
    site.client.classify(HAM)
    assert sorted(cache.rglob("*.nbc")) == compiled
