"""Free text: tf-idf by default, or the vectors of a pretrained model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearwise._core.messages import Message
from nearwise.tables._cells import Cells
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.embedded import Embedded, filled
from nearwise.tables.kinds.media import tfidf
from nearwise.tables.kinds.media.models import Pretrained

_MOST_FEATURES, _FEWEST_FEATURES = 512, 32
_MOST_VALUES = 2**27  # A very long table gets fewer features, so that they take about a gigabyte.
# Directions that only a few texts share tell a learner nothing about new ones. Beside other
# columns they would also outnumber those columns' features, so there are fewer still.
_TEXTS_A_FEATURE_ALONE, _TEXTS_A_FEATURE_BESIDE_OTHERS = 2, 16
# Chinese, Japanese and Thai have no spaces, so two of their characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<![^\s(\"'])[^\W\d_]\S*")
_TEXT_NAME = re.compile(
    r"(^|[\W_])(text|title|headline|subject|description|summary|caption|comment|review|note"
    r"|message|body|question|query|sentence)s?$"
)
_NAMING_NAME = re.compile(r"name|address|street|author")
# Names and addresses are shorter than the first, and sentences are no shorter than the second.
_MANY_WORDS, _SOME_WORDS = 8, 3
# A value that has this many rows can be learned about as a category, whatever it says.
_ROWS_A_CATEGORY, _FEW_CATEGORIES = 10, 40


@dataclass(frozen=True, eq=False, kw_only=True)
class Text(Embedded):
    """Without a model, a text is the sum of its `terms`' `vectors`, each times its scale."""

    kind = "text"

    terms: tuple[str, ...] = ()
    vectors: np.ndarray | None = None
    scales: np.ndarray | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None or self.idle:
            return
        n = len(set(self.terms))
        shapes = [getattr(array, "shape", None) for array in (self.vectors, self.scales)]
        if n < len(self.terms) or shapes != [(n, self.width), (n,)]:
            raise ValueError(f"the terms of column {shown(self.name)} are malformed")

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if not cells.has_type("String") or not (examples := cells.examples()):
            return False
        name, words = cells.name.casefold(), [_WORD.findall(text[:300]) for text in examples]
        length = np.median([len(each) for each in words])
        if name == "text" and (length > 1 or cells.mostly_distinct):
            return True
        counts = cells.counts()
        is_varied = len(counts) > max(_FEW_CATEGORIES, counts.total() / _ROWS_A_CATEGORY)
        if not (cells.mostly_distinct or is_varied):
            return False
        if length >= _MANY_WORDS or (length > 1 and _TEXT_NAME.search(name)):
            return True
        # The words of a name or an address have capitals, while most of a sentence's have none.
        plain = np.median([sum(not word[0].isupper() for word in each) for each in words])
        return bool(length >= _SOME_WORDS and 2 * plain > length and not _NAMING_NAME.search(name))

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Text:
        if context.text_model is not None:
            from nearwise.tables.kinds.media.text_model import text_model

            model = Pretrained.find(context.text_model, "text_model")
            blank = np.zeros(text_model(model).width)
            return cls(cells.name, model=model, blank=blank).fitted(cells)
        texts = filled(cells)
        alone = set(context.kinds.values()) <= {"text", "picture"}
        width = len(texts) // (_TEXTS_A_FEATURE_ALONE if alone else _TEXTS_A_FEATURE_BESIDE_OTHERS)
        width = max(min(width, _MOST_FEATURES, _MOST_VALUES // len(cells)), _FEWEST_FEATURES)
        terms, vectors, scales = tfidf.fit_terms(texts, width)
        if not terms:
            raise ValueError(
                Message(
                    "column {name} has no words. Leave it out with {ignore=}.",
                    name=shown(cells.name),
                )
            )
        blank = np.zeros(vectors.shape[1])
        column = cls(cells.name, blank=blank, terms=terms, vectors=vectors, scales=scales)
        return column.fitted(cells)

    def embed(self, texts: Sequence[str], cells: Cells) -> np.ndarray:
        if self.model is not None:
            from nearwise.tables.kinds.media.text_model import embed_texts

            return embed_texts(texts, self.model, self.width)
        return tfidf.project(texts, *self._lookup)

    def transform(self, cells: Cells) -> np.ndarray:
        features = super().transform(cells)
        if self.terms:
            unknown = np.count_nonzero(features, axis=1) == 0
            cells.note_unknown(unknown, "with no word that the metric knows", "the average row")
            features[unknown] = self.blank
        return features

    @cached_property
    def _lookup(self) -> tuple[dict[str, int], np.ndarray]:
        assert self.vectors is not None and self.scales is not None
        places = {term: place for place, term in enumerate(self.terms)}
        return places, self.vectors * self.scales[:, None]

    @property
    def recipe(self) -> str:
        return f"tf-idf of {len(self.terms):,} terms"
