"""The graphical lasso: ``minimise tr(P M) − log det M + Σ_{i≠j} alpha_ij |M_ij|``."""

from nearwise._solvers.glasso.from_data import graphical_lasso_from_data
from nearwise._solvers.glasso.from_matrix import graphical_lasso, graphical_lasso_path
from nearwise._solvers.glasso.result import GraphicalLassoResult

__all__ = [
    "GraphicalLassoResult",
    "graphical_lasso",
    "graphical_lasso_from_data",
    "graphical_lasso_path",
]
