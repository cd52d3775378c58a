"""`Metric`: what every learner produces."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from nearwise._core import sparse as sp
from nearwise._core.archive import Contents, Format, Place
from nearwise._core.blocks import map_rows
from nearwise._core.checks import Features, as_matrix, check_number
from nearwise._core.linalg import dense, fix_signs, principal_axes, psd_factor
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.notes import tell
from nearwise._metric.distances import (
    Form,
    all_squared,
    at_centre,
    coordinates,
    on_sphere,
    squared_lengths,
)
from nearwise._metric.forms import Factor, SparseMatrix, check_symmetric
from nearwise._metric.provenance import Provenance
from nearwise._metric.state import State
from nearwise._metric.why import (
    Explanation,
    explain_by_column,
    feature_spans,
    shares_of,
    squared_alone,
)
from nearwise.tables._rows import Matrix, Partitions, RowsLike, as_rows, in_memory, row_or_rows
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table

_FILE = Format("metric", 3, "`nearwise fit` or Metric.save")


class Metric:
    """An immutable distance ``d(x, z)² = (x − z)ᵀ M (x − z)``, with ``M = LᵀL``.

    Get one from a learner's ``metric_``, from `load`, or from a matrix of your own. A metric that
    was learned from a table carries its `encoder`, and takes rows as they are. One that is not
    `linear` adds non-linear features before it applies ``L``.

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
        return self._state.feature_map is None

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
    def schema(self) -> Schema | None:
        """Each column's kind, spelling and role, if it was learned from a table."""
        return None if self._state.encoding is None else self._state.encoding.schema

    @property
    def provenance(self) -> Provenance:
        """How it was learned: the ``learner``, its ``parameters``, ``n_samples`` and so on."""
        return self._state.provenance

    @property
    def info(self) -> dict[str, Any]:
        """The `provenance` as a new dict of JSON values, to print or to store."""
        return self.provenance.to_info()

    def learned_rows(self, X: RowsLike) -> np.ndarray | None:
        """For each row, whether the metric learned from it, or from one with equal cells.

        Rows are recognised by hashes. Of many thousands of training rows, only a sample is. The
        result is None if the metric has no hashes, or if `X` holds features in place of cells.
        """
        known = self.provenance.hashes
        hashes = None if known is None else self._state.space.hashes(in_memory(X))
        return None if known is None or hashes is None else np.isin(hashes.view(np.int64), known)

    def learned_from(self, X: RowsLike) -> bool:
        """Whether it learned from any of these rows, so that a score on them would be too good.

        Where `learned_rows` cannot tell, as many rows as it learned from are taken to be those.
        """
        rows = in_memory(X)
        learned = self.learned_rows(rows)
        return len(rows) == self.provenance.n_samples if learned is None else bool(learned.any())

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

    def encode(self, X: RowsLike) -> Features:
        """Rows as the features that ``L`` takes, in the order of `feature_names`.

        A table's columns are matched by name. A matrix must hold features already, or the columns
        of the numeric table that the metric was learned from.
        """
        return self._features(X)

    def transform(self, X: RowsLike) -> Any:
        """The rows in float64 coordinates, where Euclidean distance is the learned distance.

        Under a linear metric they are ``(X − center) Lᵀ``. A Dask array gives a lazy Dask array.
        Sparse `X` gives a sparse result under a wide sparse metric that has no centre.
        """
        features = self._features(rows := as_rows(X))
        if isinstance(rows, Partitions):
            return map_rows(
                partial(coordinates, self._state), features, n_columns=self.n_components
            )
        return coordinates(self._state, features)

    def pairwise(
        self, X: RowsLike, Y: RowsLike | None = None, *, squared: bool = False
    ) -> np.ndarray:
        """The distance from each row of `X` to each row of `Y`, which defaults to `X`."""
        A = self._features(X)
        A, B = self._placed(A, A if Y is None else self._features(Y, "Y"))
        remedy = "Pass fewer rows at a time, or search with NeighborIndex."
        ensure_fits(8 * A.shape[0] * B.shape[0], "The distance matrix", remedy)
        distances = all_squared(form := self._state.form, A, B)
        if self.cosine:
            distances[at_centre(form, A)[:, None] != at_centre(form, B)] = 2
        return distances if squared else np.sqrt(distances, out=distances)

    def paired(self, X: RowsLike, Y: RowsLike, *, squared: bool = False) -> np.ndarray:
        """The distance from each row of `X` to the same row of `Y`."""
        distances = self._squared(self._features(X), self._features(Y, "Y"))
        return distances if squared else np.sqrt(distances)

    def explain(self, X: RowsLike, Y: RowsLike, *, squared: bool = False) -> np.ndarray:
        """Each feature's share of ``paired(X, Y)``. A row's shares sum to its distance.

        With ``δ = x − y``, feature i's share of the squared distance is ``δᵢ (Mδ)ᵢ``: its own
        term and half of each interaction, so it can be negative. Two 1-D rows give a 1-D result.
        A non-linear metric shares the distance out as `why` does, which is the one to use for
        explaining a distance to a person.
        """
        (first, x_is_flat), (second, y_is_flat) = row_or_rows(X), row_or_rows(Y, "Y")
        A, B = self._features(first), self._features(second, "Y")
        squares = self._squared(A, B)[:, None]
        if self.linear:
            delta = dense(self._differences(A, B))
            shares = delta * self._state.form.times(delta)
        else:
            alone = squared_alone(self._state, A, B, feature_spans(self.n_features))
            shares = shares_of(alone, squares[:, 0]) * squares
        if not squared:
            shares = shares / np.sqrt(np.where(squares > 0, squares, 1))
        return shares[0] if x_is_flat and y_is_flat else shares

    def why(self, X: RowsLike, Y: RowsLike) -> Explanation:
        """Which columns put each row of `X` at its distance from the same row of `Y`.

        Either may be a single row, which is then compared with all of the other's.
        """
        rows = [in_memory(row_or_rows(X)[0]), in_memory(row_or_rows(Y, "Y")[0], "Y")]
        features = [self._features(rows[0]), self._features(rows[1], "Y")]
        return self._why(rows, features)

    def _why(self, rows: list[Table | Matrix], features: list[Features]) -> Explanation:
        for side in (0, 1):
            if len(rows[side]) == 1:
                copies = np.zeros(len(rows[1 - side]), np.intp)
                rows[side], features[side] = rows[side][copies], features[side][copies]
        return explain_by_column(self._state, rows, features, np.sqrt(self._squared(*features)))

    def truncate(self, n_components: int, X: RowsLike | None = None) -> "Metric":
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

    def _features(self, X: RowsLike, name: str = "X") -> Features:
        features, notes = self._state.space.read(as_rows(X, name), name)
        tell(notes)
        return features

    def _squared(self, A: Features, B: Features) -> np.ndarray:
        return squared_lengths(self._state.form, self._differences(A, B))

    def _placed(self, *features: Features) -> tuple[Features, Features]:
        """Both in float64 and of one kind, placed so that distance is a quadratic form."""
        both = list(features)
        if (feature_map := self._state.feature_map) is not None:
            size = 8 * feature_map.n_outputs * sum(A.shape[0] for A in both)
            ensure_fits(2 * size, "The non-linear features", "Pass fewer rows at a time.")
            both = [feature_map.apply(dense(A)) for A in both]
        # A centre cancels in a difference, so it matters only when rows are scaled afterwards.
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

    def _differences(self, A: Features, B: Features) -> Features:
        A, B = self._placed(A, B)
        if A.shape != B.shape:
            raise ValueError(
                f"X has {A.shape[0]} rows and Y has {B.shape[0]}, but they are compared row by "
                "row. For all against all, use pairwise()."
            )
        if not self.cosine:
            return A - B
        # A row without a direction counts as orthogonal to every other, at the distance √2.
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


def with_provenance(metric: Metric, **changes: Any) -> Metric:
    """A copy with other values for fields of its `Provenance`."""
    return revised(metric, provenance=dataclasses.replace(metric.provenance, **changes))


def require_linear(metric: Metric, what: str) -> None:
    """Refuse to give `what` of a non-linear metric."""
    if not metric.linear:
        text = (
            "{what} exists only for a linear metric, and this one is non-linear. Use its "
            "transform() to get coordinates, or learn the metric with {linear=True}."
        )
        raise ValueError(Message(text, what=what))


def as_metric(source: Any) -> Metric:
    """A metric, or that of a fitted learner."""
    metric = getattr(source, "metric_", source)
    if not isinstance(metric, Metric):
        raise TypeError(
            f"Expected a Metric or a fitted learner; got {type(source).__name__}. Call fit first, "
            "or read a saved metric with nearwise.load."
        )
    return metric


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
