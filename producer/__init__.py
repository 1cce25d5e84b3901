"""Send messages and labels to the filter, and read its verdicts and metrics."""

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.answers import Answer
from smsfilter.producer.async_client import AsyncClient
from smsfilter.producer.calls import NoVerdictError
from smsfilter.producer.campaigns import AmbiguousRulingError
from smsfilter.producer.client import Client
from smsfilter.producer.sender import BackloggedError
from smsfilter.store.connection import RedisUnavailableError
from smsfilter.store.entries import BadEntryError, Verdict
from smsfilter.store.message import Message
from smsfilter.store.metrics import Metrics
from smsfilter.store.policy.terms import BadPolicyError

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
