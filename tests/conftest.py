import os
from contextlib import ExitStack

import corpora
import pytest
from hypothesis import HealthCheck, settings
from servers import Server
from support import Site

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
    """A site whose model has learned the shipped sample."""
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
