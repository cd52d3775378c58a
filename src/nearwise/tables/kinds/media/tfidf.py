"""Texts as vectors with no download: tf-idf, reduced to its main directions."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import row_slices, serial_blas
from nearwise._core.linalg import unit_rows

_MOST_TERMS = 16_384
_GRAM_LENGTHS = (2, 3, 4)
# A word has about a dozen n-grams, which would drown it at full weight.
_GRAM_WEIGHT = 0.5
# The terms and directions are learned from the starts of a sample of the texts.
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS, _START = 20_000, 4_000_000, 2_000
_TEXTS_AT_ONCE = 5_000
# Python's \w leaves out combining marks, which are the vowels of Indic scripts and Thai.
_LETTER = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0e7f]"
_EMOJI = r"[\u2600-\u27bf\U0001f300-\U0001faff]"
_WORD = re.compile(f"{_LETTER}+|{_EMOJI}")
_WHOLE = "="  # Marks a word or a pair of words, as against an n-gram of the same letters.


def fit_terms(texts: Sequence[str], width: int) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The commonest terms, and for each a vector of at most `width` bytes and that vector's scale.

    A term's vector is its idf times its place on the main directions of the tf-idf matrix (latent
    semantic analysis). Bytes make a metric's file a quarter of the size, and lose no accuracy.
    """
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    counts, terms = _count(_sample(texts), None)
    if not terms:
        return (), np.zeros((0, 1), np.int8), np.zeros(0, np.float32)
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    kept = np.sort(np.argsort(-frequencies, kind="stable")[:_MOST_TERMS])
    terms = [terms[at] for at in kept]
    weights = 1 + np.log((1 + counts.shape[0]) / (1 + frequencies[kept]))
    weights *= [1 if term.startswith(_WHOLE) else _GRAM_WEIGHT for term in terms]
    tfidf = normalize(counts[:, kept] @ sparse.diags_array(weights.astype(np.float32)))
    with serial_blas():  # So that the number of threads changes no bit of a metric.
        _, values, axes = randomized_svd(tfidf, min(width, *tfidf.shape), n_iter=2, random_state=0)
    vectors = axes[values > 1e-4 * values[0]].T * weights[:, None]
    scales = np.maximum(np.abs(vectors).max(axis=1) / 127, 1e-30)
    return tuple(terms), np.rint(vectors / scales[:, None]).astype(np.int8), scales.astype("f4")


def project(texts: Sequence[str], places: dict[str, int], vectors: np.ndarray) -> np.ndarray:
    """Each text's unit vector, from those of its terms. A text with no known term gives zeros."""
    result = np.empty((len(texts), vectors.shape[1]), np.float32)
    for part in row_slices(len(texts), _TEXTS_AT_ONCE):
        result[part] = unit_rows(_count(texts[part], places)[0] @ vectors)
    return result


def _sample(texts: Sequence[str]) -> list[str]:
    # Sorting first makes the sample independent of the order of the rows.
    starts = sorted(text[:_START] for text in texts)
    order = np.random.default_rng(0).permutation(len(starts))[:_SAMPLE_TEXTS]
    characters = np.cumsum([len(starts[at]) for at in order])
    return [starts[at] for at in order[characters <= _SAMPLE_CHARACTERS]]


def _count(texts: Sequence[str], places: dict[str, int] | None) -> tuple[Any, list[str]]:
    """1 + log of how often each text has each term, and the terms: those in `places`, or all.

    Words are counted first, so that each is cut into n-grams once and not at every occurrence.
    """
    by_text, phrases = _tally(map(_phrases, texts), None)
    by_phrase, terms = _tally(map(_terms, phrases), places)
    counts = by_text @ by_phrase
    counts.data = 1 + np.log(counts.data)
    counts.sort_indices()  # A text's sum is then rounded alike, whichever texts come with it.
    return counts, terms


def _tally(bags: Any, places: dict[str, int] | None) -> tuple[sparse.csr_array, list[str]]:
    """A row of counts for each bag of strings. Without `places`, every string gets a column."""
    found: dict[str, int] = {}
    columns, ends = [], [0]
    for bag in bags:
        if places is None:
            columns += [found.setdefault(each, len(found)) for each in bag]
        else:
            columns += [places[each] for each in bag if each in places]
        ends.append(len(columns))
    shape = len(ends) - 1, len(found if places is None else places)
    counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends), shape)
    counts.sum_duplicates()
    return counts, list(found)


def _phrases(text: str) -> list[str]:
    """The words, and each pair of neighbouring words."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return words + [f"{first} {second}" for first, second in pairwise(words)]


def _terms(phrase: str) -> list[str]:
    """The phrase itself and, for a single word, its character n-grams."""
    if " " in phrase:
        return [_WHOLE + phrase]
    padded = f" {phrase} "
    grams = (padded[at : at + n] for n in _GRAM_LENGTHS for at in range(len(padded) - n + 1))
    return [_WHOLE + phrase, *grams]
