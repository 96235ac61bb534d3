"""One client's connection, which is dropped if the client keeps the server waiting."""

import asyncio
import socket
from contextlib import suppress

from uvicorn.protocols.http.h11_impl import H11Protocol

PATIENCE = 20.0  # seconds for a client to send its headers or its body, or to take a reply


class Connection(H11Protocol):
    """uvicorn waits for ever for a request's headers, and for a client to read.

    The number of connections is limited, so such clients would lock everyone else out.
    """

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # A reply's headers and body are two writes, and the second would wait for a delayed ACK.
        with suppress(OSError):  # The client may have gone already.
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._start_waiting()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._start_waiting()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _start_waiting(self) -> None:
        self._stop_waiting()
        self._deadline = self.loop.call_later(PATIENCE, self._drop_if_stalled)

    def _stop_waiting(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()

    def _drop_if_stalled(self) -> None:
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if self.flow.write_paused or not is_answering:
            self.transport.abort()
