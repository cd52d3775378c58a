"""`Metric`: what every learner produces."""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse as sp

from nearwise._core.archive import Contents, Format, Place
from nearwise._core.blocks import checked_rows, map_rows
from nearwise._core.checks import as_matrix, check_number, is_dask
from nearwise._core.linalg import dense, fix_signs, principal_axes, psd_factor
from nearwise._core.memory import ensure_fits
from nearwise._metric.alone import feature_spans, shares_of, squared_alone
from nearwise._metric.distances import (
    Form,
    all_squared,
    at_centre,
    coordinates,
    on_sphere,
    squared_lengths,
)
from nearwise._metric.forms import Factor, SparseMatrix, check_symmetric
from nearwise._metric.inputs import features_of
from nearwise._metric.state import State
from nearwise._metric.why import Explanation, explain_by_column
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._table import Table

_FILE = Format("metric", 2, "`nearwise fit` or Metric.save")


class Metric:
    """An immutable distance ``d(x, z)² = (x − z)ᵀ M (x − z)``, with ``M = LᵀL``.

    Get one from a learner's ``metric_``, from `load`, or from a matrix of your own. A metric that
    was learned from a table carries its `encoder`, and takes rows as they are. One that is not
    `linear` bends the features before it applies ``L``.

    Parameters
    ----------
    components : array of shape (n_components, n_features)
        The factor ``L``.
    center : array of shape (n_features,), optional
        Subtracted from rows before ``L`` is applied, so that large offsets cost no digits.
    cosine : bool
        Scale transformed rows to length one, so that they rank as by cosine similarity.
    feature_names : sequence of str, optional
        With names, a table's columns are matched by name, in any order.
    """

    __slots__ = ("_state",)
    _state: State

    def __init__(
        self,
        components: Any,
        *,
        center: Any = None,
        cosine: bool = False,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        state = State(Factor(components), center, cosine, feature_names)
        object.__setattr__(self, "_state", state)

    @classmethod
    def from_matrix(
        cls,
        M: Any,
        *,
        center: Any = None,
        cosine: bool = False,
        feature_names: Sequence[str] | None = None,
    ) -> Self:
        """The metric of a positive semi-definite `M`. A SciPy sparse `M` stays sparse."""
        form: Form
        if sp.issparse(M):
            form = SparseMatrix(M)
        else:
            form = Factor(psd_factor(check_symmetric(dense(as_matrix(M, "M"))), "M"))
        return cls._of(State(form, center, cosine, feature_names))

    @classmethod
    def from_diagonal(
        cls,
        diagonal: Any,
        *,
        center: Any = None,
        cosine: bool = False,
        feature_names: Sequence[str] | None = None,
    ) -> Self:
        """The metric that weights each feature's squared difference by `diagonal`."""
        if np.ndim(diagonal) != 1:
            raise ValueError("diagonal must be 1-D. For a full matrix, use Metric.from_matrix.")
        M = sp.diags_array(np.asarray(diagonal, dtype=np.float64))
        return cls.from_matrix(M, center=center, cosine=cosine, feature_names=feature_names)

    @classmethod
    def _of(cls, state: State) -> Self:
        metric = object.__new__(cls)
        object.__setattr__(metric, "_state", state)
        return metric

    @property
    def n_features(self) -> int:
        """Columns that `encode` gives."""
        return self._state.n_features

    @property
    def linear(self) -> bool:
        """Whether the distance is one matrix ``M`` applied to the features."""
        return self._state.bend is None

    @property
    def n_components(self) -> int:
        """Columns that `transform` gives."""
        return int(self._state.form.shape[0])

    @property
    def components(self) -> np.ndarray:
        """``L`` as a dense array. A sparse metric computes it on request."""
        require_linear(self, "The matrix L")
        if sp.issparse(factor := self._state.form.factor):
            ensure_fits(8 * self.n_features**2, "A dense L", "Use matrix(sparse=True).")
        return dense(factor)

    @property
    def center(self) -> np.ndarray | None:
        """What `transform` subtracts from the features first, if anything."""
        return self._state.center if self.linear else None

    @property
    def cosine(self) -> bool:
        """Whether transformed rows are scaled to length one."""
        return self._state.cosine

    @property
    def is_sparse(self) -> bool:
        """Whether the metric is held as a sparse or diagonal ``M``."""
        return self.linear and isinstance(self._state.form, SparseMatrix)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The features' names, if it was learned from a table."""
        return self._state.feature_names

    @property
    def encoder(self) -> Any:
        """The fitted `TableEncoder` that gives the features, if it was learned from a table."""
        if self._state.encoding is None:
            return None
        from nearwise.tables._encoder import encoder_of

        return encoder_of(self._state.encoding)

    @property
    def info(self) -> dict[str, Any]:
        """How it was learned: the learner, its settings and the number of rows."""
        return dict(json.loads(self._state.info))

    def matrix(self, *, sparse: bool = False) -> Any:
        """``M``, as an ndarray or, with ``sparse=True``, a SciPy CSR array."""
        require_linear(self, "The matrix M")
        M = self._state.form.matrix()
        if sparse:
            return sp.csr_array(M)
        ensure_fits(8 * self.n_features**2, "The full matrix", "Use matrix(sparse=True).")
        return dense(M)

    def feature_weights(self) -> np.ndarray:
        """The distance moved by one training standard deviation (or one unit) of each feature."""
        if not self.linear:
            return np.array(self._state.reach)
        spread = self._state.spread
        return np.sqrt(self._state.form.diagonal()) * (1.0 if spread is None else spread)

    def encode(self, X: Any) -> Any:
        """Rows as the features that ``L`` takes, in the order of `feature_names`.

        A table's columns are matched by name. A matrix must hold features already, or the columns
        of the numeric table that the metric was learned from.
        """
        return features_of(self._state, X)

    def transform(self, X: Any) -> Any:
        """The rows in float64 coordinates, where Euclidean distance is the learned distance.

        Under a linear metric they are ``(X − center) Lᵀ``. A Dask array gives a lazy Dask array.
        Sparse `X` gives a sparse result under a wide sparse metric that has no centre.
        """
        X = self.encode(X)
        if is_dask(X):
            return map_rows(self.transform, checked_rows(X), n_columns=self.n_components)
        return coordinates(self._state, X)

    def pairwise(self, X: Any, Y: Any = None, *, squared: bool = False) -> np.ndarray:
        """The distance from each row of `X` to each row of `Y`, which defaults to `X`."""
        A, B = self._two(X, X if Y is None else Y)
        remedy = "Pass fewer rows at a time, or search with NeighborIndex."
        ensure_fits(8 * A.shape[0] * B.shape[0], "The distance matrix", remedy)
        distances = all_squared(form := self._state.form, A, B)
        if self.cosine:
            distances[at_centre(form, A)[:, None] != at_centre(form, B)] = 2
        return distances if squared else np.sqrt(distances, out=distances)

    def paired(self, X: Any, Y: Any, *, squared: bool = False) -> np.ndarray:
        """The distance from each row of `X` to the same row of `Y`."""
        distances = squared_lengths(self._state.form, self._differences(X, Y))
        return distances if squared else np.sqrt(distances)

    def explain(self, X: Any, Y: Any, *, squared: bool = False) -> np.ndarray:
        """Each feature's share of ``paired(X, Y)``. A row's shares sum to its distance.

        With ``δ = x − y``, feature i's share of the squared distance is ``δᵢ (Mδ)ᵢ``: its own
        term and half of each interaction, so it can be negative. Two 1-D rows give a 1-D result.
        A non-linear metric shares the distance out as `why` does, which is the one to use for
        explaining a distance to a person.
        """
        if _is_one_row(X) and _is_one_row(Y):
            return self.explain(_as_rows(X), _as_rows(Y), squared=squared)[0]
        if not self.linear:
            A, B = self.encode(X), features_of(self._state, Y, "Y")
            distances = self.paired(A, B, squared=squared)
            alone = squared_alone(self._state, A, B, feature_spans(self.n_features))
            return shares_of(alone, distances) * distances[:, None]
        delta = dense(self._differences(X, Y))
        shares = delta * self._state.form.times(delta)
        if squared:
            return shares
        distances = np.sqrt(squared_lengths(self._state.form, delta))
        return shares / np.where(distances > 0, distances, 1)[:, None]

    def why(self, X: Any, Y: Any) -> Explanation:
        """Which columns put each row of `X` at its distance from the same row of `Y`.

        Either may be a single row, which is then compared with all of the other's.
        """
        X, Y = _as_rows(X), _as_rows(Y)
        A, B = self.encode(X), features_of(self._state, Y, "Y")
        if A.shape[0] == 1:
            X, A = _repeated(X, A, B.shape[0])
        elif B.shape[0] == 1:
            Y, B = _repeated(Y, B, A.shape[0])
        return explain_by_column(self._state, (X, Y), (A, B), self.paired(A, B))

    def truncate(self, n_components: int, X: Any = None) -> "Metric":
        """The metric's `n_components` strongest directions.

        With `X`, they are those that keep most of the distances between its rows. Without, a
        learner's ordered components give their first rows, and others ``M``'s top eigenvectors.
        """
        most = self.n_components
        check_number("n_components", n_components, at_least=1, at_most=most, integer=True)
        L, spread = self._state.form.factor, self._state.spread if self.linear else None
        if X is None and self._state.ordered:
            return revised(self, form=Factor(L[:n_components]))
        if X is None:
            Z = (L if spread is None else L * spread).T
        else:
            Z = self.transform(X)
            Z = Z if self.cosine or sp.issparse(Z) else Z - Z.mean(axis=0)
        axes = _leading_axes(Z, n_components)
        kept = np.zeros((n_components, L.shape[1]))
        kept[: axes.shape[1]] = axes.T @ L
        return revised(self, form=Factor(fix_signs(kept, spread)), ordered=True)

    def save(self, path: Place) -> None:
        """Write the metric for `load`, to a path or a binary stream.

        An existing file is replaced whole, or not at all.
        """
        _FILE.write(Contents(self._state.header(), self._state.arrays()), path)

    def _two(self, X: Any, Y: Any) -> tuple[Any, Any]:
        """Both in float64 and of one kind, placed so that distance is a quadratic form."""
        both = [self.encode(X), features_of(self._state, Y, "Y")]
        if (bend := self._state.bend) is not None:
            size = 8 * bend.n_outputs * sum(A.shape[0] for A in both)
            ensure_fits(2 * size, "Bending the rows", "Pass fewer rows at a time.")
            both = [bend.apply(dense(A)) for A in both]
        center = self._state.center if self.cosine else None
        if center is None and all(map(sp.issparse, both)):
            both = [A.astype(np.float64, copy=False) for A in both]
        else:
            size = 8 * self.n_features * sum(A.shape[0] for A in both)
            ensure_fits(size, "A dense copy of the rows", "Pass fewer rows at a time.")
            both = [dense(A) if center is None else dense(A) - center for A in both]
        if self.cosine:
            both = [on_sphere(self._state.form, A) for A in both]
        return both[0], both[1]

    def _differences(self, X: Any, Y: Any) -> Any:
        A, B = self._two(X, Y)
        if A.shape != B.shape:
            raise ValueError(
                f"X has {A.shape[0]} rows and Y has {B.shape[0]}, but they are compared row by "
                "row. For all against all, use pairwise()."
            )
        if not self.cosine:
            return A - B
        one_is_zero = at_centre(self._state.form, A) != at_centre(self._state.form, B)
        return sp.diags_array(np.where(one_is_zero, np.sqrt(2), 1)) @ (A - B)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Metric is immutable.")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._state,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self._state.digest == other._state.digest

    def __hash__(self) -> int:
        return hash(self._state.digest)

    def __repr__(self) -> str:
        kind = ("sparse, " if self.is_sparse else "") + ("cosine, " if self.cosine else "")
        kind += "" if self.linear else "non-linear, "
        return f"Metric({kind}{self.n_features} features, {self.n_components} components)"


def revised(metric: Metric, **changes: Any) -> Metric:
    """A copy with other values for fields of `State`. It is how learners finish a metric."""
    return metric._of(metric._state.replace(**changes))


def require_linear(metric: Metric, what: str) -> None:
    """Refuse to give `what` of a metric that bends its features."""
    if not metric.linear:
        raise ValueError(
            f"{what} exists only for a linear metric, and this one is non-linear. Use its "
            "transform() to get coordinates, or learn the metric with linear=True."
        )


def as_metric(source: Any) -> Metric:
    """A metric, or that of a fitted learner."""
    metric = getattr(source, "metric_", source)
    if not isinstance(metric, Metric):
        raise TypeError(
            f"Expected a Metric or a fitted learner; got {type(source).__name__}. Call fit first, "
            "or read a saved metric with nearwise.load."
        )
    return metric


def _is_one_row(X: Any) -> bool:
    return not is_table(X) and not isinstance(X, Table) and np.ndim(X) == 1


def _as_rows(X: Any) -> Any:
    if not _is_one_row(X):
        return X
    return X.to_frame().T if hasattr(X, "to_frame") else [dense(X)]


def _repeated(row: Any, features: Any, count: int) -> tuple[Any, Any]:
    """One row and its features, `count` times each."""
    copies = np.zeros(count, np.intp)
    return as_table(row)[copies] if is_table(row) else None, features[copies]


def _leading_axes(Z: Any, k: int) -> np.ndarray:
    """Up to `k` right singular vectors of `Z`, as columns."""
    if sp.issparse(Z) and 4 * k < min(Z.shape):
        from scipy.sparse.linalg import svds

        _, values, axes = svds(Z, k, v0=np.random.default_rng(0).normal(size=min(Z.shape)))
        return axes[np.argsort(-values)].T
    ensure_fits(24 * Z.shape[0] * Z.shape[1], "Truncating", "Ask for fewer components.")
    return principal_axes(dense(Z))[1][:, :k]


def load(path: Place) -> Metric:
    """Read a file or a stream that `Metric.save` wrote. Nothing in it is executed.

    Raises `nearwise.exceptions.MetricFileError` if it is damaged, foreign or too new.
    """
    return Metric._of(_FILE.read(path, lambda file: State.from_parts(file.header, file.arrays)))
