"""The routes: how much work is let in, on which threads it runs, and how a failure is told."""

import asyncio
import importlib
import logging
import os
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

import nearwise as nw
from nearwise._web.api import answers, bodies
from nearwise._web.api.monitoring import Monitor
from nearwise._web.api.openapi import describe
from nearwise._web.api.saved import SavedModel
from nearwise.exceptions import Argument, LearnerName, Message, StaleFileError, TooLargeError

# Past this many requests at once, or this many bytes in their bodies, the next is told to come
# back. A longer queue would ride out longer bursts, but hold more memory and answer later.
_MOST_REQUESTS, _MOST_HELD_BYTES = 64, 8 * bodies.MOST_BYTES
# A client that stalls in the middle of a body must give up its place, and not delay SIGTERM.
_SECONDS_FOR_A_BODY = 30
# For each kind of file: its route, what that takes, and what answers it.
_QUESTIONS: dict[str, tuple[str, Any, Callable[[Any, Any], answers.Json]]] = {
    "index": ("/search", bodies.SearchBody, answers.search),
    "predictor": ("/predict", bodies.PredictBody, answers.predict),
    "entities": ("/match", bodies.MatchBody, answers.match),
}
# A short command does without these libraries, and a long one imports them part of the way through.
# A server imports them first, so that no request waits for that.
_FAST_LIBRARIES = {"index": ["numba"], "predictor": ["numba", "lightgbm"]}
# The library's arguments that a request sets by a field of the same name.
_FIELDS = ("where", "ids", "replace", "columns", "coverage")
_log = logging.getLogger(__name__)

Work = Callable[[Request, bytes], Any]


class Api:
    """The web application for one saved file."""

    def __init__(self, saved: SavedModel, *, read_only: bool) -> None:
        self._saved, self._read_only = saved, read_only
        self._path, self._body, self._answer = _QUESTIONS[saved.kind]
        self._monitor = Monitor(saved)
        self._warm_up()
        # Only the event loop's thread touches these two counts, so they need no lock.
        self._requests = self._held_bytes = 0
        # Changes wait for the disk and for each other, so they keep out of the readers' threads.
        readers, writer = ThreadPoolExecutor(max(os.cpu_count() or 1, 2)), ThreadPoolExecutor(1)
        routes = [
            ("POST", self._path, self._ask, readers),
            ("POST", "/rows", self._add, writer),
            ("DELETE", "/rows/{id:path}", self._remove, writer),
            ("GET", "/openapi.json", self._describe, readers),
        ]
        self.app = Starlette(
            routes=[
                *(
                    Route(
                        path,
                        partial(self._handle, path.replace(":path", ""), work, threads),
                        methods=[method],
                    )
                    for method, path, work, threads in routes
                ),
                # These two take no place in the queue, so that they answer under overload too.
                Route("/health", self._health),
                Route("/metrics", self._metrics),
            ],
            exception_handlers={HTTPException: self._no_route},
        )
        self.app.router.redirect_slashes = False

    def _warm_up(self) -> None:
        """Ask about a blank row, so that no client waits for loops to compile or files to load."""
        for library in _FAST_LIBRARIES.get(self._saved.kind, ()):
            importlib.import_module(library)
        schema = answers.schema_of(model := self._saved.latest())
        with suppress(ValueError), nw.collected_notes():
            self._answer(model, self._body(rows=[dict.fromkeys(schema.kinds if schema else ())]))

    def _ask(self, request: Request, content: bytes) -> Any:
        body = self._body.model_validate_json(content)
        result = self._answer(model := self._saved.latest(), body)
        self._monitor.saw(body.rows or [], answers.schema_of(model))
        return result

    def _add(self, request: Request, content: bytes) -> Any:
        self._require_writable()
        body = bodies.AddBody.model_validate_json(content)
        return self._saved.change(lambda model: answers.add(model, body))

    def _remove(self, request: Request, content: bytes) -> Any:
        self._require_writable()
        return self._saved.change(lambda model: answers.remove(model, request.path_params["id"]))

    def _require_writable(self) -> None:
        if self._read_only:
            raise HTTPException(403, "This server is read-only. Send changes to one that is not.")

    def _describe(self, request: Request, content: bytes) -> Any:
        return describe(self._saved.latest(), self._path, self._body, read_only=self._read_only)

    async def _health(self, request: Request) -> Response:
        return _json({"status": "ok"})

    def _metrics(self, request: Request) -> Response:
        return Response(self._monitor.report(), media_type=CONTENT_TYPE_LATEST)

    async def _no_route(self, request: Request, error: Any) -> Response:
        routes = f"POST {self._path}, POST /rows and DELETE /rows/ID"
        cause = f"{error.detail}. This server has {routes}; GET /openapi.json describes them."
        return _json({"error": cause}, error.status_code, error.headers)

    async def _handle(
        self, path: str, work: Work, threads: ThreadPoolExecutor, request: Request
    ) -> Response:
        started = time.perf_counter()
        try:
            response = await self._admit(work, threads, request)
        except Exception as error:
            response = _failure(error)
        self._monitor.answered(path, response.status_code, time.perf_counter() - started)
        return response

    async def _admit(self, work: Work, threads: ThreadPoolExecutor, request: Request) -> Response:
        """Take the request's body if there is room for it, and do its work on one of `threads`."""
        # A body that is sent in chunks does not state its size, so it may be the largest.
        is_chunked = "transfer-encoding" in request.headers
        size = bodies.MOST_BYTES if is_chunked else int(request.headers.get("content-length", 0))
        _check_bytes(size)
        if self._requests >= _MOST_REQUESTS or self._held_bytes + size > _MOST_HELD_BYTES:
            raise HTTPException(503, "The server is busy. Try again.", {"Retry-After": "1"})
        self._requests += 1
        self._held_bytes += size
        try:
            content = await _read(request)
            return await asyncio.wrap_future(threads.submit(_run, work, request, content))
        finally:
            self._requests -= 1
            self._held_bytes -= size


async def _read(request: Request) -> bytes:
    content = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                content += chunk
                _check_bytes(len(content))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive whole. Send it again.") from None
    return bytes(content)


def _check_bytes(size: int) -> None:
    if size > bodies.MOST_BYTES:
        limit = f"{bodies.MOST_BYTES // 2**20} MB"
        raise HTTPException(413, f"The body is over {limit}. Send fewer rows at once.")


def _run(work: Work, request: Request, content: bytes) -> Response:
    # Notes quote cells, so they go to the client that sent those, and not to the log.
    with nw.collected_notes() as notes:
        result = work(request, content)
    said = list(dict.fromkeys(_worded(note) for note in notes))
    return _json(result | {"notes": said} if said else result)


def _failure(error: Exception) -> Response:
    match error:
        case HTTPException():
            return _json({"error": error.detail}, error.status_code, error.headers)
        case ValidationError():
            status, cause = 422, bodies.first_fault(error)
        case StaleFileError():
            status, cause = 409, str(error)
        case TooLargeError():
            status, cause = 413, _worded(error)
        case ValueError():
            status, cause = 422, _worded(error)
        case OSError():
            status, cause = 507, f"Nothing was changed, because the disk failed: {error.strerror}"
            _log.error(cause)
        case _:
            # An error's own text may quote a row, so the log gets only its type and its place.
            place = "".join(traceback.format_tb(error.__traceback__))
            _log.error("A request failed with %s at:\n%s", type(error).__name__, place)
            status, cause = 500, "The server failed, and changed nothing. Its log says where."
    return _json({"error": cause}, status)


def _worded(said: BaseException | str) -> str:
    """A message of the library, with the request's fields in place of its arguments."""

    def field(named: Argument | LearnerName) -> str:
        if isinstance(named, Argument) and named.name in _FIELDS:
            return f'"{named.name}"' + (f": {named.value.lower()}" if named.value else "")
        return str(named)

    return Message.of(said).worded(field)


def _json(result: Any, status: int = 200, headers: Any = None) -> Response:
    # This writes dates in ISO form, and NaN, which is not JSON, as null.
    content = to_json(result, inf_nan_mode="null", bytes_mode="base64")
    return Response(content, status, headers, "application/json")
