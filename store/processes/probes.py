"""Send probes: questions about the model, which a live worker answers for other processes.

Probes and answers travel over Pub/Sub, so Redis never stores them, even in its append-only file.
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
# A preview gets a longer timeout than other probes. It rescores thousands of messages, and a busy
# worker gives only a small share of its time to previews.
_PREVIEW_TIMEOUT_S = 30


class Explain(Struct, tag=True):
    """This probe asks for a message's verdict and the reasons for its score.

    The worker answers with an `Explained`.
    """

    message: Message


class Preview(Struct, tag=True):
    """This probe asks which verdicts a new rule, or new policy values, would change.

    The worker answers with a `Previewed`.
    """

    rule: Rule | None = None
    values: dict[str, Any] = {}
    customer: str | None = None  # The customer that `values` are for, or None for the namespace.


class ListLessons(Struct, tag=True):
    """This probe asks for a page of the replay memory, the lessons kept for relearning.

    The worker answers with a list of `KeptLesson`.
    """

    # `after` is the `turn` (the sequence number) of the last lesson on the previous page.
    after: int = -1
    # `parties` has hashes of senders, recipients or reporters (see `party_key`). If it is not
    # empty, only the lessons that involve one of these parties are listed.
    parties: tuple[int, ...] = ()


class Describe(Struct, tag=True):
    """This probe asks for the model's settings and counts. The worker answers with a dict."""


class FindVariant(Struct, tag=True):
    """This probe asks which variant the stored message with this id belongs to.

    The worker answers with a `Variant`, or with null if it finds none.
    """

    id: str


Probe = Explain | FindVariant | Preview | ListLessons | Describe
# An `Ask` is a function that takes a probe, and returns the answer as JSON.
Ask = Callable[[Probe], bytes]


class Push(Struct):
    """Says how far one part of a text moved the message's score.

    `push` is in log-odds. It is positive towards spam, and negative towards ham.
    """

    text: str
    push: float


class Explained(Struct):
    """Gives a test message's verdict, and the words and features that moved its score."""

    verdict: VerdictName
    score: float
    model: int
    reason: str | None
    rule: str | None
    campaign: str | None
    variant: str | None
    imitates: str | None
    # `line` is the number of the row that decided the verdict, in the table "From score to verdict"
    # of docs/contract.md.
    line: int
    decided_by: str
    log_odds: float
    # `pieces` is the whole text as the model read it, split into consecutive parts, each with its
    # effect on the score.
    pieces: list[Push]
    words: list[Push]
    # `signs` lists what moved the score apart from the text's words, such as the sender's history,
    # each with its effect.
    signs: list[Push]
    # `lessons` is how many spam lessons and how many ham lessons the model has learned.
    lessons: tuple[int, int]
    notices: list[str]

    def towards(self, label: Label, most: int = 6) -> list[Push]:
        """Return up to `most` words and features that move the score furthest towards `label`."""
        signs = [Push(f"({sign.text})", sign.push) for sign in self.signs]
        pushes = [
            one for one in (*self.words, *signs) if one.push and (one.push > 0) == (label == "spam")
        ]
        return sorted(pushes, key=lambda one: -abs(one.push))[:most]


class Moved(Struct):
    """Counts the messages that a previewed change would newly block, or would newly deliver."""

    messages: int = 0
    labelled_ham: int = 0
    labelled_spam: int = 0
    # `examples` has the ids of a few of the messages whose verdicts would change.
    examples: list[str] = []


class Previewed(Struct):
    """Says how a change to the policy or the rules would alter the newest messages' verdicts.

    The messages are decided as if they were sent again now.
    """

    messages: int
    blocked_before: int
    blocked: Moved  # The messages that the change would newly block.
    delivered: Moved
    reworded: int  # How many verdicts would move between `ham` and `unsure`.
    # `spam_threshold` is the threshold that would apply after the change. It can be above the
    # policy's value, because the filter raises it to stay within `max_blocked_ham`.
    spam_threshold: float
    # `in_shadow_mode` is how many of the previewed messages fall under shadow mode. Shadow mode
    # blocks nothing, so a preview would show no change. The preview therefore counts these messages
    # as if the mode were `block`. If the previewed change itself sets the mode, this is not done,
    # and `in_shadow_mode` is 0.
    in_shadow_mode: int = 0
    # `spared_before` and `spared_after` count the messages that are delivered only because the
    # policy's mode is not `block`, before and after the previewed change. Messages that are already
    # counted in `in_shadow_mode` are left out.
    spared_before: int = 0
    spared_after: int = 0
    # If the previewed rule already exists, `replaced` describes the copy that would be overwritten.
    replaced: Replaced | None = None


class KeptLesson(Struct, array_like=True):
    """Describes one lesson in the replay memory, where the model keeps lessons to relearn from."""

    turn: int
    key: int
    label: Label
    text: str
    sender: str | None
    # Release 0.1.0 did not store senders with its lessons. `may_lack_sender` is True if this lesson
    # may be from that release, and has no sender, recipient or reporter. The original message may
    # then have had a sender even though `sender` is None.
    may_lack_sender: bool = False


class Envelope(Struct):
    """Carries a probe to a worker, with the Pub/Sub channel to send the answer to."""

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
    # Keep a reference to the Redis client while waiting. If the client were garbage-collected, it
    # would close its connections, even those in use.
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
                    # A worker sees the probe only once its blocking read from Redis has timed out,
                    # and an idle Redis is late to time out such reads. So send a cheap command to
                    # wake Redis.
                    redis.time()
    except ResponseError as error:
        raise NoWorkerError(f"cannot ask a worker: {store.describe(error)}") from None
    raise NoWorkerError("no worker answered; start one with `smsfilter worker`")
