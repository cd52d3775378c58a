"""Serving the page on this machine alone, for one file of answers at a time."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import uvicorn
from starlette.types import ASGIApp


@contextmanager
def reserved(answers: str) -> Iterator[None]:
    """Keep a second server away from these answers. The system frees the lock if this one dies."""
    path = Path(answers).resolve()
    try:
        lock = filelock.FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"Another `nearwise teach` is keeping its answers in {answers}. Use its page, stop it, "
            "or give --answers another file."
        ) from None
    with lock:
        yield


def listen(port: int) -> socket.socket:
    """A socket on loopback. Port 0 is any free one."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OSError(
            f"Cannot listen on port {port}: it is in use or reserved. Choose another, or leave "
            "out --port."
        ) from error


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Answer requests until the process is interrupted."""
    # A log of requests would hold the token.
    settings = uvicorn.Config(
        app, log_level="error", access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    uvicorn.Server(settings).run([listener])
