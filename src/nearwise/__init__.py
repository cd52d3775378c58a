"""Learn what "near" means from labels, or from pairs marked alike and different.

Names load on first use, so that the command starts quickly and a saved metric can be applied
without importing a learner.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nearwise._core.version import __version__ as __version__

if TYPE_CHECKING:
    from nearwise import constraints, evaluation, exceptions, export, io, plot, report  # noqa: F401
    from nearwise._core.notes import collected_notes
    from nearwise._dedupe.deduplicator import Deduplicator
    from nearwise._group.clustering import MetricClustering
    from nearwise._group.layout import map_coordinates
    from nearwise._group.odd import odd_rows
    from nearwise._index.index import NeighborIndex
    from nearwise._index.kernel import KernelKNNClassifier
    from nearwise._index.tuples import PairClassifier
    from nearwise._learners.adapter import EmbeddingAdapter
    from nearwise._learners.baseline import Baseline
    from nearwise._learners.covariance import Covariance
    from nearwise._learners.dmlmj import DMLMJ
    from nearwise._learners.itml import ITML
    from nearwise._learners.ldm import LDM
    from nearwise._learners.lfda import LFDA
    from nearwise._learners.lmnn import LMNN
    from nearwise._learners.lsml import LSML
    from nearwise._learners.mlkr import MLKR
    from nearwise._learners.mmc import MMC
    from nearwise._learners.nca import NCA
    from nearwise._learners.pgdm import PGDM
    from nearwise._learners.rca import RCA
    from nearwise._learners.scml import SCML
    from nearwise._learners.sdml import SDML
    from nearwise._learners.sdml_cv import SDMLCV
    from nearwise._link.linker import Linker
    from nearwise._metric.value import Metric, load
    from nearwise._predict.estimators import NeighborClassifier, NeighborRegressor
    from nearwise._predict.predictor import Predictor
    from nearwise._reproduce import reproduce
    from nearwise._selection.auto import AutoMetric
    from nearwise._solvers.glasso import (
        GraphicalLassoResult,
        graphical_lasso,
        graphical_lasso_from_data,
        graphical_lasso_path,
    )
    from nearwise._teach.teacher import Teacher
    from nearwise.constraints import Pairs, Quadruplets, Triplets
    from nearwise.exceptions import UnboundedProblemError
    from nearwise.tables._encoder import TableEncoder

_HOMES = {
    "AutoMetric": "_selection.auto",
    "Baseline": "_learners.baseline",
    "Covariance": "_learners.covariance",
    "Deduplicator": "_dedupe.deduplicator",
    "DMLMJ": "_learners.dmlmj",
    "EmbeddingAdapter": "_learners.adapter",
    "GraphicalLassoResult": "_solvers.glasso",
    "ITML": "_learners.itml",
    "KernelKNNClassifier": "_index.kernel",
    "LDM": "_learners.ldm",
    "LFDA": "_learners.lfda",
    "LMNN": "_learners.lmnn",
    "LSML": "_learners.lsml",
    "Linker": "_link.linker",
    "MLKR": "_learners.mlkr",
    "MMC": "_learners.mmc",
    "Metric": "_metric.value",
    "MetricClustering": "_group.clustering",
    "NCA": "_learners.nca",
    "NeighborClassifier": "_predict.estimators",
    "NeighborIndex": "_index.index",
    "NeighborRegressor": "_predict.estimators",
    "PGDM": "_learners.pgdm",
    "PairClassifier": "_index.tuples",
    "Pairs": "constraints",
    "Predictor": "_predict.predictor",
    "Quadruplets": "constraints",
    "RCA": "_learners.rca",
    "SCML": "_learners.scml",
    "SDML": "_learners.sdml",
    "SDMLCV": "_learners.sdml_cv",
    "TableEncoder": "tables._encoder",
    "Teacher": "_teach.teacher",
    "Triplets": "constraints",
    "UnboundedProblemError": "exceptions",
    "collected_notes": "_core.notes",
    "graphical_lasso": "_solvers.glasso",
    "graphical_lasso_from_data": "_solvers.glasso",
    "graphical_lasso_path": "_solvers.glasso",
    "load": "_metric.value",
    "map_coordinates": "_group.layout",
    "odd_rows": "_group.odd",
    "reproduce": "_reproduce",
}
_SUBPACKAGES = ("constraints", "evaluation", "exceptions", "export", "io", "plot", "report")

__all__ = [
    "DMLMJ",
    "ITML",
    "LDM",
    "LFDA",
    "LMNN",
    "LSML",
    "MLKR",
    "MMC",
    "NCA",
    "PGDM",
    "RCA",
    "SCML",
    "SDML",
    "SDMLCV",
    "AutoMetric",
    "Baseline",
    "Covariance",
    "Deduplicator",
    "EmbeddingAdapter",
    "GraphicalLassoResult",
    "KernelKNNClassifier",
    "Linker",
    "Metric",
    "MetricClustering",
    "NeighborClassifier",
    "NeighborIndex",
    "NeighborRegressor",
    "PairClassifier",
    "Pairs",
    "Predictor",
    "Quadruplets",
    "TableEncoder",
    "Teacher",
    "Triplets",
    "UnboundedProblemError",
    "collected_notes",
    "graphical_lasso",
    "graphical_lasso_from_data",
    "graphical_lasso_path",
    "load",
    "map_coordinates",
    "odd_rows",
    "reproduce",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES, "__version__"])
