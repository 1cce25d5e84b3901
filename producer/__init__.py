"""Send messages and labels to the filter, and read its verdicts and metrics."""

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.client import Client, NoVerdictError
from smsfilter.producer.sender import BackloggedError
from smsfilter.store.connection import RedisUnavailableError
from smsfilter.store.entries import BadEntryError, Verdict
from smsfilter.store.message import Message
from smsfilter.store.metrics import Metrics
from smsfilter.store.policy.terms import BadPolicyError

__all__ = [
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
