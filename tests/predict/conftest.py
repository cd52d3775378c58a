import numpy as np
import pandas as pd
import pytest

import nearwise as nw


def make_houses(n, seed):
    """Prices follow the area and the district, and scatter more on the hill. The rest is noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.uniform(50, 200, n).round(1),
            "district": rng.choice(["harbour", "hill", "old town"], n),
            "garden": rng.choice(["yes", "no", None], n),
            **{f"noise{j}": rng.normal(0, 100, n).round(2) for j in range(6)},
        }
    )
    hill = (X.district == "hill").to_numpy()
    return X, 2 * X.area.to_numpy() + 100 * hill + rng.normal(0, np.where(hill, 25, 5))


def make_patients(n, seed):
    """Rows, labels, and the true chance of "ill", which only two of eight columns decide."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    chance = 1 / (1 + np.exp(-2 * X[:, 0] - 3 * (X[:, 1] > 0.5) + 1))
    return X, np.where(rng.random(n) < chance, "ill", "well"), chance


@pytest.fixture(scope="session")
def houses():
    return make_houses


@pytest.fixture(scope="session")
def patients():
    return make_patients


@pytest.fixture(scope="session")
def regressor():
    ids = [f"h{row}" for row in range(500)]
    return nw.NeighborRegressor().fit(*make_houses(500, 0), ids=ids)


@pytest.fixture(scope="session")
def classifier():
    return nw.NeighborClassifier().fit(*make_patients(600, 0)[:2])
