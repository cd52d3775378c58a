"""Pictures as vectors, by a pretrained network."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from nearwise._core.linalg import unit_rows
from nearwise.tables.kinds.media.dinov2 import Dinov2
from nearwise.tables.kinds.media.models import ModelFiles, Pretrained, best_output, run_graph
from nearwise.tables.kinds.media.picture_settings import FirstPreprocessor, Preprocessor

if TYPE_CHECKING:
    from PIL.Image import Image

_OUTPUTS = ("image_embeds", "pooler_output", "last_hidden_state")


class PictureModel:
    """Gives a unit vector for a picture, prepared as ``preprocessor_config.json`` asks."""

    def __init__(self, files: ModelFiles) -> None:
        from PIL import Image

        self.preprocess = (FirstPreprocessor if files.version == "1" else Preprocessor)(files)
        self._network = Dinov2(files) if files.needs_weights else _OnnxNetwork(files)
        self.width = len(self(Image.new("RGB", (224, 224))))

    def __call__(self, picture: Image) -> np.ndarray:
        return unit_rows(self._network(self.preprocess(picture)))[0]


class _OnnxNetwork:
    """An ONNX network, which gives one row of features for a picture's pixels."""

    def __init__(self, files: ModelFiles) -> None:
        self._session = files.session()
        self._output = best_output(self._session, _OUTPUTS)
        inputs = [each.name for each in self._session.get_inputs()]
        if len(inputs) != 1:
            raise ValueError(
                f"The model {files.name} needs the inputs {', '.join(inputs)}, and not a picture "
                "alone. Name a folder that has only its vision part, as model.onnx."
            )
        self._input = inputs[0]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        output = run_graph(self._session, self._output, {self._input: pixels[None]})
        if output.ndim == 3:  # A transformer sums up the picture in its first token.
            return output[:, 0]
        # A convolutional network gives a map for each feature.
        return output.mean(axis=(2, 3)) if output.ndim == 4 else output


@functools.lru_cache(maxsize=2)
def picture_model(model: Pretrained) -> PictureModel:
    """The model, which is loaded once."""
    return PictureModel(model.files())
