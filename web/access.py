"""Who may send, and who may teach. Whoever can label can poison the model."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from smsfilter.config.network import access_of

_bearer = HTTPBearer(auto_error=False, description="send_token or teach_token, if either is set.")


async def may_teach(request: Request, _: Annotated[object, Depends(_bearer)] = None) -> bool:
    """Refuse a caller with neither token. The teaching token may also send and read."""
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
