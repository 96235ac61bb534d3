import asyncio
import socket
import threading
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
import uvicorn
from starlette.responses import Response

from pymcts.web import connection

pytestmark = pytest.mark.timeout(60)
REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def server(monkeypatch):
    """One with little patience, whose replies take longer than that to make."""
    monkeypatch.setattr(connection, "PATIENCE", 0.5)

    async def app(scope, receive, send):
        await asyncio.sleep(1 if scope["path"] == "/slow" else 0)
        await Response(b"x" * (50_000_000 if scope["path"] == "/large" else 1))(
            scope, receive, send
        )

    options = {"log_level": "critical", "lifespan": "off", "ws": "none", "timeout_keep_alive": 99}
    server = uvicorn.Server(uvicorn.Config(app, http=connection.Connection, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield server
        server.should_exit = server.force_exit = True
        thread.join()


def wait_for_connections(server, count):
    """If that never comes, the test's time limit says so."""
    while len(server.server_state.connections) != count:
        time.sleep(0.005)


@pytest.mark.parametrize(
    "sent", [b"", REQUEST[:20], REQUEST + REQUEST[:20], REQUEST.replace(b"/", b"/large", 1)]
)
def test_a_client_that_stalls_is_dropped(server, sent):
    with socket.create_connection(server.address) as client:
        wait_for_connections(server, 1)
        client.sendall(sent)
        wait_for_connections(server, 0)


def test_headers_that_trickle_in_do_not_win_more_time(server):
    with socket.create_connection(server.address) as client, pytest.raises(ConnectionError):  # noqa: PT012
        client.sendall(REQUEST[:-2])
        while True:
            client.sendall(b"a: b\r\n")
            time.sleep(0.1)


def test_a_slow_reply_is_awaited_and_small_writes_are_not_delayed(server):
    with closing(HTTPConnection(*server.address)) as client:
        client.request("GET", "/slow")
        wait_for_connections(server, 1)
        (accepted,) = server.server_state.connections
        while accepted.cycle is None:
            time.sleep(0.005)
        options = accepted.transport.get_extra_info("socket").getsockopt
        assert options(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert client.getresponse().read() == b"x"
