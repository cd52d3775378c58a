"""Pictures as vectors with no download: their colours, edges and textures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE = 96
_HUES, _GREYS, _DIRECTIONS, _LEVELS, _PATTERNS = 9, 4, 12, 4, 10
_RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))

GROUPS = {
    "colour moment": 45,
    "colour share": 4 * _HUES + _GREYS,
    "edge direction": _DIRECTIONS,
    "wavelet texture": 6 * _LEVELS,
    "local pattern": 2 * _PATTERNS,
}
"""The features in order: what each group measures, and how many it has."""


def describe_picture(picture: Image) -> np.ndarray:
    """The features of an RGB picture. The factors give the groups a like spread among photos."""
    from PIL import Image

    small = picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS, reducing_gap=3)
    hsv, ycc = (
        np.asarray(small.convert(mode), np.float32).transpose(2, 0, 1) / 255
        for mode in ("HSV", "YCbCr")
    )
    grey, middle = ycc[0], slice(SIDE // 4, -SIDE // 4)
    regions = hsv, *np.split(ycc, 3, axis=1), ycc[:, middle, middle]
    half = grey.reshape(SIDE // 2, 2, SIDE // 2, 2).mean(axis=(1, 3))
    return np.concatenate(
        [
            *map(_moments, regions),
            _colour_shares(*hsv),
            2 * _edge_directions(grey),
            0.4 * _wavelet_texture(ycc),
            2 * _local_patterns(grey),
            2 * _local_patterns(half),
        ]
    )


def _moments(channels: np.ndarray) -> np.ndarray:
    """Each channel's mean, standard deviation, and cube root of the third central moment."""
    values = channels.reshape(3, -1)
    mean = values.mean(axis=1)
    offsets = values - mean[:, None]
    squares = offsets * offsets
    third = (squares * offsets).mean(axis=1)
    return np.concatenate([mean, np.sqrt(squares.mean(axis=1)), np.cbrt(third)])


def _histogram(bins: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The square roots of the bins' shares, between which distance is Hellinger's."""
    totals = np.bincount(bins.ravel(), None if weights is None else weights.ravel(), size)
    return np.sqrt(totals / (totals.sum() or 1))


def _colour_shares(hue: np.ndarray, saturation: np.ndarray, value: np.ndarray) -> np.ndarray:
    """How much there is of each hue (pale or vivid, dark or light) and of each grey."""
    colour = np.rint(hue * _HUES).astype(int) % _HUES * 4 + 2 * (saturation > 0.5) + (value > 0.55)
    grey = 4 * _HUES + np.minimum(value * _GREYS, _GREYS - 1).astype(int)
    hueless = (saturation < 0.15) | (value < 0.15)
    return _histogram(np.where(hueless, grey, colour), 4 * _HUES + _GREYS)


def _edge_directions(grey: np.ndarray) -> np.ndarray:
    """How much of the gradient points in each direction."""
    from scipy import ndimage

    down, across = ndimage.sobel(grey, 0), ndimage.sobel(grey, 1)
    bins = np.rint(np.arctan2(down, across) / np.pi * _DIRECTIONS).astype(int) % _DIRECTIONS
    return _histogram(bins, _DIRECTIONS, np.hypot(down, across))


def _wavelet_texture(channels: np.ndarray) -> np.ndarray:
    """The log strength of each band of Haar details, in brightness and in colour."""
    strengths = []
    for _ in range(_LEVELS):
        a, b, c, d = (channels[:, row::2, column::2] for row in (0, 1) for column in (0, 1))
        details = np.abs([a + b - c - d, a - b + c - d, a - b - c + d]).mean(axis=(2, 3)) / 4
        strengths += [details[:, 0], details[:, 1:].mean(axis=1)]
        channels = (a + b + c + d) / 4
    return np.log(np.concatenate(strengths) + 1e-3)


def _local_patterns(grey: np.ndarray) -> np.ndarray:
    """Uniform local binary patterns: how many of a pixel's ring, in one run, are brighter."""
    end = len(grey) - 1
    ring = np.array([grey[1 + i : end + i, 1 + j : end + j] for i, j in _RING])
    brighter = ring > grey[1:-1, 1:-1] + 0.01
    one_run = (brighter != np.roll(brighter, 1, axis=0)).sum(axis=0) <= 2
    return _histogram(np.where(one_run, brighter.sum(axis=0), _PATTERNS - 1), _PATTERNS)
