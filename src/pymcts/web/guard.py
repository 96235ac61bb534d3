"""Keeps other sites out. A browser would carry their requests even to a loopback address."""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]{1,5})?")
_SAFETY = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """A request's Host must name this server, and its Origin, if it has one, must be this server.

    A server that is open to the network accepts any IP address as its Host. That is safe, since
    another site can point only a name of its own at this machine (DNS rebinding).
    """

    def __init__(self, app: ASGIApp, names: Collection[str], is_open: bool) -> None:
        self._app, self._is_open = app, is_open
        self._names = {"localhost", *(name.lower() for name in names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY)
            await send(message)

        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        app = JSONResponse({"error": refusal}, 403) if refusal else self._app
        await app(scope, receive, send_safely)

    def _refusal(self, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if not ((found := _HOST.fullmatch(host)) and self._is_own(found[1] or found[2])):
            return "the Host header does not name this server; see `pymcts serve --host`"
        own = f"http://{host}", f"https://{host}"
        if headers.get("origin", own[0]).lower() not in own:
            return "the request comes from another site"
        return None

    def _is_own(self, name: str) -> bool:
        try:
            return ipaddress.ip_address(name).is_loopback or self._is_open
        except ValueError:
            return name in self._names
