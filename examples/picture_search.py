"""Draw one search under three metrics: python examples/picture_search.py OUTPUT.jpg

It needs scikit-image for three photographs, all under CC0: brick and gravel from CC0Textures, and
grass by linolafett. Tiles are cut from them and tinted, as if under coloured lamps.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from PIL import Image
from skimage import data

import nearwise as nw

SIDE, SHOWN = 96, 4
PHOTOS = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
LAMPS = {"red": (1.5, 0.8, 0.7), "green": (0.8, 1.3, 0.7), "blue": (0.7, 1.0, 1.5)}
rng = np.random.default_rng(0)


def tiles(folder, half, count):
    """A table of `count` tiles for each material and lamp, from one half of the photographs."""
    rows = []
    for material, lamp, _ in product(PHOTOS, LAMPS, range(count)):
        photo = np.split(PHOTOS[material], 2)[half]
        top, left = rng.integers(np.subtract(photo.shape, SIDE))
        tint = rng.uniform(0.85, 1.15, 3) * LAMPS[lamp]
        tile = photo[top : top + SIDE, left : left + SIDE, None] * tint
        path = Path(folder, f"{half}-{len(rows)}.png")
        Image.fromarray(tile.clip(0, 255).astype(np.uint8)).save(path)
        rows.append({"path": str(path), "material": material, "lamp": lamp})
    return pl.DataFrame(rows)


def draw(panel, title, metric, queries, others):
    """A row for each query, with its nearest among the `others`."""
    matches = nw.NeighborIndex(metric, others).search(queries, SHOWN).ids
    panel.suptitle(title)
    grid = panel.subplots(len(queries), SHOWN + 1)
    for axes, query, found in zip(grid, queries, matches, strict=True):
        for ax, path in zip(axes, [query, *others.gather(found)], strict=True):
            ax.imshow(nw.io.read_picture(path))
            ax.set(xticks=[], yticks=[], frame_on=path == query)
            ax.spines[:].set_linewidth(3)
    for ax, heading in zip(grid[0], ["query", *range(1, SHOWN + 1)], strict=True):
        ax.set_title(heading, size=9)


with tempfile.TemporaryDirectory() as folder:
    known, others = tiles(folder, 0, 10), tiles(folder, 1, 2)["path"]
    queries = tiles(tempfile.mkdtemp(dir=folder), 1, 1)["path"].gather([0, 4, 8])
    learners = {
        "Before learning": nw.Baseline().fit(known["path"]),
        "Labelled by material": nw.AutoMetric().fit(known["path"], known["material"]),
        "Labelled by colour": nw.AutoMetric().fit(known["path"], known["lamp"]),
    }
    figure = plt.figure(figsize=(11, 2.7), layout="constrained")
    panels = figure.subfigures(1, len(learners), wspace=0.08)
    for panel, (title, learner) in zip(panels, learners.items(), strict=True):
        draw(panel, title, learner.metric_, queries, others)
    figure.savefig(sys.argv[1], dpi=90)
