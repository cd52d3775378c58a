"""`TableEncoder`: a scikit-learn transformer around an `Encoding`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_choice, check_number
from nearwise._core.linalg import column_moments
from nearwise._core.messages import Argument, Message
from nearwise._core.notes import tell
from nearwise.tables._encoding import Encoded, Encoding
from nearwise.tables._idle import silence_idle
from nearwise.tables._names import require_column
from nearwise.tables._rows import RowsLike, as_table
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context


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

    def fit(self, X: RowsLike, y: Any = None) -> Self:
        """Learn each column's kind, typical value and categories. `y` is not used."""
        self._fit(X)
        return self

    def fit_transform(self, X: RowsLike, y: Any = None) -> np.ndarray:
        """`fit`, and the features of the same rows."""
        return self._scaled(self._fit(X))

    def transform(self, X: RowsLike) -> np.ndarray:
        """The features of a table, whose columns are matched by name."""
        check_is_fitted(self, "kinds_")
        table = as_table(X)
        # As in scikit-learn, columns go by position unless both tables have names.
        if table.is_unnamed or not hasattr(self, "feature_names_in_"):
            if table.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {table.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table = as_table(dict(zip(self._columns, table.frame, strict=True)))
        features, notes = self._encoding.features(table)
        tell(notes)
        return self._scaled(features)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The features' names, such as ``height`` and ``colour=red``.

        The columns of an array are called x0, x1, ..., or else by `input_features`.
        """
        check_is_fitted(self, "kinds_")
        own = getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = [f"x{j}" for j in range(self.n_features_in_)] if own is None else own
        elif own is not None and list(own) != list(input_features):
            raise ValueError("input_features is not equal to feature_names_in_.")
        elif len(input_features) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(input_features)}."
            )
        given = dict(zip(self._columns, map(str, input_features), strict=True))
        names = []
        for step in self._encoding.steps:
            # Each feature's name starts with those of its columns.
            old, new = step.title, ", ".join(given[name] for name in step.sources)
            names += [name.replace(old, new, 1) for name in step.feature_names]
        return np.array(names, dtype=object)

    def describe(self) -> dict[str, str]:
        """How each column is read, in a few words."""
        check_is_fitted(self, "kinds_")
        return self._encoding.describe()

    def _fit(self, X: RowsLike) -> np.ndarray:
        check_choice("scale", self.scale, (True, False))
        table = as_table(X)
        if 0 in table.shape:
            raise ValueError(
                f"X has {len(table)} sample(s) and {table.shape[1]} feature(s) "
                f"(shape={table.shape}) while a minimum of 1 is required."
            )
        encoded = self._encode(table, None, prefer_numbers=False)
        tell(encoded.notes)
        encoding, features = encoded.encoding, encoded.features
        gains = self._feature_weights(encoding)
        center = np.zeros(len(gains))
        if self.scale:
            moments = column_moments(features)
            center, gains = moments.mean, gains * encoding.gains(moments.spread)
        self._keep(encoding, table.columns, center, gains)
        if table.is_unnamed:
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

    def _encode(self, table: Table, target: Target | None, *, prefer_numbers: bool) -> Encoded:
        for name in ("kinds", "weights"):
            if not isinstance(getattr(self, name), Mapping | None):
                raise ValueError(f"{name} must be a dict, with columns as its keys.")
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        schema, notes = Schema.infer(table, self.kinds, ignore, prefer_numbers=prefer_numbers)
        context = Context(
            schema.kinds,
            text_model=self._model("text_model", "text", schema),
            image_model=self._model("image_model", "picture", schema),
        )
        if target is not None:
            labelled = np.flatnonzero(target.known)
            context = replace(context, labelled=labelled, outputs=target._outputs())
        encoded = Encoding.fit(table, schema, context)
        self._feature_weights(encoded.encoding)  # A wrong weight should not wait for the fit's end.
        return encoded._replace(notes=notes + encoded.notes)

    def _model(self, argument: str, kind: str, schema: Schema) -> str | None:
        if (model := getattr(self, argument)) is None:
            return None
        if not isinstance(model, str | os.PathLike):
            raise ValueError(f"{argument} must be a model's name or its folder; got {model!r}.")
        if kind not in schema.kinds.values():
            text = (
                "{argument} names a model, but no column is read as {kind}. Give a column that "
                "kind with {kinds=}."
            )
            raise ValueError(Message(text, argument=Argument(argument), kind=kind))
        return os.fspath(model)

    def _feature_weights(self, encoding: Encoding) -> np.ndarray:
        weights = np.ones(len(encoding.feature_names))
        spans = zip(encoding.steps, encoding.spans, strict=True)
        span_of = {name: span for step, span in spans for name in step.sources}
        for wanted, weight in (self.weights or {}).items():
            check_number(f"The weight of {shown(wanted)}", weight, at_least=0)
            weights[span_of[require_column("weights", wanted, encoding.columns)]] = weight
        if not weights.any():
            raise ValueError(Message("{weights=} gives every column the weight 0. Let one count."))
        return weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def encoder_of(encoding: Encoding) -> TableEncoder:
    """A fitted encoder that gives just the features of `encoding`."""
    return TableEncoder(scale=False)._keep(encoding, encoding.columns, 0.0, 1.0)


def encode_for_learning(
    encoder: Any, table: Table, target: Target | None, *, by_label: bool = True
) -> Encoded:
    """Fit `encoder`, or the default one for None, on a learner's table. It is left unchanged.

    Without `by_label`, no feature is made from the labels. They still say which columns are idle.
    The caller passes on the result's notes.
    """
    encoder = TableEncoder() if encoder is None else encoder
    encoded = encoder._encode(table, target if by_label else None, prefer_numbers=True)
    if target is None:
        return encoded
    columns = encoded.encoding.columns
    spared = [require_column("weights", name, columns) for name in encoder.weights or ()]
    return silence_idle(encoded, target, spared)
