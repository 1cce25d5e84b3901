"""Define `Store`, the connection to the Redis server that holds one namespace's keys."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from redis import Redis, exceptions

from smsfilter.config.certificates import advice_on_certificate
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings
from smsfilter.store.keys import Keys
from smsfilter.store.server.address import parse_address
from smsfilter.store.server.embedded import embedded_server
from smsfilter.store.server.primary import Primary, sentinels_of

REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException)
LOGIN_ERRORS = (exceptions.AuthenticationError, exceptions.NoPermissionError)


class RedisUnavailableError(SmsFilterError):
    """Redis could not be reached, or refused a command."""


class ForkedError(exceptions.ResponseError):
    """Raised when a worker's model was built from a log that differs from the log now in Redis.

    This can happen when a failover has lost the newest entries of the log.
    """


class Store:
    """Connects to a namespace's Redis server, and holds the names of the namespace's keys.

    If the settings have no Redis URL, creating a `Store` starts the embedded Redis server.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys.of(settings.namespace)
        self.key_words = {name: key.encode() for name, key in self.keys._asdict().items()}
        self._embedded = None
        if settings.redis_url:
            self.address = parse_address(settings.redis_url.get_secret_value())
        else:
            self._embedded = embedded_server(settings.data_folder())
            self._embedded.start()
            self.address = parse_address(self._embedded.url)
        self._sentinels = sentinels_of(self.address)
        self._primary: Primary | None = None

    @property
    def primary(self) -> Primary:
        primary = self._primary
        if primary is None:
            if self._embedded:
                self._embedded.revive()
            primary = self._primary = Primary(self.address, self.keys.input, self._sentinels)
        return primary

    @property
    def redis(self) -> Redis:
        return self.primary.redis

    def check_server(self) -> None:
        """Raise a ConnectionError if the connected Redis is not the server that producers now use.

        That happens after a Sentinel failover, or when the embedded server's data folder is moved
        or deleted. In both cases the old server may still answer commands.
        """
        if self._sentinels:
            self.primary.count_replicas()
        if self._embedded and not self._embedded.check():
            raise exceptions.ConnectionError("its data folder has been moved or deleted")

    def disconnect(self) -> None:
        """Close the idle connections to Redis. The next command will look up the primary again."""
        primary, self._primary = self._primary, None
        if primary is not None:
            # Only idle connections are closed, because another thread may be in the middle of a
            # command on a connection that is in use.
            primary.redis.connection_pool.disconnect(inuse_connections=False)
        if self._sentinels:
            self._sentinels.close()

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Re-raise redis-py's errors as a one-line RedisUnavailableError that names the server."""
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
        advice = advice_on_certificate(error.__context__)
        return f"cannot reach Redis at {self.address.name}: {cause}{advice}"


class Request:
    """Sends commands to Redis immediately, and lets the caller read the replies later.

    The caller can do other work in between. A request holds a connection until the request is
    closed. Replies are returned as Redis sends them, without redis-py's parsing.
    """

    def __init__(self, store: Store, *commands: Sequence[object]) -> None:
        # Keep a reference to the Redis client. If the client were garbage-collected, it would close
        # its connections, even those in use.
        self._client = store.redis
        self._pool = self._client.connection_pool
        self._connection = self._pool.get_connection()
        self._replies_due = len(commands)
        try:
            self._connection.send_packed_command(self._connection.pack_commands(commands))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        # Disconnect if any reply is still unread, because the connection's next user would mistake
        # that reply for the reply to its own command.
        if self._replies_due:
            self._connection.disconnect()
        self._pool.release(self._connection)

    def send(self, *command: object) -> None:
        self._replies_due += 1
        self._connection.send_command(*command)

    def receive(self) -> Any:
        try:
            reply = self._connection.read_response()
        except exceptions.ResponseError as error:
            self._replies_due -= 1
            if str(error).startswith("FORKED"):
                raise ForkedError(str(error)) from None
            raise
        self._replies_due -= 1
        return reply


def decoded(fields: object) -> dict[str, str]:
    """Decode the fields of a Redis hash or stream entry from bytes to strings.

    Invalid UTF-8, which a dead letter may contain, is replaced by backslash escapes.
    """
    assert isinstance(fields, dict)
    return {
        name.decode(errors="backslashreplace"): value.decode(errors="backslashreplace")
        for name, value in fields.items()
    }
