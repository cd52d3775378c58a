"""What `describe` says, against pandas' own means and shares."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


def described(table, y):
    """The description of exactly these groups, which labels for every row force."""
    return nw.MetricClustering(len(set(y)), n_resamples=0).fit(table, y).describe()


@pytest.fixture(scope="module")
def customers():
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    table = pd.DataFrame(
        {
            "day minutes": rng.normal(np.array([250, 180, 110])[y], 10).round(),
            "plan": np.where(rng.random(150) < np.array([0.9, 0.1, 0.1])[y], "yes", "no"),
            "offers": [f"{share:.0f}%" for share in rng.normal(np.where(y == 1, 60, 20), 4)],
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(90, size=150) + 900 * (y == 2), "D"),
            "income": np.where(y == 2, np.nan, rng.normal(50, 5, 150)),
            "noise": rng.normal(size=150),
        }
    )
    return table, y, described(table, y)


def texts(group):
    return {trait.column: trait.text for trait in group.traits}


def test_amounts_and_values_are_in_the_users_units(customers):
    table, y, groups = customers
    minutes = table["day minutes"].groupby(y == 0).mean()
    plan = (table["plan"] == "yes").groupby(y == 0).mean()
    offers = table["offers"].str.rstrip("%").astype(float).groupby(y == 1).mean()
    joined = table["joined"].groupby(y == 2).mean().dt.date
    assert (
        texts(groups[0])["day minutes"]
        == f"day minutes high ({minutes[True]:.0f} against {minutes[False]:.0f})"
    )
    assert texts(groups[0])["plan"] == f"plan: yes ({plan[True]:.0%} against {plan[False]:.0%})"
    assert (
        texts(groups[1])["offers"]
        == f"offers high ({offers[True]:.3g}% against {offers[False]:.3g}%)"
    )
    assert texts(groups[2])["joined"] == f"joined late ({joined[True]} against {joined[False]})"
    assert texts(groups[2])["income"] == "income: blank (100% against 0%)"
    assert not any("noise" in texts(group) for group in groups)


def test_a_group_in_the_middle_gets_a_range(customers):
    table, y, groups = customers
    low, high = table["day minutes"][y == 1].quantile([0.05, 0.95], interpolation="nearest")
    assert texts(groups[1])["day minutes"].startswith(f"day minutes: {low:.0f} to {high:.0f} (9")


def test_sizes_and_typical_rows(customers):
    table, y, groups = customers
    assert [(group.size, group.share) for group in groups] == [(50, 1 / 3)] * 3
    assert all((y[group.typical] == group.number).all() for group in groups)
    assert (table["plan"][groups[0].typical] == "yes").all()
    assert str(groups).startswith("Group 0 (0): 50 rows (33%)\n  day minutes high")


def test_texts_get_their_telling_words():
    rng, topics = np.random.default_rng(0), [["card", "lost", "stolen"], ["euro", "rate", "yen"]]
    fillers = ["the", "my", "please", "is", "today", "what", "help"]
    rows = [" ".join([*rng.choice(topics[i % 2], 3), *rng.choice(fillers, 4)]) for i in range(60)]
    groups = nw.MetricClustering(2, n_resamples=0).fit(rows).describe()
    words = [sorted(group.traits[0].text.split(": ")[1].split(", ")[:3]) for group in groups]
    assert sorted(words) == topics
    assert groups[0].examples[0] == rows[groups[0].typical[0]]


def test_among_hundreds_of_columns_the_telling_one_is_named():
    X, y = np.random.default_rng(0).normal(size=(40, 300)), np.arange(40) % 2
    X[:, 217] += 8 * y
    assert described(X, y)[1].traits[0].text.startswith("x217 high")
