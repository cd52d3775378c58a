"""DINOv2 (Oquab et al. 2023) in NumPy, so that its authors' own weights need no conversion."""

import numpy as np
from scipy import special

from nearwise.tables.kinds.media.models import WEIGHTS, ModelFiles

_CUBIC = -0.75  # PyTorch's choice among the cubic kernels, with which the model was trained.


class Dinov2:
    """A vision transformer, which gives a picture's class token."""

    def __init__(self, files: ModelFiles) -> None:
        self._weights = {
            name.removeprefix("dinov2."): array for name, array in files.tensors(WEIGHTS).items()
        }
        self._config = files.settings("config.json")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        tokens = self._tokens(pixels)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention", self._norm(f"{layer}.norm1", tokens))
            tokens += attended * self._weights[f"{layer}.layer_scale1.lambda1"]
            hidden = self._linear(f"{layer}.mlp.fc1", self._norm(f"{layer}.norm2", tokens))
            mixed = self._linear(f"{layer}.mlp.fc2", hidden * special.ndtr(hidden))
            tokens += mixed * self._weights[f"{layer}.layer_scale2.lambda1"]
        return self._norm("layernorm", tokens[:1])

    def _tokens(self, pixels: np.ndarray) -> np.ndarray:
        """The class token and one for each square patch, each with its position added."""
        side = self._config["patch_size"]
        rows, columns = pixels.shape[1] // side, pixels.shape[2] // side
        grid = pixels[:, : rows * side, : columns * side].reshape(3, rows, side, columns, side)
        patches = grid.transpose(1, 3, 0, 2, 4).reshape(rows * columns, -1)
        tokens = self._linear("embeddings.patch_embeddings.projection", patches)
        # Positions were learned on a larger grid, which is resampled to this one.
        positions = self._weights["embeddings.position_embeddings"][0]
        learned = round(np.sqrt(len(positions) - 1))
        by_row = _resampling(learned, rows) @ positions[1:].reshape(learned, -1)
        placed = _resampling(learned, columns) @ by_row.reshape(rows, learned, -1)
        first = self._weights["embeddings.cls_token"][0] + positions[0]
        return np.vstack([first, tokens + placed.reshape(tokens.shape)])

    def _attend(self, name: str, tokens: np.ndarray) -> np.ndarray:
        shape = len(tokens), self._config["num_attention_heads"], -1
        queries, keys, values = (
            self._linear(f"{name}.attention.{part}", tokens).reshape(shape).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        shares = special.softmax(queries * keys.shape[2] ** -0.5 @ keys.mT, axis=2)
        joined = (shares @ values).swapaxes(0, 1).reshape(tokens.shape)
        return self._linear(f"{name}.output.dense", joined)

    def _linear(self, name: str, rows: np.ndarray) -> np.ndarray:
        matrix = self._weights[f"{name}.weight"]
        return rows @ matrix.reshape(len(matrix), -1).T + self._weights.get(f"{name}.bias", 0)

    def _norm(self, name: str, rows: np.ndarray) -> np.ndarray:
        gain, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return layer_norm(rows, gain, bias, self._config["layer_norm_eps"])


def layer_norm(rows: np.ndarray, gain: np.ndarray, bias: np.ndarray, eps: float) -> np.ndarray:
    """Each row standardised, and then scaled and shifted."""
    spread = np.sqrt(rows.var(axis=1, keepdims=True) + eps)
    return (rows - rows.mean(axis=1, keepdims=True)) / spread * gain + bias


def _resampling(old: int, new: int) -> np.ndarray:
    """The matrix that turns `old` evenly spaced values into `new` ones, by cubic convolution."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    x = np.abs(taps - centres)
    near, far = (_CUBIC + 2) * x**3 - (_CUBIC + 3) * x**2 + 1, _CUBIC * (x - 1) * (x - 2) ** 2
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(x < 1, near, far))
    return matrix
