"""Check a request's token: `send_token` may send messages, and `teach_token` may also label.

Labelling has a token of its own because a caller who can label can poison the model.
"""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from smsfilter.config.network import access_of

_bearer = HTTPBearer(
    auto_error=False,
    description=(
        "The value of the setting `send_token` or `teach_token`. No token is needed "
        "if neither is set."
    ),
)


async def may_teach(request: Request, _: Annotated[object, Depends(_bearer)] = None) -> bool:
    """Return whether the caller has the teaching token. Raise 401 if it has no valid token.

    The teaching token also allows everything that the sending token does.
    """
    access = access_of(request.app.state.store.settings, request.headers.get("authorization", ""))
    if not access:
        raise HTTPException(
            401, "this needs a token: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
        )
    return access == "teach"


MayTeach = Annotated[bool, Depends(may_teach)]


async def require_teaching(teaches: MayTeach) -> None:
    if not teaches:
        raise HTTPException(403, "this needs the teaching token (teach_token)")
