"""How a model wants its pictures resized, cropped and scaled, as Transformers would do it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise.tables.kinds.media.models import ModelFiles

if TYPE_CHECKING:
    from PIL.Image import Image

_BILINEAR, _BICUBIC = 2, 3
_COMMON: dict[str, Any] = {
    "do_resize": True,
    "size": 224,
    "default_to_square": True,
    "resample": _BICUBIC,
    "do_center_crop": False,
    "crop_size": 224,
    "crop_pct": None,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
}
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CROPPED = {"default_to_square": False, "do_center_crop": True}
_CLIP = _CROPPED | {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_MOBILENET = _CROPPED | {"size": 256, "resample": _BILINEAR}
# The same numbers mean different things to different processors, so only these are accepted. Each
# has the defaults that apply where a model's own file is silent.
_PROCESSORS: dict[str, dict[str, Any]] = {
    "vit": {"resample": _BILINEAR},
    "beit": {},
    "deit": {"size": 256, "do_center_crop": True},
    "dinov3vit": _IMAGENET | {"resample": _BILINEAR},
    "siglip": {"size": {"height": 224, "width": 224}, "default_to_square": False},
    "clip": _CLIP,
    "bit": _CLIP,
    "mobilenetv1": _MOBILENET,
    "mobilenetv2": _MOBILENET,
    "convnext": {"size": 384, "default_to_square": False, "crop_pct": 224 / 256},
    "poolformer": _CROPPED | _IMAGENET | {"crop_pct": 0.9},
    "levit": _CROPPED | _IMAGENET,
}
# The processors of models whose file names none.
_BORROWED = {"dinov2": "bit", "swin": "vit", "swinv2": "vit"} | dict.fromkeys(
    ("resnet", "regnet", "cvt", "convnextv2"), "convnext"
)
# Only the middle of a picture that is more elongated is resized, since it would fill the memory.
_LONGEST_ASPECT = 64


class Preprocessor:
    """Turns a picture into the array that a network takes, by ``preprocessor_config.json``."""

    # The least side at which a JPEG may be decoded. None is its full size, which Transformers uses.
    decoded_side: int | None = None

    def __init__(self, files: ModelFiles) -> None:
        given = files.settings(files.path("preprocessor_config.json").name)
        kind = _processor(files, given)
        settings = _COMMON | _PROCESSORS[kind] | {k: v for k, v in given.items() if v is not None}
        size, crop = settings["size"], settings["crop_size"]
        if isinstance(size, int) and not settings["default_to_square"]:
            size = {"shortest_edge": size}
        if isinstance(size, dict):
            size = {key: value for key, value in size.items() if value}
            if set(size) not in ({"shortest_edge"}, {"height", "width"}):
                raise files.unsupported(f"the size {size}")
        if settings.get("do_pad"):
            raise files.unsupported("padded pictures")
        # The size is either a width and a height, or the length of the shorter side.
        self._size: int | tuple[int, int] = (
            size["shortest_edge"] if isinstance(size, dict) and len(size) == 1 else _shape(size)
        )
        self._crop = _shape(crop) if settings["do_center_crop"] else None
        edge = self._size if isinstance(self._size, int) else self._size[1]
        if kind == "convnext" and edge >= 384:  # ConvNeXt's large inputs are warped, not cropped.
            self._size = edge, edge
        elif kind == "convnext":
            self._size, self._crop = int(edge / settings["crop_pct"]), self._crop or (edge, edge)
        elif kind == "poolformer":
            self._size = int(edge / settings["crop_pct"])
        elif kind == "levit" and isinstance(self._size, int):
            self._size = int(256 / 224 * edge)
        self._settings = settings

    def __call__(self, picture: Image) -> np.ndarray:
        settings = self._settings
        values = np.asarray(self._framed(picture), float)
        if settings["do_rescale"]:
            values = values * settings["rescale_factor"]
        if settings["do_normalize"]:
            values = (values - settings["image_mean"]) / settings["image_std"]
        return values.transpose(2, 0, 1).astype(np.float32)

    def _framed(self, picture: Image) -> Image:
        if self._settings["do_resize"]:
            size = self._size
            if isinstance(size, int):
                short = min(picture.size)
                width, height = (min(side, _LONGEST_ASPECT * short) for side in picture.size)
                picture = _centre(picture, width, height)
                size = int(size * width / short), int(size * height / short)
            picture = picture.resize(size, self._settings["resample"])
        return picture if self._crop is None else _centre(picture, *self._crop)


class FirstPreprocessor(Preprocessor):
    """The framing that a metric with a model record of version 1 was learned with."""

    def __init__(self, files: ModelFiles) -> None:
        given = files.settings("preprocessor_config.json")
        self._settings = settings = _COMMON | {"resample": _BILINEAR} | given
        self._output, self._shortest = _shape(settings["size"]), None
        if settings["do_center_crop"]:
            self._output, self._shortest = _shape(settings["crop_size"]), min(self._output)
        elif settings["crop_pct"]:
            self._shortest = int(min(self._output) / settings["crop_pct"])
        self.decoded_side = 2 * (self._shortest or max(self._output))

    def _framed(self, picture: Image) -> Image:
        (width, height), box = self._output, None
        if self._shortest is not None:
            scale = min(picture.size) / self._shortest
            left = max(0, (int(picture.width / scale) - width) // 2 * scale)
            top = max(0, (int(picture.height / scale) - height) // 2 * scale)
            right, bottom = left + width * scale, top + height * scale
            box = left, top, min(right, picture.width), min(bottom, picture.height)
        return picture.resize(self._output, self._settings["resample"], box)


def _processor(files: ModelFiles, given: dict[str, Any]) -> str:
    """The key in `_PROCESSORS` of the processor that the model names, or that its type implies."""
    named = given.get("image_processor_type") or given.get("feature_extractor_type")
    named = named or files.settings("config.json").get("model_type")
    named = named or ("convnext" if "crop_pct" in given else "vit")
    kind = re.sub(r"(ImageProcessor|FeatureExtractor).*|_vision_model|_", "", named).lower()
    if (kind := _BORROWED.get(kind, kind)) not in _PROCESSORS:
        raise files.unsupported(f"the preprocessing of {named}")
    return kind


def _shape(size: Any) -> tuple[int, int]:
    """A width and a height, from a number, a dict, or a list of a height and a width."""
    if isinstance(size, dict):
        side: int = size.get("shortest_edge", 0)
        return size.get("width") or side, size.get("height") or side
    return (size, size) if isinstance(size, int) else (size[1], size[0])


def _centre(picture: Image, width: int, height: int) -> Image:
    """The middle of a picture. Where that reaches beyond the picture, it is black."""
    left, top = (picture.width - width) // 2, (picture.height - height) // 2
    return picture.crop((left, top, left + width, top + height))
