"""What a column is for follows from its cells, and a label's kind from its values."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
from nearwise.tables import _partitions
from nearwise.tables._rows import as_rows, as_table
from nearwise.tables._schema import Schema
from nearwise.tables._target import Target

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")

rng = np.random.default_rng(0)
N = 300
NOISE = rng.normal(size=N)
STORES = rng.integers(0, 20, N)


def role(name, cells):
    column = Schema.infer(as_table({name: cells, "noise": NOISE[: len(cells)]}))[0].columns[0]
    return column.role, column.kind if column.learned else None


@pytest.mark.parametrize("name", ["store_id", "ProductID", "userid", "Store", "zipcode", "id"])
@pytest.mark.parametrize("cells", [STORES * 37, STORES * 1.0, [f"S{n}" for n in STORES]])
def test_values_that_recur_are_a_category(name, cells):
    assert role(name, cells) == ("group", "category")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", [7]),
        ("id", [*range(290), *range(10)]),
        ("customer_id", [f"C{n}" for n in range(N)]),
        ("account", rng.choice(10**8, N, replace=False)),
        ("n", rng.choice(3 * N, N, replace=False)),
        *((name, rng.integers(0, 10**4, N)) for name in ("Unnamed: 0", "", "...1", "column1")),
        ("X", rng.choice(10**6, N, replace=False)),
    ],
)
def test_values_that_name_their_rows_are_left_out(name, cells):
    assert role(name, cells) == ("id", None)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("acid", STORES),
        ("customers", STORES),
        ("member", STORES % 2),
        ("sample_id", NOISE),
        ("price", rng.choice(10**6, N, replace=False)),
        ("depth", 5 * np.arange(N)),
        ("year", 1700 + np.arange(N)),
    ],
)
def test_measurements_stay_numbers(name, cells):
    assert role(name, cells) == ("feature", "number")


def test_a_numeric_store_id_that_decides_the_label_is_learned():
    frame = pd.DataFrame({"store_id": STORES + 1000, "noise": NOISE})
    y = rng.permutation(20)[STORES] % 2
    assert nw.LFDA().fit(frame[:200], y[:200]).score(frame[200:], y[200:]) > 0.95


def test_a_shuffled_row_index_in_a_file_is_no_feature(tmp_path):
    rows = pd.DataFrame({"u": rng.normal(size=900).round(3), "label": np.repeat(list("abc"), 300)})
    rows.sample(60, replace=True, random_state=0).to_csv(tmp_path / "t.csv")
    assert nw.io.read_dataset(tmp_path / "t.csv").fit(nw.Baseline()).feature_names == ("u",)
    frame = pd.read_csv(tmp_path / "t.csv").drop(columns="label")
    assert nw.Baseline().fit(frame).metric_.feature_names == ("u",)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["3.1", "3.10", "3.9"], "category"),
        (["2.5", "2.50", "3.05"], "number"),
        (["1234567890123456789", "1234567890123456788", "783214"], "category"),
    ],
)
def test_versions_and_long_codes_are_not_rounded_into_each_other(cells, kind):
    cells = cells * 2 + cells[:1] * 30
    encoder = nw.TableEncoder().fit({"c": cells})
    first, second = encoder.transform({"c": cells[:2]})
    assert encoder.kinds_ == {"c": kind} and (first != second).any() == (kind == "category")


AGES, MARKS = rng.integers(17, 80, 1200), rng.integers(0, 41, 1200)
LETTERS = np.sort(rng.integers(1, 27, 1200))


@pytest.mark.parametrize(
    ("name", "y", "beside", "is_quantity"),
    [
        ("y", AGES, None, True),
        ("mark", MARKS, None, True),
        ("y", rng.binomial(120, 0.5, 1200).clip(48, 72) - 48, None, True),
        ("y", MARKS, MARKS + rng.normal(0, 15, 1200), True),
        ("y", MARKS, rng.normal(size=41)[MARKS] + rng.normal(0, 0.1, 1200), False),
        ("y", LETTERS, np.arange(1200), False),
        ("class", AGES, None, False),
        ("y", MARKS % 5 / 2, None, True),
    ],
)
def test_whole_numbers_are_a_quantity_or_classes_alike_in_python_and_in_a_file(
    name, y, beside, is_quantity, tmp_path
):
    frame = pd.DataFrame({"n": np.resize(NOISE, 1200) if beside is None else beside, name: y})
    assert Target.of(frame[name], rows=as_rows(frame[["n"]])).regression == is_quantity
    frame.assign(other=np.resize(NOISE, 1200)).to_csv(tmp_path / "t.csv", index=False)
    assert nw.io.read_dataset(tmp_path / "t.csv", label=name).y.regression == is_quantity


def test_a_category_outside_the_sample_of_a_dask_frame_is_known(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(_partitions, "SAMPLE_ROWS", 30)
    frame = pd.DataFrame({"soil": "clay", "store_id": STORES, "noise": NOISE})
    frame.loc[[7, 150, 299], "soil"] = ["peat", "sand", "silt"]
    lazy = dd.from_pandas(frame, npartitions=4)
    found, expected = (nw.Covariance().fit(X).metric_ for X in (lazy, frame))
    assert found.feature_names == expected.feature_names
    assert_array_equal(found.encode(frame), expected.encode(frame))


def test_roles_are_saved_with_the_metric():
    frame = pd.DataFrame({"id": range(N), "store_id": STORES, "noise": NOISE})
    nw.Baseline().fit(frame).metric_.save(stream := io.BytesIO())
    schema = nw.load(io.BytesIO(stream.getvalue())).schema
    assert [column.role for column in schema.columns] == ["id", "group", "feature"]
