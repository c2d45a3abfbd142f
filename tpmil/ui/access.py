"""Who may reach the app: browsers on this machine, at an address that means this machine."""

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_NAMES = "localhost", "127.0.0.1", "[::1]"


class LoopbackOnly:
    """Streamlit checks neither `Host` nor `Origin` on custom routes.

    Without the first check, any web page could point its own name at 127.0.0.1 and read slides.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or is_local(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            refusal = "TPMIL answers only at localhost. From elsewhere, use an SSH tunnel."
            await PlainTextResponse(refusal, 403)(scope, receive, send)


def is_local(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    name, _, port = host.rpartition(":")
    return (
        scope["client"][0] in ("127.0.0.1", "::1")
        and (name if port.isdecimal() else host) in _NAMES
        and headers.get("origin", f"http://{host}").partition("://")[2] == host
    )
