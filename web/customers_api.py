"""The routes for customers and their notices."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from msgspec import to_builtins
from pydantic import BaseModel, ConfigDict, Field

from smsfilter.producer.editors.customers import CustomerEditor, ShownCustomer, ShownNotice
from smsfilter.web.access import require_teaching
from smsfilter.web.api import TheAuthor, TheStore
from smsfilter.web.schemas import REFUSALS, model_of

router = APIRouter(prefix="/v1", responses=REFUSALS, dependencies=[Depends(require_teaching)])

_CustomerOut = model_of(ShownCustomer)
_NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"description": "No customer has this name."}}


class DismissalIn(BaseModel):
    """Says which of a customer's notices to dismiss.

    Unknown fields are refused, because a misspelt `ids` would otherwise dismiss every notice.
    """

    model_config = ConfigDict(extra="forbid")
    ids: list[str] | None = Field(
        None,
        description=(
            "The ids of the notices to dismiss. By default, all of the customer's "
            "notices are dismissed."
        ),
    )
    dry_run: bool = Field(
        False,
        description="If true, return the notices that would be dismissed, and change nothing.",
    )


@router.get("/customers", response_model=list[_CustomerOut])  # type: ignore[valid-type]
def list_customers(
    store: TheStore,
    search: str = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Any:
    """List the customers: first those that need attention, then the rest, the busiest first."""
    page = CustomerEditor(store).page(search=search, offset=offset, limit=limit)
    return to_builtins(page.customers)


@router.get("/customers/{name:path}", response_model=_CustomerOut, responses=_NOT_FOUND)
def show_customer(name: str, store: TheStore) -> Any:
    """Get a customer's notices, and its traffic in the last hour and in a usual hour."""
    return to_builtins(CustomerEditor(store).show(name))


@router.post(
    "/customers/{name:path}/dismiss",
    response_model=model_of(list[ShownNotice]),
    responses=_NOT_FOUND,
)
def dismiss_notices(
    name: str,
    store: TheStore,
    by: TheAuthor,
    body: DismissalIn,
) -> Any:
    """Dismiss a customer's notices, and return those notices as they were before the request."""
    editor = CustomerEditor(store, by, timeout_s=0)
    return to_builtins(editor.dismiss(name, body.ids, dry_run=body.dry_run))
