"""Who may reach the app: its owner on this machine or, once it is shared, those with its token."""

import os
import re
import secrets
from functools import cache
from urllib.parse import quote, urlencode

import streamlit as st
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tpmil.ui.server.accounts import is_foreign
from tpmil.ui.shared import markup

_LOOPBACK = "127.0.0.1", "::1"
_NAMES = "localhost", "127.0.0.1", "[::1]"
_PROXY_HEADERS = "forwarded", "x-forwarded-", "x-real-ip", "via"


@cache
def token() -> str:
    """What visitors must show. It is empty while the app is not shared."""
    given = os.environ.get("TPMIL_TOKEN")
    if given is not None and not re.fullmatch(r"[A-Za-z0-9_-]{16,}", given):
        raise SystemExit("TPMIL_TOKEN must have at least 16 letters, digits, “-” or “_”.")
    private = st.get_option("server.address") in (*_LOOPBACK, "localhost")
    return given or ("" if private else secrets.token_urlsafe(24))


class Gate:
    """Stands before every route. Streamlit has no token, and checks no `Host` on custom routes."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        if answer is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await answer(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """None lets the request through."""
        if not self._token and not _is_local(request):
            return _refusal("private")
        host = request.headers.get("host", "")
        if request.headers.get("origin", f"http://{host}").partition("://")[2] != host:
            return _refusal("origin")
        if not self._token:
            # No proxy header has come this far, so the server has not rewritten these addresses.
            foreign = is_foreign(request.scope["client"], request.scope["server"])
            return _refusal("account") if foreign else None
        # A cookie belongs to a host and not to a port, and one host may run several apps.
        cookie = f"tpmil-{request.scope['server'][1]}"
        shown = request.query_params.get("token"), request.cookies.get(cookie)
        if not any(secrets.compare_digest((s or "").encode(), self._token.encode()) for s in shown):
            return _refusal("token")
        return self._admission(request, cookie) if "token" in request.query_params else None

    def _admission(self, request: HTTPConnection, cookie: str) -> Response:
        """Move the token into a cookie, so that an address can be copied without giving it away."""
        query = urlencode(
            [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        )
        page = quote(request.scope["path"].rpartition("/")[2])
        response = RedirectResponse(f"./{page}?{query}".removesuffix("?"), 303)
        # Not strict, which would hold the cookie back from a link that was clicked in webmail.
        secure = request.scope["scheme"] == "https"
        response.set_cookie(cookie, self._token, secure=secure, httponly=True, samesite="lax")
        return response


def _is_local(request: HTTPConnection) -> bool:
    """Any web page can point its own name at 127.0.0.1, and a proxy calls from there for others."""
    host = request.headers.get("host", "")
    name, _, port = host.rpartition(":")
    return (
        request.scope["client"][0] in _LOOPBACK
        and (name if port.isdecimal() else host) in _NAMES
        and not any(header.startswith(_PROXY_HEADERS) for header in request.headers)
    )


def _refusal(reason: str) -> Response:
    return HTMLResponse(markup.macros("server/refusal.html").page(reason), 403)
