"""`SavedModel`: an index, predictor or set of entities, kept in step with its file."""

import copy
import logging
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import nearwise as nw
from nearwise.exceptions import StaleFileError

Result = TypeVar("Result")

_CLASSES = {"index": "NeighborIndex", "predictor": "Predictor", "entities": "Deduplicator"}
# A change is tried again if another process saves first. One that loses this often is refused.
_ATTEMPTS = 5
_log = logging.getLogger(__name__)


class SavedModel:
    """A model is never changed once readers have it, so they see all of a change or none."""

    def __init__(self, path: str) -> None:
        self.path, self.kind = path, nw.io.saved_kind(path) or ""
        if self.kind not in _CLASSES:
            raise ValueError(
                f"{path} is not a saved index, predictor or set of entities. Make one with "
                "`nearwise index`, `nearwise predict --save` or `nearwise dedupe --save`."
            )
        self._load = getattr(nw, _CLASSES[self.kind]).load
        self._model = self._load(path)
        self._lock = threading.Lock()
        self._failed_to_load = False

    @property
    def is_unreadable(self) -> bool:
        """Whether the file is gone or damaged. Saving would then undo what somebody else did."""
        return self._failed_to_load or nw.io.saved_kind(self.path) != self.kind

    def latest(self) -> Any:
        """What the file holds; or, while it cannot be read, what it last held."""
        if self._model.is_stale(self.path):
            with self._lock:
                self._catch_up()
        return self._model

    def change(self, edit: Callable[[Any], Result]) -> Result:
        """Apply `edit` to a copy of the latest model and save it, and only then let readers see it.

        If the edit or the disk fails, nothing has changed.
        """
        with self._lock:
            for _ in range(_ATTEMPTS):
                self._catch_up()
                if self.is_unreadable:
                    break
                result = edit(model := copy.copy(self._model))
                try:
                    model.save(self.path)
                except StaleFileError:
                    continue
                self._model = model
                return result
        raise StaleFileError(
            "Nothing was changed, because another process is rewriting the saved file, or has "
            "moved or damaged it. Try again once it is back in place."
        )

    def _catch_up(self) -> None:
        try:
            # The thread that held the lock before may have done this already.
            if self._model.is_stale(self.path):
                self._model = self._load(self.path)
                _log.info("Another process has changed %s. Serving what it now holds.", self.path)
            self._failed_to_load = False
        except (ValueError, OSError):
            if not self._failed_to_load:
                _log.warning("%s cannot be read. Serving what it last held.", self.path)
            self._failed_to_load = True
