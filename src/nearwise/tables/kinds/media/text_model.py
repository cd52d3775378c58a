"""Texts as vectors, by a pretrained transformer."""

import functools
from collections.abc import Sequence

import numpy as np

from nearwise._core.linalg import unit_rows
from nearwise._core.optional import require
from nearwise.tables.kinds.media.cache import Embed, cached_vectors
from nearwise.tables.kinds.media.models import ModelFiles, Pretrained, best_output

_USUAL_TOKENS = 256
_CHARACTERS_READ = 20_000  # No text is tokenised further than this, as the rest would be cut off.
_BATCH_TEXTS, _BATCH_CHARACTERS = 64, 8_000


class TextModel:
    """Gives each text a unit vector: the mean of its tokens', unless the model says otherwise."""

    def __init__(self, files: ModelFiles) -> None:
        tokenizers = require("tokenizers", "models")
        path = files.path("tokenizer.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises plain exceptions.
            raise ValueError(f"{path} is damaged ({error}). Fetch the model again.") from None
        longest = files.settings("sentence_bert_config.json").get("max_seq_length")
        padding = files.settings("config.json").get("pad_token_id")
        tokenizer.truncation = tokenizers.Truncation(longest or _USUAL_TOKENS)
        tokenizer.padding = tokenizers.Padding(pad_id=padding or 0)
        self._tokenizer, self._session = tokenizer.compile(), files.session()
        self._output = best_output(self._session, ("sentence_embedding", "last_hidden_state"))
        self._pooling = files.settings("1_Pooling/config.json")
        self.width = self(["text"]).shape[1]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        batch = self._tokenizer.encode_batch([text[:_CHARACTERS_READ] for text in texts])
        ids = np.array([item.ids for item in batch], np.int64)
        mask = np.array([item.attention_mask for item in batch], np.int64)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        wanted = {each.name for each in self._session.get_inputs()}
        (output,) = self._session.run([self._output], {n: known[n] for n in wanted & set(known)})
        if output.ndim == 2:
            return unit_rows(output)
        if self._pooling.get("pooling_mode_cls_token"):
            return unit_rows(output[:, 0])
        return unit_rows(np.einsum("btd,bt->bd", output, mask.astype(np.float32)))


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
        lengths = np.array([len(texts[at]) for at in positions])
        order = np.argsort(lengths, kind="stable")
        share = np.clip(lengths[order] / _BATCH_CHARACTERS, 1 / _BATCH_TEXTS, 1 / 4)
        batch = (np.cumsum(share) - share).astype(int)
        return np.split(positions[order], np.flatnonzero(np.diff(batch)) + 1)

    contents = [text.encode() for text in texts]
    return cached_vectors(contents, f"text 1 {model.checked()}", width, prepare, batches, "texts")
