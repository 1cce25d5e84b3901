"""A namespace on a Redis server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from redis import Redis, exceptions

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings
from smsfilter.store.address import parse_address
from smsfilter.store.embedded import EmbeddedServer
from smsfilter.store.keys import Keys
from smsfilter.store.primary import connect_to_primary
from smsfilter.store.scripts import Call, script_call

REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException)
LOGIN_ERRORS = (exceptions.AuthenticationError, exceptions.NoPermissionError)


class RedisUnavailableError(SmsFilterError):
    """Redis could not be reached, or refused a command."""


class ForkedError(exceptions.ResponseError):
    """The caller's model does not come from the log that Redis now holds."""


class Store:
    """Starts the embedded server if there is no URL, and connects when first used."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys.of(settings.namespace)
        if settings.redis_url:
            self.address = parse_address(settings.redis_url.get_secret_value())
        else:
            server = EmbeddedServer(settings.data_dir)
            server.start()
            self.address = parse_address(server.url)
        self._redis: Redis | None = None

    @property
    def redis(self) -> Redis:
        redis = self._redis
        if redis is None:
            redis = self._redis = connect_to_primary(self.address, self.keys.input)
        return redis

    def disconnect(self) -> None:
        """The next command looks for the primary again."""
        redis, self._redis = self._redis, None
        if redis is not None:
            # Another thread may be in the middle of a command on one of the others.
            redis.connection_pool.disconnect(inuse_connections=False)

    def run(self, name: str, blob: bytes = b"", /, **args: Any) -> Any:
        """Run `lua/NAME.lua`, which sees the arguments as `args` and the blob as ARGV[2]."""
        return self.send(script_call(name, blob, **args))

    def send(
        self, call: Call, meanwhile: Callable[[], object] | None = None, on: Redis | None = None
    ) -> Any:
        """Return a script's reply. While the server works on it, `meanwhile` runs here."""
        try:
            return self._send(call, meanwhile, on or self.redis)
        except exceptions.ResponseError as error:
            if str(error).startswith("FORKED"):
                raise ForkedError(str(error)) from None
            raise

    def _send(self, call: Call, meanwhile: Callable[[], object] | None, redis: Redis) -> Any:
        arguments = (len(self.keys), *self.keys, call.packed, call.blob)
        try:
            if meanwhile is None:
                return redis.evalsha(call.script.sha, *arguments)
            return _overlapped(redis, ("EVALSHA", call.script.sha, *arguments), meanwhile)
        except exceptions.NoScriptError:
            return redis.eval(call.script.source, *arguments)

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Turn redis-py's errors into one line that names the server."""
        try:
            yield
        except REDIS_ERRORS as error:
            self.disconnect()
            raise RedisUnavailableError(self.describe(error)) from error

    def describe(self, error: Exception) -> str:
        cause = " ".join(str(error).split())
        if isinstance(error, SmsFilterError):
            return cause
        if isinstance(error, exceptions.AuthenticationError):
            return f"Redis at {self.address.name} refused the user name or password in redis_url"
        if isinstance(error, exceptions.OutOfMemoryError):
            return f"Redis at {self.address.name} is out of memory (maxmemory)"
        if isinstance(error, exceptions.ResponseError):
            return f"Redis at {self.address.name} refused a command: {cause}"
        return f"cannot reach Redis at {self.address.name}: {cause}"


def _overlapped(redis: Redis, command: tuple[Any, ...], meanwhile: Callable[[], object]) -> Any:
    connection = redis.connection_pool.get_connection()
    try:
        connection.send_command(*command)
        meanwhile()
        return connection.read_response()
    except BaseException:
        connection.disconnect()  # Its reply may be unread.
        raise
    finally:
        redis.connection_pool.release(connection)
