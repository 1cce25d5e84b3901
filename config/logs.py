"""Set up logging to standard error, as readable text on a terminal and as JSON otherwise."""

import sys
from contextlib import suppress

import structlog


class _StandardError(structlog.WriteLogger):
    """A logger that ignores write errors, since a daemon can outlive its terminal or log reader."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = msg


def warn(message: str) -> None:
    """Log a warning, or print it to standard error if logging has not been configured."""
    if structlog.is_configured():
        structlog.get_logger().warning(message)
    else:
        print(f"smsfilter: {message}", file=sys.stderr)


def configure_logging(level: str) -> None:
    renderer = (
        structlog.dev.ConsoleRenderer(sort_keys=False)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(sys.stderr),
    )
