import os
import shutil
from contextlib import ExitStack
from itertools import islice

import corpora
import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import expect, sync_playwright
from servers import Server
from support import SAMPLE, Site, word
from traffic import endless

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
expect.set_options(timeout=20_000)

# Tests that use one of these fixtures are marked slow, so that only `make test-all` runs them. They
# need the public corpora or a browser, and `make test` must skip nothing on a fresh machine.
ONLY_IN_TEST_ALL = {"corpus_files", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if ONLY_IN_TEST_ALL & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _away_from_the_users_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("SMSFILTER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SMSFILTER_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def server(tmp_path, cleanup):
    return cleanup.enter_context(Server(tmp_path / "redis"))


@pytest.fixture
def site(server, tmp_path, cleanup):
    return Site(server.url, server.redis, tmp_path, cleanup)


@pytest.fixture
def taught(site):
    """Return a `Site` (a test namespace) whose model has learned the shipped sample."""
    site.teach_sample()
    return site


@pytest.fixture(scope="session")
def corpus_files():
    if not corpora.FOLDER.is_dir():
        pytest.skip("the public corpora are not here; docs/benchmarks.md says where to get them")
    return corpora.FOLDER / "files"


@pytest.fixture(scope="session")
def sms(corpus_files):
    return corpora.load(corpora.SMS)


@pytest.fixture(scope="session")
def traffic(tmp_path_factory):
    """Return the path of a file of labelled messages, and the file's rows.

    The file is SMSSpamCollection if the corpora are present. Otherwise it is generated from the
    sample that smsfilter ships.
    """
    if corpora.FOLDER.is_dir():
        return corpora.FOLDER / "files" / corpora.SMS, corpora.load(corpora.SMS)
    path, rows = tmp_path_factory.mktemp("traffic") / "in.tsv", [*islice(endless(SAMPLE), 5000)]
    path.write_text("".join(f"{word(spam)}\t{text}\n" for text, spam in rows), encoding="utf-8")
    return path, rows


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("firefox-esr")):
        pytest.skip("run scripts/install-peers")
    with sync_playwright() as playwright:
        yield (
            lambda name: (
                playwright.chromium.launch(executable_path=shutil.which(name))
                if name == "chromium"
                else playwright.firefox.launch(
                    channel="moz-firefox", executable_path=shutil.which(name)
                )
            )
        )


@pytest.fixture
def page(browser, request, cleanup):
    started, problems = cleanup.enter_context(browser(getattr(request, "param", "chromium"))), []
    page = started.new_page(viewport={"width": 1280, "height": 800}, ignore_https_errors=True)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda said: "Security Policy" in said.text and problems.append(said.text))
    page.on("request", lambda r: "://127.0.0.1:" in r.url or problems.append(r.url))
    yield page
    assert problems == []
