"""Pairs and triplets that name rows by id."""

import pytest

from nearwise.exceptions import DataWarning
from nearwise.io import read_pairs, read_records, read_triplets

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")

IDS = ["007", "008", "x", "twin", "twin"]


def tuples(tmp_path, reader, text):
    (path := tmp_path / "t.csv").write_text(text)
    return reader(path, IDS)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,similar\n007,008,1\n007,x,0\n",
        "007;008;yes\n007;x;no\n",
        "Judged pairs\n\nSame,left,right\nTRUE,007,008\nFALSE,007,x\n",
        "a,b,different\n007,008,0\n007,x,1\n",
        "0,1,2\n007,008,1\n007,x,-1\n",
    ],
)
def test_pairs_by_id(tmp_path, text):
    pairs = tuples(tmp_path, read_pairs, text)
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[0, 1]], [[0, 2]])


@pytest.mark.parametrize(("rows", "first"), [("1,2,3", 1), ("0,1,2", 0)])
def test_row_numbers_count_from_one_unless_there_is_a_zero(tmp_path, rows, first):
    (path := tmp_path / "t.csv").write_text(f"anchor,near,far\n{rows}\n")
    with pytest.warns(DataWarning, match=f"count from {first}"):
        triplets = read_triplets(path, 3)
    assert triplets.indices.tolist() == [[0, 1, 2]]


def test_triplets_by_role_with_weights(tmp_path):
    triplets = tuples(tmp_path, read_triplets, "weight,far,anchor,near\n0.5,x,007,008\n")
    assert (triplets.indices.tolist(), triplets.weights.tolist()) == ([[0, 1, 2]], [0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,y\n7,008,1\n", "row 2, column 'a': no row has the id '7'.*Did you mean '007'"),
        ("p,q,1\n007,008,1\n", "row 1.* no row has the id 'p'"),
        ("a,b,y\n007,twin,1\n", "several rows have the id 'twin'"),
        ("a,b,y\n007,008,maybe\n", "row 2, column 'y': 'maybe' is not a verdict"),
        ("a,b,y\n007,008,1\n008,007,0\n", "rows 2 and 3 contradict"),
        ("a,b,y,weight\n007,008,1,-2\n", "row 2 needs a weight"),
        ("a,b\n007,008\n", "two ids and a verdict"),
    ],
)
def test_bad_pairs(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        tuples(tmp_path, read_pairs, text)


def test_skipped_questions_and_private_columns_are_passed_over(tmp_path):
    text = "left,right,alike,_screen\n007,008,1,1\n007,,,2\n007,x,0,3\n"
    with pytest.warns(DataWarning) as notes:
        pairs = tuples(tmp_path, read_pairs, text)
    assert [str(each.message) for each in notes] == ["Pairs without a verdict were passed over: 1."]
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[0, 1]], [[0, 2]])


def test_ids_of_any_type_are_compared_as_text(tmp_path):
    (named := tmp_path / "named.csv").write_text(f"id\n{2**60 + 1}\n{2**60}\n7\n")
    (bare := tmp_path / "bare.csv").write_text("size\n4\n4\n9\n")
    assert read_records(named, id="id").find(["7", 2**60]).tolist() == [2, 1]
    assert read_records(bare).find(["3", 1.0]).tolist() == [2, 0]
    with pytest.raises(ValueError, match="not a row number from 1 to 3"):
        read_records(bare).find([0])


def test_a_frame_serves_as_well_as_a_file():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [10, 10], "b": [20.0, 30.0], "same": [True, False]})
    pairs = read_pairs(frame, pd.Series([30, 20, 10]))
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[2, 1]], [[2, 0]])
