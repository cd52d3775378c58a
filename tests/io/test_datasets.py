"""A file's ids and blanks mean the same, whatever wrote the file and whatever the metric saw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.io import _chunks, map_dataset, read_dataset, read_table

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")

ROWS = pd.DataFrame({"x": [1.5, 4.5, 2.5, 9.5, 7.5, 3.5], "label": list("ababab")})
IDS = [6, 5, 4, 3, 2, 1]


@pytest.fixture
def saved(tmp_path):
    def saved(frame, index=False):
        frame.to_csv(path := tmp_path / "rows.csv", index=index)
        return path

    return saved


@pytest.mark.parametrize("name", ["id", "ID", "customer_id", "sku"])
@pytest.mark.parametrize("trained", ["no id", "another id", "a row index", "an array"])
def test_an_id_column_names_the_rows_whatever_the_metric_recorded(saved, name, trained):
    if trained == "an array":
        metric = nw.Metric.from_diagonal([1.0])
    else:
        rows = ROWS.assign(old_id=list("uvwxyz")) if trained == "another id" else ROWS
        metric = read_dataset(saved(rows, trained == "a row index")).fit(nw.Baseline())
    path = saved(ROWS.assign(**{name: IDS}), index=trained == "a row index")
    data = read_dataset(path, metric=metric)
    assert (data.id, data.find(["5"]).tolist()) == (name, [1])


def test_the_chosen_id_stands_and_a_recurring_one_names_nothing(saved):
    rows = ROWS.assign(id=IDS, tag=list("uvwxyz"))
    metric = read_dataset(saved(rows), id="tag").fit(nw.Baseline())
    assert read_dataset(saved(rows), metric=metric).id == "tag"
    assert read_dataset(saved(rows.drop(columns="tag")[:1]), metric=metric).id == "id"
    assert read_dataset(saved(ROWS.assign(shop_id=[1, 2] * 3)), metric=metric).id is None


@pytest.mark.parametrize("order", [1, -1])
def test_every_chunk_of_a_file_has_the_same_id(saved, tmp_path, monkeypatch, order):
    monkeypatch.setattr(_chunks, "CHUNK_BYTES", 512)
    metric = nw.Metric.from_diagonal([1.0], feature_names=["x"])
    path = saved(pd.DataFrame({"x": 0.5, "shop_id": np.maximum(np.arange(900), 450)[::order]}))
    map_dataset(lambda rows: {"id": [str(rows.id)]}, path, tmp_path / "z.parquet", metric=metric)
    names = read_table(tmp_path / "z.parquet")["id"]
    assert len(names) > 1 == names.n_unique()


def test_a_column_that_a_metric_needs_cannot_be_ignored_in_vain(saved):
    metric = nw.Metric.from_diagonal([1.0], feature_names=["x"])
    with pytest.raises(ValueError, match="the metric needs 'x'"):
        read_dataset(saved(ROWS), metric=metric, ignore=["x"])


@pytest.mark.parametrize("writer", ["pandas", "R's write.csv", "R's write.table", "xlsx"])
def test_a_saved_row_index_is_never_learned_from(tmp_path, writer):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"u": rng.normal(size=600).round(3), "label": np.repeat(["a", "b"], 300)})
    rows, path = rows.sample(60, random_state=0), tmp_path / "rows"
    if writer == "xlsx":
        pytest.importorskip("python_calamine")
        rows.to_excel(path := path.with_suffix(".xlsx"))
    else:
        rows = rows if writer == "pandas" else rows.rename(index=str)
        style = {"sep": " ", "index_label": False} if "table" in writer else {}
        rows.to_csv(path, quoting=0 if writer == "pandas" else 2, **style)
    assert read_dataset(path).fit(nw.Baseline()).feature_names == ("u",)


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#N/A", "#VALUE!"])
def test_an_error_cell_is_a_blank_in_every_format(tmp_path, error):
    pytest.importorskip("python_calamine")

    def features(name, blank):
        rows = pd.DataFrame({"x": [1.5, blank, 2.5, 4, 7], "soil": ["a", "b", blank, "a", "b"]})
        (rows.to_csv if name.endswith("csv") else rows.to_excel)(tmp_path / name, index=False)
        return nw.TableEncoder().fit_transform(read_table(tmp_path / name))

    for name in ("t.csv", "t.xlsx"):
        assert_allclose(features(name, error), features("blank.csv", None))
