"""Pairs, triplets and quadruplets of row indices, which slice like an array of the rows."""

from typing import Any, ClassVar, Self

import numpy as np

from nearwise._core.checks import check_number


class Tuples:
    """Weighted tuples of row indices. They have ``shape == (n_samples,)`` and renumber when
    sliced, so scikit-learn's splitters keep just the tuples whose rows are all in a fold.
    """

    _width: ClassVar[int]
    _indices: np.ndarray
    _weights: np.ndarray
    _n_samples: int

    def __init__(self, indices: Any, *, n_samples: int, weights: Any = None) -> None:
        check_number("n_samples", n_samples, at_least=1, integer=True)
        name = type(self).__name__.lower()
        indices = _as_indices(indices, self._width, n_samples, name)
        self._set(indices, _as_weights(weights, len(indices), "weights"), n_samples)
        self._check()

    def _set(self, indices: np.ndarray, weights: np.ndarray, n_samples: int) -> None:
        indices.flags.writeable = weights.flags.writeable = False
        self._indices, self._weights, self._n_samples = indices, weights, int(n_samples)

    def _check(self) -> None:
        """Raise if the tuples contradict themselves."""

    @property
    def indices(self) -> np.ndarray:
        """One tuple a row."""
        return self._indices

    @property
    def weights(self) -> np.ndarray:
        """One weight a tuple; ones if none were given."""
        return self._weights

    @property
    def n_samples(self) -> int:
        """Rows of the X that the indices refer to."""
        return self._n_samples

    @property
    def shape(self) -> tuple[int]:
        """``(n_samples,)``, as for an array of labels."""
        return (self._n_samples,)

    @property
    def n_tuples(self) -> int:
        """The number of tuples. ``len()`` gives the number of rows."""
        return len(self._indices)

    def select(self, tuples: Any) -> Self:
        """Some of the tuples, by position or mask, over the same rows."""
        return self._derive(tuples, self._indices[tuples], self._n_samples)

    def _check_rows(self, n_rows: int) -> None:
        if n_rows != self._n_samples:
            raise ValueError(
                f"The tuples refer to {self._n_samples} rows, but X has {n_rows}. "
                "Slice both alike: X[rows] and tuples[rows]."
            )

    def _derive(self, kept: Any, indices: np.ndarray, n_samples: int) -> Self:
        other = object.__new__(type(self))
        other._set(indices.reshape(-1, self._width), self._weights[kept].ravel(), n_samples)
        return other

    def __len__(self) -> int:
        return self._n_samples

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, tuple) and rows[1:] == (...,):  # As scikit-learn indexes arrays.
            rows = rows[0]
        chosen = np.arange(self._n_samples)[rows]
        if chosen.ndim != 1:
            raise TypeError(
                f"{type(self).__name__} take a slice, a mask or an array of rows. For the tuples "
                "themselves, use .indices or .select()."
            )
        place = np.full(self._n_samples, -1)
        place[chosen[::-1]] = np.arange(len(chosen))[::-1]  # A repeated row keeps its first place.
        renumbered = place[self._indices]
        kept = (renumbered >= 0).all(axis=1)
        return self._derive(kept, renumbered[kept], len(chosen))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(
            f"{type(self).__name__} are not labels, and this step needs labels. Pass them to a "
            "nearwise learner, or read .indices."
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_tuples} over {self._n_samples} rows)"


class Pairs(Tuples):
    """Pairs of rows marked alike or different.

    Parameters
    ----------
    similar, dissimilar : arrays of shape (n_pairs, 2)
        Row numbers, from 0. Order within a pair does not matter, and a repeat counts twice.
    n_samples : int
        ``len(X)``.
    similar_weights, dissimilar_weights : arrays of shape (n_pairs,), optional
        Non-negative importance of each pair.
    """

    _width = 2
    _alike: np.ndarray

    def __init__(
        self,
        similar: Any = (),
        dissimilar: Any = (),
        *,
        n_samples: int,
        similar_weights: Any = None,
        dissimilar_weights: Any = None,
    ) -> None:
        check_number("n_samples", n_samples, at_least=1, integer=True)
        alike = _as_indices(similar, 2, n_samples, "similar")
        different = _as_indices(dissimilar, 2, n_samples, "dissimilar")
        weights = [
            _as_weights(similar_weights, len(alike), "similar_weights"),
            _as_weights(dissimilar_weights, len(different), "dissimilar_weights"),
        ]
        self._set(np.concatenate([alike, different]), np.concatenate(weights), n_samples)
        self._alike = np.arange(self.n_tuples) < len(alike)
        self._check()

    @classmethod
    def from_labeled(cls, pairs: Any, labels: Any, *, n_samples: int, weights: Any = None) -> Self:
        """From one array of pairs, each labelled +1 or −1, 1 or 0, or True or False.

        Similar pairs come first in the result.
        """
        pairs = _as_indices(pairs, 2, n_samples, "pairs")
        alike = pair_labels(labels, len(pairs))
        weights = _as_weights(weights, len(pairs), "weights")
        return cls(
            pairs[alike],
            pairs[~alike],
            n_samples=n_samples,
            similar_weights=weights[alike],
            dissimilar_weights=weights[~alike],
        )

    @property
    def is_similar(self) -> np.ndarray:
        """For each row of `indices`, whether that pair is similar."""
        return self._alike.copy()

    @property
    def similar(self) -> np.ndarray:
        """The similar pairs."""
        return self._indices[self._alike]

    @property
    def dissimilar(self) -> np.ndarray:
        """The dissimilar pairs."""
        return self._indices[~self._alike]

    @property
    def similar_weights(self) -> np.ndarray:
        """The similar pairs' weights."""
        return self._weights[self._alike]

    @property
    def dissimilar_weights(self) -> np.ndarray:
        """The dissimilar pairs' weights."""
        return self._weights[~self._alike]

    def _derive(self, kept: Any, indices: np.ndarray, n_samples: int) -> Self:
        other = super()._derive(kept, indices, n_samples)
        other._alike = self._alike[kept].ravel()
        return other

    def _check(self) -> None:
        different, n = self.dissimilar, self._n_samples
        if (bad := different[:, 0] == different[:, 1]).any():
            raise ValueError(
                f"Contradictory pair: row {different[bad][0, 0]} is marked dissimilar to itself. "
                "Remove that pair."
            )
        if len(both := np.intersect1d(pair_keys(self.similar, n), pair_keys(different, n))):
            raise ValueError(
                f"Contradictory pairs: {divmod(int(both[0]), n)} is marked both similar and "
                f"dissimilar ({len(both)} in all). Keep one mark for each."
            )

    def __repr__(self) -> str:
        counts = f"{self._alike.sum()} similar, {(~self._alike).sum()} dissimilar"
        return f"Pairs({counts}, over {self._n_samples} rows)"


class Triplets(Tuples):
    """Rows ``(anchor, near, far)``: the anchor should be closer to `near` than to `far`.

    Parameters
    ----------
    indices : array of shape (n_triplets, 3)
        Row numbers, from 0.
    n_samples : int
        ``len(X)``.
    weights : array of shape (n_triplets,), optional
        Non-negative importance of each.
    """

    _width = 3

    def _check(self) -> None:
        _check_comparisons(self._indices[:, [0, 1, 0, 2]], self)


class Quadruplets(Tuples):
    """Rows ``(a, b, c, d)``: `a` and `b` should be closer together than `c` and `d`.

    The parameters are those of `Triplets`, with four columns.
    """

    _width = 4

    def _check(self) -> None:
        _check_comparisons(self._indices, self)


def pair_keys(pairs: np.ndarray, n_samples: int) -> np.ndarray:
    """One integer for each unordered pair."""
    return pairs.min(axis=1) * n_samples + pairs.max(axis=1)


def pair_labels(labels: Any, n_pairs: int) -> np.ndarray:
    """Whether each pair is similar, from any of the usual codings."""
    labels = np.asarray(labels)
    if labels.shape != (n_pairs,):
        raise ValueError(f"Give one label for each of {n_pairs} pairs; got shape {labels.shape}.")
    seen = set(labels.tolist())
    if not (seen <= {1, -1} or seen <= {1, 0}):
        raise ValueError(
            "Pair labels must be +1 and -1, 1 and 0, or True and False (similar and dissimilar); "
            f"got {sorted(seen, key=str)[:5]}."
        )
    return np.asarray(labels == 1, dtype=bool)


def _check_comparisons(quadruplets: np.ndarray, tuples: Tuples) -> None:
    # Opposite comparisons are allowed: people disagree, and the learners weigh them.
    near, far = (pair_keys(pair, tuples.n_samples) for pair in np.hsplit(quadruplets, 2))
    if (bad := (near == far) | (quadruplets[:, 2] == quadruplets[:, 3])).any():
        raise ValueError(
            f"Contradictory comparison: no metric can satisfy {tuples.indices[bad][0].tolist()}, "
            "whose far pair is its near pair or one row twice. Remove it."
        )


def _as_indices(given: Any, width: int, n_samples: int, name: str) -> np.ndarray:
    indices = np.asarray(() if given is None else given)
    if indices.size == 0:
        return np.empty((0, width), dtype=np.int64)
    if indices.ndim != 2 or indices.shape[1] != width:
        raise ValueError(f"{name} must be row numbers of shape (n, {width}); got {indices.shape}.")
    kind = indices.dtype.kind
    if kind not in "iuf" or (kind == "f" and (indices != np.floor(indices)).any()):
        raise ValueError(f"{name} must hold whole row numbers; got {indices.dtype} values.")
    if (outside := ((indices < 0) | (indices >= n_samples)).any(axis=1)).any():
        raise ValueError(
            f"{name}[{outside.argmax()}] = {indices[outside][0].tolist()} is out of range: with "
            f"n_samples={n_samples}, rows are numbered from 0 to {n_samples - 1}."
        )
    return indices.astype(np.int64)


def _as_weights(given: Any, count: int, name: str) -> np.ndarray:
    weights = np.ones(count) if given is None else np.array(given, dtype=np.float64)
    if weights.shape != (count,):
        raise ValueError(f"{name} must be {count} numbers, one a tuple; got {weights.shape}.")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(f"{name}[{bad.argmax()}] is {weights[bad][0]}: use finite weights ≥ 0.")
    return weights
