"""Texts as vectors, by a pretrained transformer."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nearwise._core.linalg import unit_rows
from nearwise._core.optional import require
from nearwise.tables.kinds.media.cache import Embed, cached_vectors
from nearwise.tables.kinds.media.models import (
    ModelFiles,
    Pretrained,
    best_output,
    reading,
    run_graph,
)
from nearwise.tables.kinds.media.text_settings import POOLINGS, TextSettings, read_text_settings

# Larger batches run faster, but attention takes memory for the square of each text's length.
_BATCH_TEXTS, _BATCH_CHARACTERS = 64, 8_000
# Few tokens are longer than this, so it bounds how much of a text weighs on its batch.
_CHARACTERS_A_TOKEN = 8


class TextModel:
    """Gives each text the vector that Sentence Transformers would, at a length of one."""

    def __init__(self, files: ModelFiles) -> None:
        path, self._session = files.path("tokenizer.json"), files.session()
        outputs = "sentence_embedding", "last_hidden_state", "token_embeddings"
        self._output = best_output(self._session, outputs)
        shapes = {each.name: each.shape for each in self._session.get_outputs()}
        self.settings = read_text_settings(files, pooled=len(shapes[self._output]) == 2)
        self._tokenizer, special = _tokenizer(path, self.settings)
        self._padding = files.settings("config.json").get("pad_token_id") or 0
        self._first_pooled = 0
        if not self.settings.pool_prompt:
            # On its own the prompt may get a closing token, which it lacks before a text.
            ids = self._tokenizer.encode_batch([self.settings.prompt])[0].ids
            self._first_pooled = len(ids) - (ids[-1] in special)
        self.width = self(["text"]).shape[1]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        batch = self._tokenizer.encode_batch([self.settings.prompt + text for text in texts])
        lengths = np.array([len(item.ids) for item in batch])
        positions = np.tile(np.arange(lengths.max(), dtype=np.int64), (len(batch), 1))
        mask, ids = positions < lengths[:, None], np.full_like(positions, self._padding)
        ids[mask] = [token for item in batch for token in item.ids]
        known = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": positions,
        }
        wanted = {each.name for each in self._session.get_inputs()}.intersection(known)
        vectors = run_graph(self._session, self._output, {name: known[name] for name in wanted})
        if vectors.ndim == 3:
            vectors = np.array(list(map(self._pooled, vectors, lengths)))
        for layer in self.settings.layers:
            vectors = layer(vectors)
        return unit_rows(vectors[:, : self.settings.width])

    def _pooled(self, tokens: np.ndarray, length: int) -> np.ndarray:
        # A text without a token of its own still gets a vector, from the last one that there is.
        first = min(self._first_pooled, max(length - 1, 0))
        places = np.arange(first, max(length, 1))
        modes = self.settings.poolings
        return np.concatenate([POOLINGS[mode](tokens[places], places + 1) for mode in modes])


def _tokenizer(path: Path, settings: TextSettings) -> tuple[Any, set[int]]:
    """The tokenizer, and its special tokens.

    The settings go into its JSON, because versions 0 and 1 of the library set them differently.
    """
    tokenizers = require("tokenizers", "models")
    with reading(path):
        recipe = json.loads(path.read_bytes())
        recipe["padding"] = None
        recipe["truncation"] = {
            "max_length": settings.max_tokens,
            "direction": "Left" if settings.truncate_left else "Right",
            "strategy": "LongestFirst",
            "stride": 0,
        }
        if settings.lower_case:
            steps = filter(None, [{"type": "Lowercase"}, recipe.get("normalizer")])
            recipe["normalizer"] = {"type": "Sequence", "normalizers": list(steps)}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(recipe))
        special = {token["id"] for token in recipe.get("added_tokens", ()) if token["special"]}
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, special


@functools.lru_cache(maxsize=2)
def text_model(model: Pretrained) -> TextModel:
    """The model, which is loaded once."""
    return TextModel(model.files())


def embed_texts(texts: Sequence[str], model: Pretrained, width: int) -> np.ndarray:
    """The texts' vectors. The model is loaded only if the cache lacks some."""

    def prepare() -> Embed:
        run = text_model(model)
        return lambda positions: run([texts[at] for at in positions])

    def batches(positions: np.ndarray) -> list[np.ndarray]:
        # A batch is padded to its longest text, so texts of like length go together.
        longest = _CHARACTERS_A_TOKEN * text_model(model).settings.max_tokens
        lengths = np.array([min(len(texts[at]), longest) for at in positions])
        order = np.argsort(lengths, kind="stable")
        share = np.clip(lengths[order] / _BATCH_CHARACTERS, 1 / _BATCH_TEXTS, 1)
        batch = (np.cumsum(share) - share).astype(int)
        return np.split(positions[order], np.flatnonzero(np.diff(batch)) + 1)

    contents = [text.encode() for text in texts]
    return cached_vectors(contents, f"text {model.cache_key()}", width, prepare, batches, "texts")
