from copy import copy

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


def strangers(n, seed):
    rng = np.random.default_rng(seed)

    def words(length):
        return [
            "".join(each).title() for each in rng.choice(list("abdeghiklmnoprstuvz"), (n, length))
        ]

    return pd.DataFrame(
        {
            "name": [f"{first} {last}" for first, last in zip(words(6), words(8), strict=True)],
            "street": [f"{rng.integers(1, 200)} {word} Road" for word in words(7)],
            "phone": [f"0{rng.integers(100, 999)} {rng.integers(10**6, 10**7)}" for _ in range(n)],
            "town": rng.choice(["Ely", "Ayr", "Rye", "Looe", "Hove"], n),
        }
    )


@pytest.fixture(scope="session")
def people():
    """C000 to C119 are strangers. C120 to C149 are the first 30 again, with a slip in the name."""
    known = strangers(120, 0)
    again = known[:30].assign(name=known.name.str[:9] + known.name.str[10:])
    rows = pd.concat([known, again], ignore_index=True)
    return rows.assign(id=[f"C{i:03}" for i in range(150)])


@pytest.fixture(scope="session")
def newcomers():
    return strangers(6, 1).assign(id=[f"N{i}" for i in range(6)])


@pytest.fixture(scope="session")
def _customers(people):
    return nw.Deduplicator(id="id").fit(people)


@pytest.fixture
def customers(_customers):
    """A fitted deduplicator of the people. Changes to a shallow copy never reach the original."""
    return copy(_customers)
