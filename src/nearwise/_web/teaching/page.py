"""The page's addresses, and what each shows."""

import io
import random
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import nearwise as nw
from nearwise._web.guard import PageGuard
from nearwise._web.teaching.cards import Card, Cards, breakable
from nearwise._web.teaching.ending import advice
from nearwise._web.teaching.session import Screen, Session

_HERE = Path(__file__).parent
_VERDICTS = {"alike": True, "different": False, "skip": None}
# A card folds any further columns away, so that a whole screen of candidates stays in view.
_SHOWN_FIELDS = 12
# Pictures are shrunk to this many pixels: sharp on a dense display, and quick to send.
_PICTURE_SIDE = 640
_WORDS = {
    "alike": "Alike",
    "different": "Different",
    "skip": "Skip",
    "question": "Which are like this {}?",
    "advice": "You decide what alike means. Mark the ones you are sure of, then go on.",
    "gauge": "Neighbours that are alike",
    "gauged": "The share of the ten nearest that you would call alike, as your answers suggest.",
}
_LINKING_WORDS = _WORDS | {
    "alike": "Same",
    "question": "Which are the same as this {}?",
    "advice": "There may be one, several or none. Mark the ones you are sure of, then go on.",
    "gauge": "Quality of the links",
    "gauged": "The linker's own estimate of its F1 score, among the pairs that it compares.",
}
_NOUNS = {"pictures": "picture", "texts": "text", "table": "row", "records": "record"}


class Page:
    """A web application for one session, whose addresses all start with `token`.

    `commands` are the lines to run afterwards, by their purpose.
    """

    def __init__(
        self,
        session: Session,
        cards: Cards,
        token: str,
        output: str,
        commands: Mapping[str, str] | None = None,
    ) -> None:
        self._session, self._cards, self._root = session, cards, f"/{token}/"
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_HERE / "templates"),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters["cell"] = breakable
        layout = cards.layout
        names = dict.fromkeys(Path(data.name).absolute().name for data in cards.sides)
        self._templates.globals |= {
            "root": self._root,
            "name": " and ".join(names),
            "layout": layout,
            "noun": _NOUNS[layout],
            "words": _LINKING_WORDS if layout == "records" else _WORDS,
            "output": Path(output).name,
            "shown": _SHOWN_FIELDS,
            "commands": commands or {},
        }
        routes = [
            Route("/", self._latest),
            Route("/screens/{number:int}", self._screen),
            Route("/screens/{number:int}", self._act, methods=["POST"]),
            Route("/neighbours", self._neighbours),
            Route("/finish", self._finish),
            Route("/pictures/{side:int}/{row:int}/{place:int}", self._picture),
            Mount("/static", StaticFiles(directory=_HERE / "static")),
        ]
        site = Starlette(
            routes=[Mount(f"/{token}", routes=routes)],
            exception_handlers=dict.fromkeys((HTTPException, Exception), self._error),
        )
        # Starlette sends its page for a crash past all middleware, so the guard goes around it.
        self.app = PageGuard(site, token)

    def _latest(self, request: Request) -> Response:
        return self._show(self._session.latest, secrets.token_hex(8))

    def _screen(self, request: Request) -> Response:
        screen = self._requested(request)
        is_shown = request.headers.get("shown-screen") == str(screen.number)
        return self._show(screen, request.query_params.get("tab", ""), is_shown)

    async def _act(self, request: Request) -> Response:
        form = dict(parse_qsl((await request.body()).decode("latin-1"), keep_blank_values=True))
        tab = form.pop("tab", "")
        try:
            screen = await run_in_threadpool(self._apply, tab, self._requested(request), form)
        except OSError as error:
            raise HTTPException(507, f"That was not saved. {error}") from error
        # After a redirect, reloading the page does not press the button again.
        address = f"{self._root}screens/{screen.number}?{urlencode({'tab': tab})}"
        return RedirectResponse(address, 303)

    def _apply(self, tab: str, screen: Screen, form: dict[str, str]) -> Screen:
        """Do what the pressed button says, and give the screen to show."""
        seen = list(screen.chances)
        if "seen" in form:  # Only the script knows which candidates have been in view.
            listed = form.pop("seen").split(",")
            seen = [each for each in seen if str(each) in listed]
        action, value = next(iter(form.items()), ("", ""))
        if action == "next":
            return self._session.advance(tab, screen, seen)
        if action == "undo":
            return self._session.undo(tab) or screen
        if action == "rest":
            self._session.reject_rest(tab, screen, seen)
        elif action in _VERDICTS and value in map(str, screen.chances):
            self._session.mark(tab, screen, int(value), _VERDICTS[action])
        else:
            raise HTTPException(400, "This screen has no such button. Reload the page.")
        return screen

    def _requested(self, request: Request) -> Screen:
        if (screen := self._session.screens.get(request.path_params["number"])) is None:
            raise HTTPException(404, "There is no such screen.")
        return screen

    def _show(self, screen: Screen, tab: str, is_shown: bool = False) -> Response:
        session = self._session
        if is_shown:  # The script then takes only the marks and the progress, so cards stay empty.
            subject, *cards = (Card(row, "", [], {}, []) for row in (screen.row, *screen.chances))
        else:
            subject = self._cards.subject(screen.row)
            cards = [self._cards.candidate(each, screen.row) for each in screen.chances]
        verdicts, progress = session.verdicts, session.lesson.progress(wait=False)
        before, after = session.lesson.shares(wait=False)
        return self._render(
            "teach.html",
            page="teach",
            tab=tab,
            screen=screen,
            subject=subject,
            cards=cards,
            verdicts=_VERDICTS,
            marks=session.marks(screen),
            can_undo=session.last_step(tab) is not None,
            n_alike=verdicts.count(True),
            n_different=verdicts.count(False),
            n_aside=session.file.n_aside,
            progress=progress,
            advice=advice(progress),
            shares=[
                {"column": name, "before": before.get(name, 0.0), "after": after[name]}
                for name in sorted(after, key=lambda name: -round(after[name], 6))
            ],
            trouble=session.trouble,
            answers=session.file.path.name,
        )

    def _neighbours(self, request: Request) -> Response:
        cards, n_rows = self._cards, len(self._cards.sides[0])
        query = request.query_params.get("find", "").strip()
        if not query and "row" not in request.query_params:
            # The address names the row, so that Back and Reload return to it.
            return RedirectResponse(f"{self._root}neighbours?row={random.randrange(n_rows)}", 303)
        found = cards.find(query) if query else []
        context: dict[str, Any] = {
            "page": "neighbours",
            "query": query,
            "found": found,
            "n_rows": n_rows,
        }
        if query and not found:
            return self._render("neighbours.html", **context)
        wanted = request.query_params.get("row") or str(found[0] if found else "")
        if not (wanted.isdecimal() and len(wanted) < 13 and (row := int(wanted)) < n_rows):
            raise HTTPException(404, "There is no such row.")
        before, after = self._session.lesson.neighbors(row, cards.per_screen)
        return self._render(
            "neighbours.html",
            **context,
            links={each: cards.title(0, each) for each in found[:12]},
            subject=cards.subject(row),
            one_table=cards.sides[0] is cards.sides[1],
            lists={
                when: [cards.candidate(each, row) for each in rows.tolist()]
                for when, rows in (("before", before), ("after", after))
            },
        )

    def _finish(self, request: Request) -> Response:
        session = self._session
        session.save()  # A command that is copied now must find the last answer in the file.
        progress = session.lesson.progress()
        return self._render(
            "finish.html",
            page="finish",
            progress=progress,
            advice=advice(progress),
            n_answers=len(session.verdicts),
            trouble=session.trouble,
        )

    def _picture(self, request: Request) -> Response:
        # Drawing it anew means that no file's own bytes are ever sent.
        try:
            path = self._cards.picture(**request.path_params)
            picture = nw.io.read_picture(path, _PICTURE_SIDE)
        except (IndexError, OverflowError, ValueError, OSError) as error:
            raise HTTPException(404, "There is no such picture.") from error
        picture.save(drawn := io.BytesIO(), "JPEG", quality=88)
        headers = {"Cache-Control": "private, max-age=86400"}
        return Response(drawn.getvalue(), media_type="image/jpeg", headers=headers)

    def _error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return self._render("error.html", error.status_code, cause=error.detail)
        return self._render("error.html", 500, cause=f"{error} Your earlier answers are safe.")

    def _render(self, template: str, status: int = 200, **context: Any) -> Response:
        return HTMLResponse(self._templates.get_template(template).render(context), status)
