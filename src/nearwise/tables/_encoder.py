"""`TableEncoder`: a scikit-learn transformer around an `Encoding`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import column_moments
from nearwise._core.notes import collected, merged, note
from nearwise.tables._encoding import Encoding
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._idle import silence_idle
from nearwise.tables._names import require_column
from nearwise.tables._survey import Survey, survey
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.number import Number


class Encoded(NamedTuple):
    """A table as a learner gets it: its fitted encoding, and the features to learn from."""

    table: Table
    context: Context
    encoding: Encoding
    features: np.ndarray


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table's columns into features, each column according to its kind.

    Every learner does this by itself when it is given a table. Pass one of these as its
    ``encoder`` to overrule a kind, to ignore a column, or to make one count for more or less.

    Parameters
    ----------
    kinds : mapping of column to str, optional
        "number", "category", "boolean", "date" (or "dmy" or "mdy", for the order of 01/02/2024),
        "time", "duration", "vector", "text", "picture" for paths of pictures, or "place" for a
        latitude and then its longitude. The kinds of other columns are found from their cells.
    ignore : sequence of columns
        Columns to leave out.
    weights : mapping of column to float, optional
        A difference in such a column counts this many times as much as it otherwise would.
    scale : bool, default=True
        Centre the features, and give each column a variance of one before its weight. Otherwise
        numbers keep their units, as a metric's own encoder leaves them.
    text_model, image_model : str or path, optional
        A pretrained model for the columns of text, or of pictures: a folder, or a name on the
        Hugging Face hub such as "Xenova/all-MiniLM-L6-v2" or "facebook/dinov2-small". By default
        nothing is downloaded.

    Attributes
    ----------
    kinds_ : dict of str to str
        The kind of each column that is used.

    Examples
    --------
    >>> table = {"size": [1.0, 3.0, 2.0, 2.0], "soil": ["clay", "sand", "clay", "sand"]}
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['size', 'soil=sand']
    """

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        *,
        ignore: Collection[Any] = (),
        weights: Mapping[Any, float] | None = None,
        scale: bool = True,
        text_model: str | os.PathLike[str] | None = None,
        image_model: str | os.PathLike[str] | None = None,
    ) -> None:
        self.kinds = kinds
        self.ignore = ignore
        self.weights = weights
        self.scale = scale
        self.text_model = text_model
        self.image_model = image_model

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, typical value and categories. `y` is not used."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit`, and the features of the same rows."""
        return self._scaled(self._fit(X))

    def transform(self, X: Any) -> np.ndarray:
        """The features of a table, whose columns are matched by name."""
        check_is_fitted(self, "kinds_")
        table = _table_of(X)
        if not is_table(X):
            if table.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {table.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table = as_table(dict(zip(self._columns, table.frame, strict=True)))
        return self._scaled(self._encoding.transform(table))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The features' names, such as ``height`` and ``colour=red``."""
        check_is_fitted(self, "kinds_")
        return np.array(self._encoding.feature_names, dtype=object)

    def describe(self) -> dict[str, str]:
        """How each column is read, in a few words."""
        check_is_fitted(self, "kinds_")
        return {", ".join(step.sources): step.describe() for step in self._encoding.steps}

    def _fit(self, X: Any) -> np.ndarray:
        check_choice("scale", self.scale, (True, False))
        table = _table_of(X)
        if 0 in table.shape:
            raise ValueError(
                f"X has {len(table)} sample(s) and {table.shape[1]} feature(s) "
                f"(shape={table.shape}) while a minimum of 1 is required."
            )
        _, _, encoding, features = self._encode(table, self._survey(table), None)
        gains = self._feature_weights(encoding)
        center = np.zeros(len(gains))
        if self.scale:
            moments = column_moments(features)
            center, gains = moments.mean, gains * encoding.gains(moments.spread)
        self._keep(encoding, table.columns, center, gains)
        if not is_table(X):
            del self.feature_names_in_
        return features

    def _keep(self, encoding: Encoding, columns: Any, center: Any, gains: Any) -> Self:
        self._encoding, self._columns = encoding, list(columns)
        self._center, self._gains = center, gains
        self.kinds_ = {name: step.kind for step in encoding.steps for name in step.sources}
        self.n_features_in_ = len(columns)
        self.feature_names_in_ = np.array(columns, dtype=object)
        return self

    def _scaled(self, features: np.ndarray) -> np.ndarray:
        return (features - self._center) * self._gains

    def _survey(self, table: Table, *, prefer_numbers: bool = False) -> Survey:
        for name in ("kinds", "weights"):
            if not isinstance(getattr(self, name), Mapping | None):
                raise ValueError(f"{name} must be a dict, with columns as its keys.")
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        found = survey(table, self.kinds, ignore, prefer_numbers=prefer_numbers)
        found.report()
        return found

    def _encode(self, table: Table, found: Survey, target: Target | None) -> Encoded:
        context = Context(
            found.kinds,
            text_model=self._model("text_model", "text", found),
            image_model=self._model("image_model", "picture", found),
        )
        if target is not None:
            labelled = np.flatnonzero(target.known)
            context = replace(context, labelled=labelled, outputs=target._outputs())
        with collected() as notes:
            encoding = Encoding.fit(table, context)
        # A column may read its cells more than once, and should say each thing once.
        for told in merged(dict.fromkeys(notes)):
            note(told)
        self._feature_weights(encoding)  # A wrong weight should not wait for the end of a fit.
        return Encoded(table, context, encoding, encoding.for_learning(table, context))

    def _model(self, argument: str, kind: str, found: Survey) -> str | None:
        if (model := getattr(self, argument)) is None:
            return None
        if not isinstance(model, str | os.PathLike):
            raise ValueError(f"{argument}= takes a model's name or its folder; got {model!r}.")
        if kind not in found.kinds.values():
            raise ValueError(
                f"{argument}= names a model, but no column is read as {kind}. Give a column that "
                "kind with kinds=."
            )
        return os.fspath(model)

    def _feature_weights(self, encoding: Encoding) -> np.ndarray:
        weights = np.ones(len(encoding.feature_names))
        spans = zip(encoding.steps, encoding.spans, strict=True)
        span_of = {name: span for step, span in spans for name in step.sources}
        for wanted, weight in (self.weights or {}).items():
            check_number(f"The weight of {shown(wanted)}", weight, at_least=0)
            weights[span_of[require_column("weights", wanted, encoding.columns)]] = weight
        if not weights.any():
            raise ValueError("weights= gives every column the weight 0. Let one count.")
        return weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _table_of(X: Any) -> Table:
    if sparse.issparse(X):
        raise TypeError("TableEncoder does not take sparse input, which is features already.")
    return as_table(X)


def encoder_of(encoding: Encoding) -> TableEncoder:
    """A fitted encoder that gives just the features of `encoding`."""
    return TableEncoder(scale=False)._keep(encoding, encoding.columns, 0.0, 1.0)


def encode_for_learning(
    encoder: Any, table: Table, target: Target | None, *, by_label: bool = True
) -> Encoded:
    """Fit `encoder`, or the default one for None, on a learner's table. It is left unchanged.

    Without `by_label`, no feature is made from the labels. They still say which columns are idle.
    """
    encoder = TableEncoder() if encoder is None else encoder
    found = encoder._survey(table, prefer_numbers=True)
    numeric = all(dtype.is_numeric() for dtype in table.frame.dtypes)
    if not (numeric and set(found.kinds.values()) == {"number"}):
        encoded = encoder._encode(table, found, target if by_label else None)
        if target is None:
            return encoded
        columns = encoded.encoding.columns
        spared = [require_column("weights", name, columns) for name in encoder.weights or ()]
        encoding, features = silence_idle(encoded.encoding, encoded.features, target, spared)
        return encoded._replace(encoding=encoding, features=features)
    # Programs apply the matrix of a numeric frame to all its columns. So an id keeps its place
    # among the features, and is held at zero.
    ids = [name for name, reason in found.left_out.items() if reason == "id"]
    found = replace(found, kinds=found.kinds | dict.fromkeys(ids, "number"))
    encoded = encoder._encode(table, found, target if by_label else None)
    steps = list(encoded.encoding.steps)
    for place, (step, span) in enumerate(zip(steps, encoded.encoding.spans, strict=True)):
        if isinstance(step, Number) and step.name in ids:
            steps[place] = replace(step, low=0.0, high=0.0)
            encoded.features[:, span.start] = 0
    return encoded._replace(encoding=Encoding(tuple(steps)))
