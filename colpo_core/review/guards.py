"""Who may ask the server for what: only the holder of the link, and only from its own pages."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOSTS = ("127.0.0.1", "localhost")  # at any port, so that an SSH tunnel works
MOST_BYTES = 64 * 1024  # in a request, but for the photos of a visit
VISIT, MOST_VISIT_BYTES = "/visit", 200 * 10**6
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
# Style sheets and scripts have a new address at each start, so a browser may keep them. It may keep nothing else:
# a deleted patient's photos must not live on in its folder.
STATIC = f"/static/{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Guards:
    app: ASGIApp
    token: str
    cookie: str  # its name; a browser shares cookies between ports, so each server has its own

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                lasting = scope["path"].startswith(f"{STATIC}/") and message["status"] == 200
                headers = _HEADERS | {"cache-control": "private, max-age=86400" if lasting else "no-store"}
                added = [(name.encode(), value.encode()) for name, value in headers.items()]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        await (self._instead(Request(scope)) or self.app)(scope, receive, send_guarded)

    def _instead(self, request: Request) -> Response | None:
        """A refusal, or the answer to the link itself."""
        host = request.headers.get("host", "")
        if host.rsplit(":", 1)[0].lower() not in HOSTS:  # another site's name may be made to point at this machine
            return PlainTextResponse("This page is served as 127.0.0.1 or localhost only.", 400)
        if request.method == "GET" and self._is_token(request.query_params.get("token")):
            return self._welcome(request)
        if not self._is_token(request.cookies.get(self.cookie)):
            return PlainTextResponse("Open the link that `colpo review` printed. Each start has a new one.", 403)
        if request.method == "GET":
            return None
        if request.headers.get("origin") != f"http://{host}":
            return PlainTextResponse("Only colpo's own pages may send this.", 403)
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or "transfer-encoding" in request.headers:
            return PlainTextResponse("The request must state its length.", 411)
        # Photos travel in base64, which is a third longer.
        most = MOST_BYTES + (MOST_VISIT_BYTES * 4 // 3 if request.scope["path"] == VISIT else 0)
        return PlainTextResponse("The request is too large.", 413) if int(length) > most else None

    def _welcome(self, request: Request) -> Response:
        """Trade the token for a cookie, so that it is in no address that a user may copy."""
        response = RedirectResponse(request.url.remove_query_params("token"), 303)
        response.set_cookie(self.cookie, self.token, httponly=True, samesite="lax")
        return response

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self.token.encode())
