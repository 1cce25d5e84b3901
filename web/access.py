"""Who may send, and who may teach. Whoever can label can poison the model."""

import ipaddress
import secrets
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from smsfilter.config.settings import Settings

_bearer = HTTPBearer(auto_error=False, description="send_token or teach_token, if either is set.")


def has_tokens(settings: Settings) -> bool:
    return bool(settings.send_token or settings.teach_token)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def may_teach(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> bool:
    """Refuse a caller with neither token. The teaching token may also send and read."""
    settings: Settings = request.app.state.store.settings
    if not has_tokens(settings):
        return True
    for token, teaches in ((settings.teach_token, True), (settings.send_token, False)):
        if given and token:
            theirs, ours = given.credentials.encode("latin-1"), token.get_secret_value().encode()
            if secrets.compare_digest(theirs, ours):
                return teaches
    raise HTTPException(
        401, "this needs a token: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
    )


MayTeach = Annotated[bool, Depends(may_teach)]


async def require_teaching(teaches: MayTeach) -> None:
    if not teaches:
        raise HTTPException(403, "this needs the teaching token (teach_token)")
