"""Who may use a server: a client that has its token, and that no other site is steering."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# The browser then runs no script from a user's cell, and lets no other site frame or read the page.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard(ABC):
    """Refuses every request that lacks the token, or that another site could have made.

    `hosts` are the names by which the server may be called, or None for any.
    """

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] | None = LOOPBACK) -> None:
        self._app, self._token, self._hosts = app, token.encode(), hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        headers = Headers(scope=scope)
        refusal = self._check_site(headers) or self._check_token(scope["path"], headers)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _check_site(self, headers: Headers) -> Response | None:
        # Another site can point its own name at this machine, so the name is checked. Any port
        # will do, so that the server works through a forwarded one.
        host = headers.get("host", "").lower()
        name, colon, port = host.rpartition(":")
        name = name if colon and port.isdecimal() else host
        if self._hosts is not None and name not in self._hosts:
            return self._forbidden(f"This server answers only at {' or '.join(self._hosts)}.")
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return self._forbidden("This server takes no requests from other sites.")
        return None

    def _is_token(self, given: str) -> bool:
        # Its time does not depend on how much of the token is right.
        return secrets.compare_digest(given.encode("latin-1", "replace"), self._token)

    @abstractmethod
    def _check_token(self, path: str, headers: Headers) -> Response | None:
        """The refusal, if the request needs the token and lacks it."""

    @abstractmethod
    def _forbidden(self, cause: str) -> Response:
        """A refusal, in the form that this server's clients read."""


class PageGuard(Guard):
    """For a browser. The token starts the path, since a cookie would go to other local servers."""

    def _check_token(self, path: str, headers: Headers) -> Response | None:
        if self._is_token(path.removeprefix("/").partition("/")[0]):
            return None
        return self._forbidden("Open the whole address that nearwise printed when it last started.")

    def _forbidden(self, cause: str) -> Response:
        return PlainTextResponse(cause, 403)


class BearerGuard(Guard):
    """For a program. The token is in a header, which a proxy's log does not record."""

    def _check_token(self, path: str, headers: Headers) -> Response | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if path == "/health" or (scheme.lower() == "bearer" and self._is_token(given.strip())):
            return None
        cause = "Send the server's token in a header: Authorization: Bearer TOKEN."
        return JSONResponse({"error": cause}, 401, {"WWW-Authenticate": "Bearer"})

    def _forbidden(self, cause: str) -> Response:
        return JSONResponse({"error": cause}, 403)
