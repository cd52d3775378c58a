"""``nearwise serve``: a saved index, predictor or set of entities, over HTTP."""

import logging
import os
import secrets
import sys
import warnings
from contextlib import suppress
from typing import Annotated

from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths


@command("serve houses.index", "serve houses.predictor --port 8001 --read-only")
def serve(
    file: Annotated[str, o.argument("FILE", "A saved index, predictor or set of entities.")],
    *,
    port: Annotated[int, o.flag("--port", "N", "0 is any free one.", min=0, max=65535)] = 8000,
    host: Annotated[str, o.flag("--host", "ADDRESS", "Where to listen.")] = "127.0.0.1",
    names: Annotated[
        o.Texts, o.flag("--allow-host", "NAME", "A name that a proxy passes on. Repeatable.")
    ] = None,
    read_only: Annotated[bool, o.flag("--read-only", "", "Refuse all changes.")] = False,
    as_json: o.Json = False,
) -> None:
    """Answer searches, predictions or matches over HTTP. NEARWISE_TOKEN sets the token."""
    # These load NumPy and an optional extra, and --help needs neither.
    try:
        from nearwise._web import guard, server
        from nearwise._web.api.app import Api
        from nearwise._web.api.saved import SavedModel
    except ImportError as error:
        remedy = 'In the nearwise folder, run: pip install ".[serve]"'
        raise ImportError(f"The server lacks a library ({error}). {remedy}") from error

    check_paths([file], [])
    # The cache of embeddings would keep queries and erased rows on disk, and grow without end.
    os.environ["NEARWISE_CACHE"] = "off"
    given = os.environ.get("NEARWISE_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    with server.listen(port, host) as listener:
        with console.working(f"Loading {file}"):
            api = Api(SavedModel(file), read_only=read_only)
        # On a network, clients call the machine by names that only its owner knows.
        is_local = listener.getsockname()[0] in ("127.0.0.1", "::1")
        hosts = [*guard.LOOPBACK, *map(str.lower, names or [])] if is_local or names else None
        if not is_local:
            console.note("The token and the rows travel unencrypted. Put a TLS proxy in front.")
        address = server.address(listener)
        # Ctrl-C or SIGTERM is how a server ends, so it is no failure.
        with unwind_first(), suppress(SystemExit):
            if as_json:
                console.print_json({"address": address, "token": None if given else token})
            else:
                console.say(f"Serving {file} at {address}")
                console.say("Token: the one in NEARWISE_TOKEN." if given else f"Token: {token}")
            sys.stdout.flush()
            _log_only_the_server()
            server.serve(guard.BearerGuard(api.app, token, hosts), listener)


def _log_only_the_server() -> None:
    """A warning may quote a cell, so none is shown. The server's own lines each have a time."""
    warnings.simplefilter("ignore")
    handler, logger = logging.StreamHandler(), logging.getLogger("nearwise._web")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.propagate = False
