"""The experiments' data: files in one folder, and the samples drawn from them."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets

LabelledData = tuple[Any, np.ndarray]


def read(folder: Path, name: str) -> LabelledData:
    """Features and class codes of "iris", "wine", or a file whose labels are `label` or `y`."""
    if name in ("iris", "wine"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    path = folder / name
    try:
        if path.suffix == ".csv":
            cells = np.loadtxt(path, dtype=str, delimiter=",", quotechar='"', skiprows=1, ndmin=2)
            X, y = cells[:, :-1], cells[:, -1]
        elif name == "news20_counts.npz":
            with np.load(folder / "news20_meta.npz") as archive:
                X, y = sparse.csr_array(sparse.load_npz(path)), archive["y"]
        else:
            with np.load(path) as archive:
                X, y = archive["X"], archive["y"].ravel()
        return X.astype(np.float64), np.unique(y, return_inverse=True)[1]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"Cannot read {path} ({error}). The manual's page on the papers gives its layout."
        ) from None


def five_classes(y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """100 rows of each of five random classes, and up to 1,500 rows of the other classes."""
    large = np.flatnonzero(np.bincount(y) >= 100)
    if len(large) < 6:
        raise ValueError("The image and text experiments need six classes of at least 100 rows.")
    chosen = rng.choice(large, 5, replace=False)
    rows = [rng.choice(np.flatnonzero(y == label), 100, replace=False) for label in chosen]
    return np.concatenate(rows), rng.permutation(np.flatnonzero(~np.isin(y, chosen)))[:1500]


def multimodal_toy(n: int, rng: np.random.Generator) -> LabelledData:
    """Two classes whose four modes alternate along the first column.

    The second column has a wide spread and a weak class shift, which tempts a global criterion.
    """
    mode = rng.permutation(n) % 4
    y = mode % 2
    return np.column_stack([rng.normal(mode, 0.25), 5 * rng.normal(y, 1.0)]), y


def informative_words(counts: Any, y: np.ndarray, most: int) -> np.ndarray:
    """The columns whose presence has the most mutual information with the class."""
    members = (y == np.unique(y)[:, None]).astype(np.float64)
    present = members @ (counts > 0).astype(np.float64)
    joint = np.stack([present, members.sum(axis=1, keepdims=True) - present]) / len(y)
    independent = joint.sum(axis=0, keepdims=True) * joint.sum(axis=1, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    return np.argsort(-(joint * np.log(ratio)).sum(axis=(0, 1)), kind="stable")[:most]
