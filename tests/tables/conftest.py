import numpy as np
import pandas as pd
import pytest

from tests.cli.conftest import run  # noqa: F401


@pytest.fixture
def hotel():
    """Bookings of every kind of column, and their class, which only the season tells."""
    rng, n = np.random.default_rng(0), 360
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1400, n), "D")
    frame = pd.DataFrame(
        {
            "ref": [f"{i:04d}" for i in range(n)],
            "nights": rng.integers(1, 9, n),
            "deposit": np.where(rng.random(n) < 0.2, np.nan, rng.normal(90, 20, n).round(1)),
            "meal": rng.choice(["bed", "half", "full"], n),
            "agent": rng.choice([f"agent {i}" for i in range(60)], n),
            "repeat": rng.random(n) < 0.3,
            "arrival": day,
            "latitude": rng.uniform(37, 38, n).round(4),
            "longitude": rng.uniform(-9, -8, n).round(4),
        }
    )
    return frame, pd.Series(np.where(day.month.isin([5, 6, 7, 8, 9]), "high", "low"), name="rate")
