"""What GET /metrics reports. No label ever holds a cell or an id."""

import threading
from collections import deque
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

import nearwise as nw
from nearwise._web.api.answers import count_rows, schema_of
from nearwise._web.api.bodies import Row, read_rows
from nearwise._web.api.saved import SavedModel

# Drift is judged on this many of the latest queries. More would show a smaller shift, but later.
_RECENT_ROWS = 500
# Cells are cut to this length, so that remembered queries take little memory.
_LONGEST_CELL = 200
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor:
    """Counts requests, and keeps the latest queries to compare with the saved rows."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._registry = saved, CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "nearwise", "registry": self._registry}
        self._requests = Counter("requests", "Answered requests.", ["route", "status"], **ours)
        self._seconds = Histogram(
            "request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, **ours
        )
        self._rows = Gauge("rows", "Rows in the saved file.", **ours)
        self._unreadable = Gauge(
            "file_unreadable", "1 while the saved file cannot be read.", **ours
        )
        self._drifted = Gauge(
            "column_drifted", "1 if recent queries differ from the saved rows.", ["column"], **ours
        )
        ProcessCollector(registry=self._registry)
        self._recent: deque[dict[str, Any]] = deque(maxlen=_RECENT_ROWS)
        self._reporting = threading.Lock()

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def saw(self, rows: list[Row], schema: Any) -> None:
        """Remember the cells that the model read in queries that it answered."""
        names = list(schema.kinds if schema else ())
        for row in rows[-_RECENT_ROWS:]:
            if isinstance(row, dict) and all(name in row for name in names):
                self._recent.append({name: _kept(row[name], schema[name].kind) for name in names})

    def report(self) -> bytes:
        """The figures, in Prometheus's text format."""
        with self._reporting:
            model = self._saved.latest()
            self._rows.set(count_rows(model))
            self._unreadable.set(self._saved.is_unreadable)
            self._drifted.clear()
            for column, is_shifted in self._drift(model):
                self._drifted.labels(column).set(is_shifted)
            return generate_latest(self._registry)

    def _drift(self, model: Any) -> list[tuple[str, bool]]:
        """Nothing is known without queries, or where the model keeps no columns to compare."""
        recent: list[Row] = list(self._recent)
        if not recent or not hasattr(model, "drift"):
            return []
        try:
            with nw.collected_notes():  # Each client has had the notes on its own rows.
                found = model.drift(read_rows(recent, schema_of(model)))
        except ValueError:
            return []
        return list(zip(found["column"], found["shifted"], strict=True))


def _kept(cell: Any, kind: str) -> Any:
    if kind in ("picture", "vector"):
        return None
    return cell[:_LONGEST_CELL] if isinstance(cell, str) else cell
