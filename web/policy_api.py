"""The routes for the policy, the rules, the campaigns and the counts."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query
from msgspec import structs, to_builtins
from pydantic import BaseModel, ConfigDict, Field, StrictFloat, create_model

from smsfilter.producer.editors.campaigns import CampaignDetails, CampaignEditor, ShownVariant
from smsfilter.producer.editors.policy import PolicyEditor, RuleEditor
from smsfilter.producer.editors.variant_list import STANDINGS, listed
from smsfilter.store.figures.counts import HOURS_KEPT, Count, read_counts
from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.stored import HistoryEntry
from smsfilter.store.policy.terms import Terms
from smsfilter.store.processes.probes import Previewed, previewed
from smsfilter.store.variants.campaigns import Campaign
from smsfilter.web.access import require_teaching
from smsfilter.web.api import TheAsk, TheAuthor, TheStore, json_response
from smsfilter.web.schemas import MAX_BATCH, REFUSALS, VARIANTS_A_PAGE, model_of

router = APIRouter(prefix="/v1", responses=REFUSALS, dependencies=[Depends(require_teaching)])


_TermsOut, _RuleOut = model_of(Terms), model_of(Rule)
_NOT_FOUND: dict[int | str, dict[str, Any]] = {
    404: {"description": "No rule, campaign or variant has the id in the path."}
}
_Offset = Annotated[int, Query(ge=0)]
_Limit = Annotated[int, Query(ge=1, le=10_000)]
_CampaignOut = model_of(Campaign)
_Standing = Annotated[str | None, Query(pattern=f"^({'|'.join(STANDINGS)})$")]
_DetailsOut = create_model(
    "CampaignPage",
    __base__=model_of(CampaignDetails),
    variant_count=(
        int,
        Field(description="The total number of matching variants, counting all pages."),
    ),
)
_AmbiguousOut = create_model(
    "AmbiguousRuling", detail=(str, ...), variants=(model_of(list[ShownVariant]), ...)
)
_AMBIGUOUS: dict[int | str, dict[str, Any]] = {
    409: {
        "description": (
            "The campaign's id does not make clear which variant to rule on, so nothing "
            "was changed. Send the request again with the id of one of the `variants` in "
            "this response."
        ),
        "model": _AmbiguousOut,
    }
}
_PolicyOut = create_model("Policy", __base__=_TermsOut, customers=(dict[str, dict[str, Any]], ...))


class ValueIn(BaseModel):
    """A new value for a key of the policy."""

    model_config = ConfigDict(extra="forbid")
    value: str | StrictFloat
    customer: str | None = None

    def whose(self, in_query: str | None) -> str | None:
        """Return the customer that the request body names, or else the one in the query string."""
        return in_query if self.customer is None else self.customer


class RuleIn(BaseModel):
    """Describes a rule to add.

    Unknown fields are refused, because a misspelt `customer` would otherwise make the rule apply to
    all customers.
    """

    model_config = ConfigDict(extra="forbid")
    action: str = Field(
        description=(
            "What the rule does: `block` or `allow` matching messages, or `reserve` a "
            "sender's name for one customer."
        )
    )
    kind: str = Field(
        description=(
            "What `value` is: a `sender`, `recipient` or `customer`, or a `domain`, "
            "`number` or `phrase` in the text."
        )
    )
    value: str
    customer: str | None = Field(
        None,
        description=(
            "Apply the rule only to this customer's messages. For `reserve`, this is the "
            "customer that may use the sender's name."
        ),
    )
    expires_in: str | StrictFloat | None = Field(
        None,
        description=(
            "How long the rule lasts: a number of seconds, or a duration such as 30m, 24h or 7d."
        ),
    )
    note: str | None = None

    def arguments(self, customer_in_query: str | None) -> dict[str, Any]:
        """Return this rule as keyword arguments for `RuleEditor.add`.

        A customer in the request body takes precedence over one in the query string.
        """
        return {"customer": customer_in_query} | self.model_dump(exclude_none=True)


class RulingIn(BaseModel):
    """Gives the label of a ruling: `spam`, `ham`, or `undo` to withdraw the ruling.

    Unknown fields are refused, because a misspelt `dry_run` would otherwise make a real ruling.
    """

    model_config = ConfigDict(extra="forbid")
    label: Literal["spam", "ham", "undo"]
    dry_run: bool = Field(
        False,
        description=(
            "If true, report which variants the ruling would and would not affect, and "
            "change nothing."
        ),
    )


async def _policy(store: TheStore, by: TheAuthor) -> PolicyEditor:
    # `timeout_s=0` turns off retries of a failed write, because the HTTP caller can retry.
    return PolicyEditor(store, by, timeout_s=0)


async def _rules(store: TheStore, by: TheAuthor) -> RuleEditor:
    return RuleEditor(store, by, timeout_s=0)


async def _campaigns(store: TheStore, by: TheAuthor) -> CampaignEditor:
    return CampaignEditor(store, by, timeout_s=0)


TheCampaigns = Annotated[CampaignEditor, Depends(_campaigns)]
ThePolicy = Annotated[PolicyEditor, Depends(_policy)]
TheRules = Annotated[RuleEditor, Depends(_rules)]


@router.get("/policy", response_model=_PolicyOut)
def show_policy(policy: ThePolicy, customer: str | None = None) -> Any:
    """Get the policy. With `customer`, get the values that apply to that customer."""
    shown = policy.show(customer)
    return structs.asdict(shown.terms) | {"customers": shown.customers}


@router.get("/policy/history", response_model=list[model_of(HistoryEntry)])  # type: ignore[misc]
def policy_history(policy: ThePolicy, last: Annotated[int, Query(ge=1, le=10_000)] = 100) -> Any:
    """List the most recent changes to the policy and the rules, oldest first."""
    return to_builtins(policy.history(last))


@router.put("/policy/{key}", response_model=_TermsOut)
def set_policy(key: str, body: ValueIn, policy: ThePolicy, customer: str | None = None) -> Any:
    """Set a key of the policy. The value applies to every message sent after the response."""
    return to_builtins(policy.set(key, body.value, customer=body.whose(customer)))


@router.delete("/policy/{key}", response_model=_TermsOut)
def unset_policy(key: str, policy: ThePolicy, customer: str | None = None) -> Any:
    """Unset a key of the policy, for the namespace or for one customer.

    If the key is unset for a customer, that customer uses the namespace's value. If it is unset for
    the namespace, the namespace uses the value in the workers' settings.
    """
    return to_builtins(policy.unset(key, customer=customer))


@router.post("/policy/{key}/preview", response_model=model_of(Previewed))
def preview_policy(
    key: str, body: ValueIn, policy: ThePolicy, ask: TheAsk, customer: str | None = None
) -> Any:
    """Preview how this value would change the newest messages' verdicts. Nothing is saved."""
    return to_builtins(previewed(ask, policy.proposed(key, body.value, body.whose(customer))))


@router.post("/rules/preview", response_model=model_of(Previewed))
def preview_rule(body: RuleIn, rules: TheRules, ask: TheAsk, customer: str | None = None) -> Any:
    """Preview how this rule would change the newest messages' verdicts. Nothing is saved."""
    return to_builtins(previewed(ask, rules.proposed(body.arguments(customer))))


@router.get("/rules", response_model=list[_RuleOut])  # type: ignore[valid-type]
def list_rules(
    rules: TheRules,
    offset: _Offset = 0,
    limit: _Limit = 1000,
) -> Any:
    """List the rules in force, oldest first, each with its hit count."""
    return to_builtins(rules.list()[offset : offset + limit])


@router.post("/rules", status_code=201, response_model=_RuleOut | list[_RuleOut])  # type: ignore[valid-type]
def add_rules(
    body: RuleIn | Annotated[list[RuleIn], Field(max_length=MAX_BATCH)],
    rules: TheRules,
    customer: str | None = None,
) -> Any:
    """Add a rule, or a list of rules. If any rule is invalid, none is added.

    If a rule already existed, `replaced` in the response has its previous note and expiry.
    """
    if isinstance(body, list):
        return to_builtins(rules.add_many(one.arguments(customer) for one in body))
    return to_builtins(rules.add(**body.arguments(customer)))


@router.delete("/rules/{id}", response_model=_RuleOut, responses=_NOT_FOUND)
def remove_rule(id: str, rules: TheRules) -> Any:
    """Remove a rule."""
    return to_builtins(rules.remove(id))


@router.get("/campaigns", response_model=list[_CampaignOut])  # type: ignore[valid-type]
def list_campaigns(campaigns: TheCampaigns, offset: _Offset = 0, limit: _Limit = 100) -> Any:
    """List the campaigns: the suspicious ones first, and then the busiest."""
    return to_builtins(campaigns.list()[offset : offset + limit])


@router.get("/campaigns/{id}", response_model=_DetailsOut, responses=_NOT_FOUND)
def show_campaign(
    id: str,
    campaigns: TheCampaigns,
    standing: _Standing = None,
    offset: _Offset = 0,
    limit: _Limit = VARIANTS_A_PAGE,
) -> Any:
    """Get a campaign and one page of its variants, the largest variant first.

    If `id` names a variant, that variant comes first.
    """
    details = campaigns.show(id)
    return _with_page(details, listed(details.variants, id, standing), offset, limit)


@router.post("/campaigns/{id}/label", response_model=_DetailsOut, responses=_NOT_FOUND | _AMBIGUOUS)
def label_campaign(
    id: str, body: RulingIn, campaigns: TheCampaigns, limit: _Limit = VARIANTS_A_PAGE
) -> Any:
    """Make a ruling on a variant. The ruling applies to messages sent after the response.

    If `id` is a campaign's id, the ruling is on the variant of the campaign's example message.

    `reaches` lists the ids of the variants that the ruling affects, and `spares` lists the rest.
    `limit` does not shorten these two lists.
    """
    details = campaigns.label(id, body.label, dry_run=body.dry_run)
    return _with_page(details, listed(details.variants, details.ruled), 0, limit)


def _with_page(
    details: CampaignDetails, variants: list[ShownVariant], offset: int, limit: int
) -> Any:
    page = structs.replace(details, variants=variants[offset : offset + limit])
    return to_builtins(page) | {"variant_count": len(variants)}


@router.get("/counts", response_model=list[model_of(Count)])  # type: ignore[misc]
def get_counts(
    store: TheStore,
    hours: Annotated[int, Query(ge=1, le=HOURS_KEPT)] = 24,
    customer: str | None = None,
) -> Any:
    """Count the messages in each of the last `hours` hours, by verdict, reason and customer."""
    return json_response(read_counts(store, hours, customer))
