"""The accuracy protocol: 18 sets, five stratified 70/30 splits, 3-NN test error."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets, model_selection
from sklearn.neighbors import KNeighborsClassifier

BUNDLED = ("iris", "wine", "breast_cancer", "digits")
SETS = (
    *BUNDLED,
    *("ionosphere", "sonar", "vehicle", "vowel", "corel_cet36", "corel_cm225", "colon"),
    *("lymphoma", "prostate", "orl", "satellite", "letter", "usps", "isolet"),
)


def read(name, folder):
    """A whole set: float64 features, and classes numbered in sorted order."""
    path = Path(folder) / name
    if name in BUNDLED:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    elif path.with_suffix(".csv").exists():
        table = pd.read_csv(path.with_suffix(".csv"))
        y = table.pop("label").to_numpy(dtype=str)
        X = table.to_numpy()
    else:
        with np.load(path.with_suffix(".npz")) as archive:
            X, y = archive["X"], archive["y"].ravel()
    return X.astype(np.float64), np.unique(y, return_inverse=True)[1]


def load(name, folder, max_rows=2000):
    """A set as the protocol cuts it: no class under four rows, and at most `max_rows`."""
    X, y = read(name, folder)
    common = np.bincount(y)[y] >= 4
    X, y = X[common], y[common]
    if max_rows and len(y) > max_rows:
        X, _, y, _ = model_selection.train_test_split(
            X, y, train_size=max_rows, stratify=y, random_state=0
        )
    return X, y


def splits(X, y, n_splits=5):
    """Yield (X_train, y_train, X_test, y_test)."""
    splitter = model_selection.StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0)
    for train, test in splitter.split(X, y):
        yield X[train], y[train], X[test], y[test]


def knn_error(Z_train, y_train, Z_test, y_test):
    """3-NN error in percent."""
    return 100 * (1 - KNeighborsClassifier(3).fit(Z_train, y_train).score(Z_test, y_test))
