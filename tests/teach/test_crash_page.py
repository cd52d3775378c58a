import asyncio
from types import SimpleNamespace

import pytest

pytest.importorskip("starlette")


def test_the_page_for_a_crash_has_the_guards_headers():
    from nearwise._web.teaching.page import Page

    # A session with no screens makes the first page fail.
    app = Page(object(), SimpleNamespace(layout="table", sides=[]), "token", "a.metric").app
    scope = {
        "type": "http",
        "method": "GET",
        "path": "/token/",
        "headers": [(b"host", b"localhost")],
    }
    sent = []

    async def send(message):
        sent.append(message)

    with pytest.raises(AttributeError):
        asyncio.run(app(scope, None, send))
    assert sent[0]["status"] == 500
    assert b"content-security-policy" in dict(sent[0]["headers"])
