"""Logging: readable on a terminal, JSON anywhere else, always on standard error."""

import sys

import structlog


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
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
