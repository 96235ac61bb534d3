"""Joins a Ray cluster that the user started, or says within the time allowed why it cannot."""

import logging
import os
import signal
import socket
import threading
from concurrent.futures import Future
from urllib.parse import urlsplit

import ray

from pymcts.errors import Error


def connect(address: str, timeout: float) -> None:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    try:
        if address != "auto":
            # Ray itself would retry for minutes, and for "local" would start a cluster.
            socket.create_connection(_host_and_port(address), timeout).close()
        _init_aside(address).result(timeout)
    except (OSError, RuntimeError) as error:
        reason = f"no answer in {timeout:g} s" if isinstance(error, TimeoutError) else error
        raise Error(
            f"cannot join a Ray cluster at {address} ({reason}); start one with `ray start --head`"
        ) from error
    if threading.current_thread() is threading.main_thread():
        # Ray's C++ has put a handler in front of Python's, which prints a stack dump.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"a Ray address is HOST:PORT or auto, not {address!r}")


def _init_aside(address: str) -> Future[None]:
    """Off the main thread, ray.init can be given up on, and leaves Python's handlers alone."""
    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, logging_level=logging.ERROR)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    threading.Thread(target=join, daemon=True).start()
    return joined
