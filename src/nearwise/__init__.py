"""Learn what "near" means from labels, or from pairs marked alike and different.

Names load on first use, so that the command starts quickly and a saved metric can be applied
with NumPy and SciPy alone.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AutoMetric": "_selection.auto",
    "Covariance": "_learners.covariance",
    "DMLMJ": "_learners.dmlmj",
    "EmbeddingAdapter": "_learners.adapter",
    "GraphicalLassoResult": "_solvers.glasso",
    "ITML": "_learners.itml",
    "KernelKNNClassifier": "_neighbors.kernel",
    "LDM": "_learners.ldm",
    "LFDA": "_learners.lfda",
    "LMNN": "_learners.lmnn",
    "LSML": "_learners.lsml",
    "MLKR": "_learners.mlkr",
    "MMC": "_learners.mmc",
    "Metric": "_metric.value",
    "NCA": "_learners.nca",
    "NeighborIndex": "_neighbors.index",
    "PGDM": "_learners.pgdm",
    "PairClassifier": "_neighbors.tuples",
    "Pairs": "constraints",
    "Quadruplets": "constraints",
    "RCA": "_learners.rca",
    "SCML": "_learners.scml",
    "SDML": "_learners.sdml",
    "SDMLCV": "_learners.sdml_cv",
    "Triplets": "constraints",
    "UnboundedProblemError": "exceptions",
    "graphical_lasso": "_solvers.glasso",
    "graphical_lasso_from_data": "_solvers.glasso",
    "graphical_lasso_path": "_solvers.glasso",
    "load": "_metric.value",
}
_SUBPACKAGES = ("constraints", "evaluation", "exceptions", "export", "plot")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES, "__version__"])
