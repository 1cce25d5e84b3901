from pathlib import Path
from urllib.parse import quote

import pytest
from support import ROOT

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings, load_settings
from smsfilter.store.server.address import parse_address


def test_flags_come_before_variables_and_those_before_the_file(monkeypatch):
    Path("smsfilter.toml").write_text(
        '\ufeffwindow = 1\nbatch_size = 1\nnamespace = "file"\r\n', encoding="utf-8"
    )
    monkeypatch.setenv("SMSFILTER_WINDOW", "2")
    monkeypatch.setenv("SMSFILTER_BATCH_SIZE", "2")
    settings = load_settings(window=3, batch_size=None)
    assert (settings.window, settings.batch_size, settings.namespace) == (3, 2, "file")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("windw = 5", "no setting named windw"),
        ("window = ", "not UTF-8 TOML"),
        ("unsure_threshold = 0.95", "must not be above"),
        ("spam_threshold = nan", "spam_threshold"),
        ('namespace = "a}b"', "namespace"),
    ],
)
def test_a_wrong_file_names_its_fault(text, cause):
    Path("smsfilter.toml").write_text(text)
    with pytest.raises(SmsFilterError, match=cause):
        load_settings()


def test_the_sample_file_shows_the_defaults():
    assert load_settings(ROOT / "config" / "smsfilter.example.toml") == load_settings()


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


def test_options_that_change_replies_are_overruled_and_unknown_ones_refused():
    address = parse_address("rediss://me:p%40ss@db:7000/2?protocol=3&decode_responses=true")
    assert address.options == {"username": "me", "password": "p@ss", "db": 2, "ssl": True}
    assert (address.name, address.nodes) == ("rediss://db:7000/2", [("db", 7000)])
    with pytest.raises(SmsFilterError, match="colour"):
        parse_address("redis://db?colour=1")


@pytest.mark.parametrize("password", ["a+b", "p@ss/w?o#r&d=%41 é"])
def test_a_sentinels_password_arrives_as_it_is(password):
    address = parse_address(f"redis+sentinel://a/main?sentinel_password={quote(password, '+')}")
    assert address.sentinel_login == {"username": None, "password": password}


def test_a_password_that_is_not_encoded_is_refused_and_not_shown():
    with pytest.raises(SmsFilterError, match="percent-encoded") as refusal:
        parse_address("redis+sentinel://a/main?sentinel_password=hun&ter2")
    assert "ter2" not in str(refusal.value)
