"""The routes, the limits on a request, and the thread that does all the game's work."""

import asyncio
import ipaddress
import json
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from pymcts.errors import Error
from pymcts.web.connection import PATIENCE, Connection
from pymcts.web.guard import Guard
from pymcts.web.host import MOST_SIMULATIONS, Host
from pymcts.web.views import View

log = logging.getLogger("pymcts")

MOST_MOVES = 2000
MOST_BYTES = 32_768
MOST_SEARCHES = 8
MOST_CONNECTIONS = 128

_PAGE = Path(__file__).parent / "page"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

_Result = TypeVar("_Result")


class _Position(BaseModel, strict=True, extra="forbid"):
    moves: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(max_length=MOST_MOVES)
    start: str | None = Field(default=None, max_length=4096)


class _Search(_Position):
    purpose: Literal["move", "analysis"]
    simulations: int | None = Field(default=None, ge=0, le=MOST_SIMULATIONS)
    snapshot: Annotated[int, Field(ge=0, lt=2**31)] | Literal["latest"] = "latest"


class _Visit(BaseModel, strict=True, extra="forbid"):
    table: str | None = Field(default=None, max_length=64)
    seat: int = Field(default=0, ge=0)
    action: int | None = None
    hint: bool = False


_Body = TypeVar("_Body", bound=BaseModel)


def run_server(host: Host, address: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serves until Ctrl-C. `on_ready` gets the page's address."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise ValueError(f"cannot listen on {address}, port {port}: {reason}") from None
    with listener:
        bound, port = listener.getsockname()[:2]
        is_open = not ipaddress.ip_address(bound).is_loopback
        machine = socket.gethostname()
        names = [address, machine, f"{machine}.local"] if is_open else [address]
        shown = machine if ipaddress.ip_address(bound).is_unspecified else address
        config = uvicorn.Config(
            _make_app(_Api(host, lambda: server.should_exit), names, is_open),
            log_level="error",
            lifespan="off",
            http=Connection,
            ws="none",
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        server: uvicorn.Server = uvicorn.Server(config)
        on_ready(f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/")
        server.run([listener])


def _make_app(api: "_Api", names: Collection[str], is_open: bool) -> Starlette:
    files = {f"/{path.name}": path for path in _PAGE.iterdir() if path.suffix in _TYPES}
    page = "/table.html" if api.has_tables else "/index.html"
    posts = (
        {"table": api.table} if api.has_tables else {"position": api.position, "search": api.search}
    )
    routes = [
        *(Route(url, _file(path)) for url, path in (files | {"/": files[page]}).items()),
        Route("/api/game", api.game),
        Route("/api/run", api.run),
        *(Route(f"/api/{name}", answer, methods=["POST"]) for name, answer in posts.items()),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, names, is_open)],
        exception_handlers={HTTPException: _refuse},
    )


def _file(path: Path) -> Callable[[Request], Awaitable[Response]]:
    content = path.read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=_TYPES[path.suffix])

    return endpoint


async def _refuse(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _json({"error": error.detail}, error.status_code)


def _json(view: View, status: int = 200) -> Response:
    return Response(json.dumps(view), status, media_type="application/json")


class _Api:
    def __init__(self, host: Host, is_closing: Callable[[], bool]) -> None:
        self._host, self._is_closing = host, is_closing
        self._worker = ThreadPoolExecutor(1, "pymcts-serve")
        # Reading a long run's metrics first takes seconds, which must not hold up the game.
        self._reader = ThreadPoolExecutor(1, "pymcts-metrics")
        self._searches = 0
        self.has_tables = host.tables is not None

    async def game(self, _: Request) -> Response:
        return _json(await self._work(self._host.describe))

    async def run(self, _: Request) -> Response:
        return _json(await self._work(self._host.training, on=self._reader))

    async def position(self, request: Request) -> Response:
        asked = await _read(request, _Position)
        return _json(await self._work(self._host.position, asked.moves, asked.start))

    async def search(self, request: Request) -> Response:
        asked = await _read(request, _Search)
        wanted = asked.moves, asked.purpose == "move", asked.simulations, asked.snapshot
        return await self._stream(request, self._host.search, *wanted, asked.start)

    async def table(self, request: Request) -> Response:
        assert self._host.tables is not None
        asked = await _read(request, _Visit)
        wanted = asked.table, asked.seat, asked.action, asked.hint
        return await self._stream(request, self._host.tables.visit, *wanted)

    async def _stream(
        self, request: Request, begin: Callable[..., Generator[View, None, None]], *arguments: Any
    ) -> Response:
        """A line of JSON for each view. The work stops when the client goes."""
        if self._searches >= MOST_SEARCHES:
            raise HTTPException(429, f"{MOST_SEARCHES} searches are running already; try again")
        self._searches += 1
        try:
            views = await self._work(begin, *arguments)
        except BaseException:
            self._searches -= 1
            raise

        def end() -> None:
            self._searches -= 1
            self._worker.submit(views.close)

        return _Stream(self._lines(request, views), end)

    async def _lines(
        self, request: Request, views: Generator[View, None, None]
    ) -> AsyncIterator[str]:
        try:
            while not (self._is_closing() or await request.is_disconnected()):
                if (view := await self._work(next, views, None)) is None:
                    return
                yield json.dumps(view) + "\n"
        except HTTPException as error:
            yield json.dumps({"error": error.detail}) + "\n"

    async def _work(
        self,
        function: Callable[..., _Result],
        *arguments: Any,
        on: ThreadPoolExecutor | None = None,
    ) -> _Result:
        try:
            return await asyncio.wrap_future((on or self._worker).submit(function, *arguments))
        except Error as error:
            log.warning("%s", error)
            raise HTTPException(500, str(error)) from None
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        except Exception as error:
            if type(error) is LookupError:  # A KeyError or an IndexError is a fault in the game.
                raise HTTPException(404, str(error)) from None
            log.exception("the game or its player failed")
            raise HTTPException(500, f"the game or its player raised {error!r}") from None


class _Stream(StreamingResponse):
    """Calls `on_end` however it ends."""

    def __init__(self, lines: AsyncIterator[str], on_end: Callable[[], None]) -> None:
        super().__init__(lines, media_type="application/x-ndjson")
        self._on_end = on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_end()


async def _read(request: Request, model: type[_Body]) -> _Body:
    body = b""
    try:
        async with asyncio.timeout(PATIENCE):
            async for chunk in request.stream():
                if len(body := body + chunk) > MOST_BYTES:
                    raise HTTPException(413, f"a request may have {MOST_BYTES:,} bytes at most")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the request did not arrive whole") from None
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the request"
        raise HTTPException(400, f"{place:.80}: {fault['msg']}") from None
