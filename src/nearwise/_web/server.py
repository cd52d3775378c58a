"""Listening on a port, and running an application there."""

import socket

import uvicorn
from starlette.types import ASGIApp


def listen(port: int, host: str = "127.0.0.1") -> socket.socket:
    """A listening socket. Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(
            f"Cannot listen on port {port} of {host}: it is in use or reserved, or the address is "
            "not this machine's. Choose another with --port, or give --port 0 for any free one."
        ) from error
    # Headers and body are sent separately, and Nagle's algorithm would hold the body back for
    # 40 ms. Connections inherit this setting.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    """The URL at which a socket is reached."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Answer requests until SIGINT or SIGTERM, and then finish those that have begun."""
    settings = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,  # It would hold the page's token, and the ids of erased rows.
        http="h11",  # This parser limits the size of headers, which are read before the token.
        lifespan="off",
        ws="none",
        proxy_headers=False,
    )
    uvicorn.Server(settings).run([listener])
