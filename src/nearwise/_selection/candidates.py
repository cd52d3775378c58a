"""The metrics that AutoMetric chooses among. It gains a method when a record is added here."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from nearwise._core.blocks import map_blocks
from nearwise._selection.fitter import CandidateFit, Fitter
from nearwise._selection.tasks import Task

R = TypeVar("R")


@dataclass(frozen=True)
class Candidate:
    """One way to fit a metric: ``method(fitter, family, *settings)``."""

    name: str  # Shown to the user, and read by no code.
    method: Callable[..., CandidateFit]
    family: str  # The scaling of the columns that it starts from. A family shares its work.
    settings: tuple[float, ...] = ()
    baseline: bool = False  # It makes no use of the supervision.
    sparse: bool = False  # Its matrix is diagonal or sparse.
    needs_outputs: bool = False  # It needs labels or targets, and cannot learn from tuples.

    def fit(self, fitter: Fitter) -> tuple[CandidateFit, Any]:
        """The metric of the fitter's rows, and those rows in its space."""
        return fitter.finish(self.method(fitter, self.family, *self.settings))


def _local(family: str, shrinkage: float) -> Candidate:
    name = f"local discriminant ({family}, {shrinkage})"
    return Candidate(name, Fitter.local, family, (shrinkage,))


def _overall(family: str, shrinkage: float) -> Candidate:
    return Candidate(f"discriminant ({family}, {shrinkage})", Fitter.overall, family, (shrinkage,))


def _gradients(family: str, shrinkage: float) -> Candidate:
    name = f"kernel gradients ({family}, {shrinkage})"
    return Candidate(name, Fitter.gradients, family, (shrinkage,), needs_outputs=True)


def _sdml(alpha: float) -> Candidate:
    return Candidate(f"SDML (alpha {alpha})", Fitter.sdml, "standardised", (alpha,), sparse=True)


STANDARDISED = Candidate("standardised", Fitter.columns, "standardised", baseline=True, sparse=True)
RAW = Candidate("raw", Fitter.columns, "raw", baseline=True, sparse=True)

# In the order tried, so that a short time budget is spent on those most often good.
CANDIDATES = (
    STANDARDISED,
    RAW,
    _local("weighted", 0.2),
    _local("weighted", 0.02),
    _local("weighted", 2),
    _overall("weighted", 0.03),
    _overall("weighted", 0.5),
    _gradients("weighted", 0.2),
    _gradients("weighted", 0.02),
    Candidate("selected", Fitter.columns, "selected", sparse=True),
    _overall("selected", 0.5),
    _gradients("selected", 2),
    Candidate("LDM", Fitter.ldm, "selected"),
    _sdml(0.2),
    _sdml(0.03),
    Candidate("whitened", Fitter.whitened, "standardised", baseline=True),
    _local("standardised", 0.2),
    Candidate("local whitening (standardised, 0.2)", Fitter.local, "standardised", (0.2, 0.5)),
    _overall("standardised", 0.03),
)


def candidates_for(task: Task) -> list[Candidate]:
    """The candidates that this supervision allows."""
    has_outputs = task.outputs() is not None
    return [candidate for candidate in CANDIDATES if has_outputs or not candidate.needs_outputs]


def map_candidates(
    function: Callable[[Candidate], R], candidates: Iterable[Candidate]
) -> dict[Candidate, R]:
    """`function` of each candidate, on threads.

    Those that differ only in their settings run in turn, since one may start from the last.
    """
    candidates = list(candidates)
    groups: dict[Any, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault((candidate.family, candidate.method), []).append(candidate)

    def run(group: list[Candidate]) -> dict[Candidate, R]:
        return {candidate: function(candidate) for candidate in group}

    results = ChainMap(*map_blocks(run, groups.values(), None))
    return {candidate: results[candidate] for candidate in candidates}
