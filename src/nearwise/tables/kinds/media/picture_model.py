"""Pictures as vectors, by a pretrained network."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.linalg import unit_rows
from nearwise.tables.kinds.media.dinov2 import Dinov2
from nearwise.tables.kinds.media.models import ModelFiles, Pretrained, best_output

if TYPE_CHECKING:
    from PIL.Image import Image

_OUTPUTS = ("image_embeds", "pooler_output", "last_hidden_state")


class PictureModel:
    """Gives a unit vector for a picture, prepared as ``preprocessor_config.json`` asks."""

    def __init__(self, files: ModelFiles) -> None:
        from PIL import Image

        self._settings = files.settings(files.path("preprocessor_config.json").name)
        self._shape, self._shortest = _geometry(self._settings)
        self.side = self._shortest or max(self._shape)
        self._network = Dinov2(files) if files.needs_weights else _OnnxNetwork(files)
        self.width = len(self(Image.new("RGB", self._shape)))

    def __call__(self, picture: Image) -> np.ndarray:
        return unit_rows(self._network(self.pixels(picture)))[0]

    def pixels(self, picture: Image) -> np.ndarray:
        """The picture as the network takes it, with the channels first."""
        settings, (width, height) = self._settings, self._shape
        box = None
        if self._shortest is not None:
            # Only the part that the crop keeps is resized, so a long strip costs no memory.
            scale = min(picture.size) / self._shortest
            left = max(0, (int(picture.width / scale) - width) // 2 * scale)
            top = max(0, (int(picture.height / scale) - height) // 2 * scale)
            right, bottom = left + width * scale, top + height * scale
            box = left, top, min(right, picture.width), min(bottom, picture.height)
        values = np.asarray(picture.resize(self._shape, settings.get("resample", 2), box), float)
        if settings.get("do_rescale", True):
            values = values * settings.get("rescale_factor", 1 / 255)
        if settings.get("do_normalize", True):
            values = (values - settings.get("image_mean", 0.5)) / settings.get("image_std", 0.5)
        return values.transpose(2, 0, 1).astype(np.float32)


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
        (output,) = self._session.run([self._output], {self._input: pixels[None]})
        if output.ndim == 3:  # A transformer sums up the picture in its first token.
            return output[:, 0]
        # A convolutional network gives a map for each feature.
        return output.mean(axis=(2, 3)) if output.ndim == 4 else output


def _geometry(settings: dict[str, Any]) -> tuple[tuple[int, int], int | None]:
    """The input's width and height and, if it is a central crop, the short side before cropping."""

    def shape(size: Any) -> tuple[int, int]:
        if isinstance(size, int):
            return size, size
        side = size.get("shortest_edge")
        return size.get("width", side), size.get("height", side)

    size = shape(settings.get("size", 224))
    if settings.get("do_center_crop"):
        return shape(settings.get("crop_size", 224)), min(size)
    if share := settings.get("crop_pct"):
        return size, int(min(size) / share)
    return size, None


@functools.lru_cache(maxsize=2)
def picture_model(model: Pretrained) -> PictureModel:
    """The model, which is loaded once."""
    return PictureModel(model.files())
