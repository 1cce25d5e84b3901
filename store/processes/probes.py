"""Probes: questions that only the model can answer, which a live worker answers for others.

They go over Pub/Sub, so Redis keeps nothing of them, not even in its append-only file.
"""

import random
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from msgspec import Struct, json
from redis.exceptions import ResponseError

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.messages.entries import VerdictName
from smsfilter.store.messages.message import Label, Message
from smsfilter.store.policy.rules import Replaced, Rule
from smsfilter.store.processes.workers import channel_of, live_workers
from smsfilter.store.server.connection import Store

_TIMEOUT_S, _NUDGE_S = 5, 0.02
_PREVIEW_TIMEOUT_S = 30  # A busy worker gives a preview's thousands of messages little of its time.


class Explain(Struct, tag=True):
    """Asks for a message's verdict, and for what made its score. The answer is `Explained`."""

    message: Message


class Preview(Struct, tag=True):
    """Asks what a rule, or values of the policy, would change. The answer is `Previewed`."""

    rule: Rule | None = None
    values: dict[str, Any] = {}
    customer: str | None = None  # The customer that `values` are for, or None for the namespace.


class ListLessons(Struct, tag=True):
    """Asks for a page of the replay memory. The answer is a list of `KeptLesson`."""

    after: int = -1  # The last `turn` of the page before.
    # If this is not empty, only lessons with one of these `party_keys` are listed.
    parties: tuple[int, ...] = ()


class Describe(Struct, tag=True):
    """Asks for the model's settings and counts. The answer is a dict."""


class FindVariant(Struct, tag=True):
    """Asks which variant a kept message is in. The answer is a `Variant`, or else null."""

    id: str


Probe = Explain | FindVariant | Preview | ListLessons | Describe
Ask = Callable[[Probe], bytes]  # Returns the answer's JSON.


class Push(Struct):
    """A part of a text, and how far it moved the score: in log-odds, above 0 towards spam."""

    text: str
    push: float


class Explained(Struct):
    """The verdict for a text that was tried out, with what raised and lowered its score."""

    verdict: VerdictName
    score: float
    model: int
    reason: str | None
    rule: str | None
    campaign: str | None
    variant: str | None
    imitates: str | None
    line: int  # The number of the line in the contract's table that decided the verdict.
    decided_by: str
    log_odds: float
    pieces: list[Push]  # Joined together, these pieces are the text as the model read it.
    words: list[Push]
    signs: list[Push]  # The features that do not belong to any single word.
    lessons: tuple[int, int]  # Spam and ham.
    notices: list[str]

    def towards(self, label: Label, most: int = 6) -> list[Push]:
        """Return the words and the signs that push hardest one way."""
        signs = [Push(f"({sign.text})", sign.push) for sign in self.signs]
        pushes = [
            one for one in (*self.words, *signs) if one.push and (one.push > 0) == (label == "spam")
        ]
        return sorted(pushes, key=lambda one: -abs(one.push))[:most]


class Moved(Struct):
    """The messages that a change would newly block, or those that it would newly deliver."""

    messages: int = 0
    labelled_ham: int = 0
    labelled_spam: int = 0
    examples: list[str] = []  # Ids.


class Previewed(Struct):
    """What a change would do to the newest messages, if they were sent again now."""

    messages: int
    blocked_before: int
    blocked: Moved  # The messages that the change would newly block.
    delivered: Moved
    reworded: int  # How many verdicts would move between `ham` and `unsure`.
    # The threshold in force after the change. The budget for blocked ham can keep it above the
    # policy's value.
    spam_threshold: float
    # How many of the messages are in shadow mode. The figures above count their verdicts as if the
    # mode were `block`.
    in_shadow_mode: int = 0
    # Among the messages not in shadow mode, how many only the mode keeps from being blocked, before
    # and after the change.
    spared_before: int = 0
    spared_after: int = 0
    replaced: Replaced | None = None  # Set if the rule exists already.


class KeptLesson(Struct, array_like=True):
    """A lesson of the replay memory."""

    turn: int
    key: int
    label: Label
    text: str
    sender: str | None
    may_lack_sender: bool = False  # An earlier release learned it, and it names no party.


class Envelope(Struct):
    """A probe, and the channel for its answer."""

    probe: Probe
    reply_to: str


class NoWorkerError(SmsFilterError):
    """No worker answered a probe."""


def previewed(ask: Ask, change: Preview) -> Previewed:
    return json.decode(ask(change), type=Previewed)


def ask(store: Store, probe: Probe) -> bytes:
    """Send a probe to one live worker, and return its answer as JSON."""
    workers, reply_to = live_workers(store), channel_of(store, f"answer:{secrets.token_hex(8)}")
    random.shuffle(workers)
    timeout_s = _PREVIEW_TIMEOUT_S if isinstance(probe, Preview) else _TIMEOUT_S
    sent, deadline = json.encode(Envelope(probe, reply_to)), time.monotonic() + timeout_s
    # Keep a reference: a client that is garbage-collected closes even its busy connections.
    redis = store.redis
    try:
        with closing(redis.pubsub()) as subscription:
            subscription.subscribe(reply_to)
            subscription.get_message(timeout=_TIMEOUT_S)
            if any(redis.publish(channel_of(store, name), sent) for name in workers):
                while time.monotonic() < deadline:
                    answer = subscription.get_message(timeout=_NUDGE_S)
                    if answer and answer["type"] == "message":
                        return bytes(answer["data"])
                    redis.time()  # An idle Redis is late to end a worker's blocking read.
    except ResponseError as error:
        raise NoWorkerError(f"cannot ask a worker: {store.describe(error)}") from None
    raise NoWorkerError("no worker answered; start one with `smsfilter worker`")
