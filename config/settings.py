"""Load the settings. Flags override SMSFILTER_* variables, which override the TOML file."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from smsfilter.config.errors import SmsFilterError

PREFIX = "SMSFILTER_"
DEFAULT_FILE = Path("smsfilter.toml")
MAX_WINDOW = 100_000

ModelKind = Literal["two-stage", "multinomial"]
_Bytes = Annotated[int | None, Field(ge=2**20)]


@BeforeValidator
def _from_percent(value: object) -> object:
    is_percent = isinstance(value, str) and value.endswith("%")
    return round(float(str(value)[:-1]) / 100, 12) if is_percent else value


Share = Annotated[float, Field(ge=0, le=1), _from_percent]


class Settings(BaseSettings):
    """Holds all of smsfilter's settings. `docs/commands.md` describes each setting."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    redis_url: SecretStr | None = None
    namespace: str = Field("sms", pattern=r"^[A-Za-z0-9_.:-]{1,64}$")
    data_dir: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    # The next four settings are also part of the policy, which all workers share in Redis. A
    # starting worker copies them into the policy only if they differ from the settings that the
    # previous worker started with. See `Configured`.
    spam_threshold: float = Field(0.9, ge=0, le=1)
    unsure_threshold: float = Field(0.5, ge=0, le=1)
    max_blocked_ham: Share = 0.005
    trusted_senders: Annotated[frozenset[str], NoDecode] = frozenset()

    # The next three settings are stored with the model. A setting that is None keeps the value that
    # the stored model has.
    model: ModelKind | None = None
    half_life: int | None = Field(None, ge=100)
    replay_memory: int | None = Field(None, ge=100, le=1_000_000)

    batch_size: int = Field(1024, ge=1, le=10_000)
    takeover_s: float = Field(30, ge=1)
    snapshot_lessons: int = Field(50_000, ge=1)

    # The settings from `window` to `max_dead_bytes` are stored in Redis for the whole namespace. A
    # setting that is None keeps its stored value. See `SharedSettings`.
    window: int | None = Field(None, ge=1, le=MAX_WINDOW)
    retention_messages: int | None = Field(None, ge=1)
    retention_s: float | None = Field(None, gt=0)
    retention_bytes: _Bytes = None
    retention_rows: int | None = Field(None, ge=1)
    early_label_wait_s: float | None = Field(None, gt=0)
    max_early_labels: int | None = Field(None, ge=1)
    max_dead_letters: int | None = Field(None, ge=1)
    max_dead_bytes: _Bytes = None

    max_backlog: int = Field(1_000_000, ge=1)
    max_backlog_bytes: _Bytes = None
    send_timeout_s: float = Field(30, ge=0)

    deadline_s: float = Field(1, gt=0, le=60)
    send_token: SecretStr | None = Field(None, min_length=8)
    teach_token: SecretStr | None = Field(None, min_length=8)

    @field_validator("trusted_senders", mode="before")
    @classmethod
    def _split_senders(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    @field_validator("trusted_senders")
    @classmethod
    def _fold_senders(cls, senders: frozenset[str]) -> frozenset[str]:
        return frozenset(map(fold_sender, senders)) - {""}

    @field_validator("send_token", "teach_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not re.fullmatch("[!-~]+", token.get_secret_value()):
            raise ValueError("a token must be ASCII, with no spaces")
        return token

    @field_validator("log_level", mode="before")
    @classmethod
    def _fold_level(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.unsure_threshold > self.spam_threshold:
            raise ValueError("unsure_threshold must not be above spam_threshold")
        if self.send_token and self.send_token == self.teach_token:
            raise ValueError("send_token and teach_token must differ")
        return self

    def data_folder(self) -> Path:
        """Return where the embedded server keeps its data."""
        try:
            return (
                (self.data_dir or platformdirs.user_data_path("smsfilter")).expanduser().resolve()
            )
        except RuntimeError:
            raise SmsFilterError(
                "there is no home folder for the embedded Redis: "
                "set SMSFILTER_DATA_DIR or SMSFILTER_REDIS_URL"
            ) from None


def byte_limit(given: int | None, count: int, bytes_each: int, least: int) -> int:
    """Return a size limit in bytes: `given` if it is set, and otherwise a default.

    The default is `count * bytes_each`, but at least `least`.
    """
    return given or max(least, count * bytes_each)


def fold_sender(sender: str) -> str:
    """Return a sender case-folded and stripped of surrounding whitespace, for comparing senders."""
    return sender.strip().casefold()


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Return the settings from `flags`, the environment variables and the TOML file.

    Flags override variables, which override the file. A flag whose value is None counts as not
    given.
    """
    _refuse_misspelt_variables()
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**(_read_file(config) | EnvSettingsSource(Settings)() | given))
    except ValidationError as error:
        # The error message must never quote the invalid value, which may be a URL with a password.
        problem = error.errors(include_input=False)[0]
        cause = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise SmsFilterError(f"wrong settings: {cause}") from None
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise SmsFilterError(f"there is no setting named {name}") from None
        raise SmsFilterError(f"wrong setting {name} ({PREFIX}{name.upper()}): {cause}") from None


def _read_file(path: Path | None) -> dict[str, Any]:
    named = path or os.environ.get(f"{PREFIX}CONFIG")
    if not named and not DEFAULT_FILE.is_file():
        return {}
    path = Path(named or DEFAULT_FILE)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SmsFilterError(f"cannot read the settings file {path}: {error.strerror}") from None
    except ValueError as error:
        raise SmsFilterError(f"the settings file {path} is not UTF-8 TOML: {error}") from None


def _refuse_misspelt_variables() -> None:
    """Refuse an SMSFILTER_* variable whose name is close to a setting's, but not the same.

    Other unknown names are ignored, because Kubernetes sets SMSFILTER_* variables of its own.
    """
    for variable in os.environ:
        name = variable.removeprefix(PREFIX).lower()
        if variable.startswith(PREFIX) and name not in Settings.model_fields:
            for meant in difflib.get_close_matches(name, Settings.model_fields, 1, cutoff=0.85):
                raise SmsFilterError(
                    f"there is no setting {variable}; did you mean {PREFIX}{meant.upper()}?"
                )
