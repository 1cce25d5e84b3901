"""Send messages and labels to the filter, and read its verdicts and metrics."""

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.clients.answers import Answer
from smsfilter.producer.clients.async_client import AsyncClient
from smsfilter.producer.clients.calls import NoVerdictError
from smsfilter.producer.clients.client import Client
from smsfilter.producer.editors.campaigns import AmbiguousRulingError
from smsfilter.producer.sending.input_writer import BackloggedError
from smsfilter.store.figures.metrics import Metrics
from smsfilter.store.messages.entries import BadEntryError, Verdict
from smsfilter.store.messages.message import Message
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.server.connection import RedisUnavailableError

__all__ = [
    "AmbiguousRulingError",
    "Answer",
    "AsyncClient",
    "BackloggedError",
    "BadEntryError",
    "BadPolicyError",
    "Client",
    "Message",
    "Metrics",
    "NoVerdictError",
    "RedisUnavailableError",
    "SmsFilterError",
    "Verdict",
]
