"""The routes for gateways and for monitoring."""

import time
from threading import Semaphore
from typing import Annotated, Any

import msgspec
from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from smsfilter.producer.clients.answers import Answer, refused
from smsfilter.producer.records.story import story_of
from smsfilter.producer.review.labelling import check_labels
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import FEWEST_TO_SHOW, read_history, read_metrics, read_spread
from smsfilter.store.messages.entries import ID_TAKEN, WARM_UP_LESSONS, Entry
from smsfilter.store.messages.message import erase_private_fields
from smsfilter.store.messages.records import read_records
from smsfilter.store.policy.stored import read_policy
from smsfilter.store.processes import probes
from smsfilter.store.processes.probes import Ask, Probe
from smsfilter.store.server.connection import Store
from smsfilter.web.access import MayTeach, may_teach, require_teaching
from smsfilter.web.schemas import (
    REFUSALS,
    AnswerOut,
    BadItem,
    LabelsIn,
    MessagesIn,
    MetricsOut,
    Queued,
    RecordOut,
    Refused,
)

router = APIRouter(responses=REFUSALS)


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


TheStore = Annotated[Store, Depends(_store)]


async def _ask(request: Request, store: TheStore) -> Ask:
    """Return a function that sends a probe to a worker and returns the worker's reply.

    The function raises HTTP 429 if too many probes are already waiting, so that a flood of probes
    cannot take the threads that other routes need.
    """
    room: Semaphore = request.app.state.probing

    def ask(probe: Probe) -> bytes:
        if not room.acquire(blocking=False):
            raise HTTPException(429, "too many requests wait for a worker; try again in a moment")
        try:
            return probes.ask(store, probe)
        finally:
            room.release()

    return ask


TheAsk = Annotated[Ask, Depends(_ask)]


async def _author(
    request: Request,
    by: Annotated[
        str | None,
        Query(
            max_length=100,
            description="Your name, to be recorded in the history as the author of this change.",
        ),
    ] = None,
) -> str:
    """Return the author of a change, as the change history will show it.

    The result includes the caller's IP address, because a token does not identify a person.
    """
    caller = f"HTTP from {request.client.host}" if request.client else "HTTP"
    return f"{by} ({caller})" if by else caller


TheAuthor = Annotated[str, Depends(_author)]


def json_response(document: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document), status, media_type="application/json")


@router.post(
    "/v1/messages",
    response_model=AnswerOut | list[AnswerOut],
    responses={409: {"description": ID_TAKEN}},
)
async def send_messages(body: MessagesIn, request: Request, teaches: MayTeach) -> Response:
    """Get the verdict of a message, or of each message in a list.

    If no verdict comes within the deadline, or Redis is down, the answer is `unsure` with
    `degraded: true`. An invalid message in a list gets the same answer, and `reason` says what is
    wrong with it.
    """
    started_at, state = time.monotonic(), request.app.state
    items: list[Any] = body if isinstance(body, list) else [body]
    entries = [item.entry for item in items if not isinstance(item, BadItem)]
    if any(entry.label for entry in entries):
        await require_teaching(teaches)
    answers: list[Answer] = await state.client.decide_many(entries)
    state.exporter.note(answers, started_at)
    if isinstance(body, list):
        good = iter(answers)
        return json_response(
            [refused(*one) if isinstance(one, BadItem) else next(good) for one in items]
        )
    return json_response(*reply_to_one(answers[0]))


def reply_to_one(answer: Answer) -> tuple[object, int]:
    """Return the response body and HTTP status for a request with one message, not a list."""
    return ({"detail": ID_TAKEN}, 409) if answer.reason == ID_TAKEN else (answer, 200)


@router.post("/v1/labels", status_code=202, dependencies=[Depends(require_teaching)])
def send_labels(body: LabelsIn, store: TheStore, by: TheAuthor) -> Queued:
    """Send a label for an earlier message, or a subscriber's report, or a list of either."""
    items: list[Any] = body if isinstance(body, list) else [body]
    entries = [item.entry for item in items if not isinstance(item, BadItem)]
    if items and not entries:
        raise HTTPException(422, f"item 0: {items[0].reason}")
    for entry in entries:
        entry.ruled_by = by if entry.scope else ""
    checked = check_labels(store, entries)
    refusals = (one.refusal for one in checked)
    reasons = [item.reason if isinstance(item, BadItem) else next(refusals) for item in items]
    return Queued(
        queued=len(queue(store, [one.entry for one in checked if not one.refusal])),
        refused=[Refused(index=n, reason=reason) for n, reason in enumerate(reasons) if reason],
    )


def queue(store: Store, entries: list[Entry]) -> list[str]:
    """Write entries to the input stream, and return their stream ids.

    A failed write raises HTTP 503 at once, with no retry, because the HTTP caller can retry and
    should not have to wait.
    """
    written, is_confirmed, obstacle = InputWriter(store).offer(entries)
    if len(written) < len(entries) or not is_confirmed:
        raise HTTPException(503, obstacle)
    return written


@router.get(
    "/v1/messages/{id:path}",
    responses={
        404: {
            "description": "No worker has seen a message with this id, or its record has expired."
        }
    },
)
def get_message(id: str, store: TheStore, teaches: MayTeach) -> RecordOut:
    """Get a message's verdict and label. They are available until the message's record expires."""
    [record] = read_records(store, [id])
    if record is None or record.early:
        raise HTTPException(404, "no worker has seen this id, or its record has expired")
    story = story_of(store, id, record)
    if not teaches:
        erase_private_fields(record)
        record.reports = None
    # Only a caller with the teaching token is shown `decided_by`, the explanation of what decided
    # the verdict. That explanation can quote a rule, and so reveal a sender or a recipient.
    why = {"line": story.line, "decided_by": story.decided_by if teaches else None}
    return RecordOut(**msgspec.structs.asdict(record) | why | {"id": id, "sent_at": record.time_ms})


@router.get("/v1/metrics", response_model=MetricsOut, dependencies=[Depends(may_teach)])
def get_metrics(
    store: TheStore,
    history: Annotated[
        int,
        Query(
            ge=0,
            le=17_280,
            description=(
                "How many past readings of the metrics to return. Readings are 5 seconds apart."
            ),
        ),
    ] = 120,
) -> Response:
    """Get the current metrics, their recent `history`, and histograms of the scores (`spread`)."""
    metrics = read_metrics(store)
    document: dict[str, Any] = msgspec.structs.asdict(metrics) | {
        "namespace": store.settings.namespace,
        "warm_up_lessons": WARM_UP_LESSONS,
        "fewest_to_show": FEWEST_TO_SHOW,
        "coverage_is_low": metrics.coverage_is_low,
        "notices": metrics.notices(
            "customers with a mode of their own" * bool(read_policy(store).blocking_more())
        ),
        "history": read_history(store, history) if history else [],
        "spread": read_spread(store),
    }
    return json_response(document)


@router.get("/metrics", dependencies=[Depends(may_teach)], response_class=Response)
async def prometheus_metrics(request: Request) -> Response:
    """Return the Prometheus metrics. While Redis is down, they show `smsfilter_redis_up 0`."""
    state = request.app.state
    page = await to_thread.run_sync(state.exporter.render, limiter=state.monitoring)
    return Response(page, media_type=CONTENT_TYPE_LATEST)


@router.get("/healthz")
async def health() -> dict[str, str]:
    """Return 200 while this process is serving, even if all of its verdicts are degraded."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request, store: TheStore) -> dict[str, str]:
    """Return 200 if Redis is up and has free memory, and a worker is live. Otherwise return 503."""
    metrics = await to_thread.run_sync(read_metrics, store, limiter=request.app.state.monitoring)
    if metrics.out_of_memory:
        raise HTTPException(503, metrics.out_of_memory.description)
    if not metrics.workers:
        raise HTTPException(503, "no worker is running")
    return {"status": "ok"}
