import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

import nearwise as nw
from nearwise.exceptions import DataWarning
from nearwise.io import Answer, AnswerFile, read_dataset

pytestmark = pytest.mark.filterwarnings("ignore:Left out as an id")
FIXTURES = Path(__file__).parent.parent / "fixtures"
GIVEN = [(5, 9, True), (5, 3, False), (5, 70, None), (40, 2, True), (40, 3, False)]


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answered(data, given=GIVEN, right=None):
    file = AnswerFile("a.csv", data, right)
    for row, candidate, verdict in given:
        file.update(row, {candidate: Answer(row, candidate, verdict, 0.25, 0.75)})
    return file


def found(path="houses.csv", **options):
    return [answer[:3] for answer in AnswerFile("a.csv", read_dataset(path, **options)).answers]


def test_it_is_an_ordinary_pairs_file(houses):
    answered(read_dataset("houses.csv", id="ref"))
    with pytest.warns(DataWarning, match="without a verdict"):
        plain = nw.io.read_pairs("a.csv", houses["ref"])
    for pairs in (plain, read_dataset("houses.csv", pairs="a.csv").y):
        assert pairs.similar.tolist() == [[5, 9], [40, 2]]
        assert pairs.dissimilar.tolist() == [[5, 3], [40, 3]]


def test_the_first_format_still_reads():
    shutil.copy(FIXTURES / "answers-1.csv", "a.csv")
    Path("trees.csv").write_text("height,name\n7,yew\n20.5,oak\n,élm\n7,yew\n", encoding="utf-8")
    assert found("trees.csv") == [(1, 2, True), (1, 3, False), (0, 2, None)]


def test_a_pair_keeps_only_its_latest_answer_unless_there_are_two_tables(houses):
    data, both_ways = read_dataset("houses.csv"), [(1, 2, True), (2, 1, False)]
    answered(data, both_ways)
    assert found() == [(2, 1, False)]
    Path("a.csv").unlink()
    answered(data, both_ways, right := read_dataset("houses.csv"))
    assert [each[:3] for each in AnswerFile("a.csv", data, right).answers] == both_ways


def test_answers_follow_their_rows_into_a_file_saved_otherwise(houses):
    houses = houses.drop(columns="ref")
    houses.to_csv("houses.csv", index=False)
    answered(read_dataset("houses.csv"))
    order = np.random.default_rng(0).permutation(120)
    extra = pd.DataFrame([{"area": 2.5, "price": "ask", "garden": 1, "town": "Rye"}])
    changed = pd.concat([extra, houses.iloc[order]]).iloc[:, ::-1]
    changed.to_csv("houses.csv", index=False, sep="\t", na_rep="NA")
    place = np.argsort(order) + 1
    assert found(ignore=["price"]) == [(place[a], place[b], verdict) for a, b, verdict in GIVEN]
    pairs = read_dataset("houses.csv", pairs="a.csv", ignore=["price"]).y
    assert pairs.similar.tolist() == place[[[5, 9], [40, 2]]].tolist()


def test_answers_about_changed_rows_wait_until_the_rows_come_back(houses):
    answered(read_dataset("houses.csv", id="ref"))
    # The id of row 3 now names another house.
    houses.assign(area=houses["area"].mask(houses.index == 3, 999)).to_csv("new.csv", index=False)
    with pytest.warns(DataWarning, match="set aside: 2"):
        file = AnswerFile("a.csv", read_dataset("new.csv", id="ref"))
    assert [each[:3] for each in file.answers] == [each for each in GIVEN if each[1] != 3]
    file.rewrite()
    assert "h003" not in Path("a.csv").read_text()
    assert set(found()) == set(GIVEN)


def test_other_data_is_refused(houses):
    answered(read_dataset("houses.csv"))
    houses.assign(area=houses["area"] + 1).to_csv("houses.csv", index=False)
    with pytest.raises(ValueError, match="None of the 4 answers"):
        found()


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_rows_of_an_array_are_followed(is_sparse):
    X = np.random.default_rng(0).poisson(2, size=(80, 12)).astype(float)
    save = (lambda X: sparse.save_npz("X.npz", sparse.csr_array(X))) if is_sparse else None
    save = save or (lambda X: np.savez("X.npz", X=X))
    save(X)
    answered(read_dataset("X.npz"))
    save(X[::-1])
    assert found("X.npz") == [(79 - a, 79 - b, verdict) for a, b, verdict in GIVEN]


def test_a_picture_is_known_by_its_content():
    Path("photos").mkdir()
    for shade in range(4):
        Image.new("RGB", (8, 8), (60 * shade, 0, 0)).save(f"photos/{shade}.png")
    answered(read_dataset("photos"), [(0, 1, True)])
    Path("photos").rename("moved")
    Path("moved/0.png").rename("moved/9.png")
    Image.new("RGB", (8, 8), "blue").save("moved/0.png")
    assert found("moved") == [(4, 1, True)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheet_may_edit_it(houses, encoding):
    answered(read_dataset("houses.csv", id="ref"))
    text = Path("a.csv").read_text().replace("h009,1", "h009,0") + "h001,h007,1,,,,,\n"
    Path("a.csv").write_text(text.replace(",", ";").replace(".", ","), encoding, newline="\r\n")
    assert found(id="ref") == [(5, 9, False), *GIVEN[1:], (1, 7, True)]


def test_ids_that_look_like_formulas_stay_text_and_still_match(houses):
    houses.assign(ref="=" + houses["ref"]).to_csv("houses.csv", index=False)
    answered(read_dataset("houses.csv", id="ref"))
    assert Path("a.csv").read_text().splitlines()[1].startswith("'=h005,'=h009")
    assert found(id="ref") == GIVEN


def test_taking_back_every_answer_leaves_a_file_that_opens(houses):
    answered(read_dataset("houses.csv"), GIVEN[:1]).update(5, {9: None})
    assert found() == []
    with pytest.raises(ValueError, match="no answers yet"):
        read_dataset("houses.csv", pairs="a.csv").y  # noqa: B018


def test_it_never_writes_over_what_it_has_not_read(houses):
    data = read_dataset("houses.csv")
    file = answered(data)
    Path("a.csv").write_text("a,b,same\n1,2,1\n")
    with pytest.raises(OSError, match="Another program"):
        file.update(5, {9: None})
    assert file.get(9, 5).verdict is True
    with pytest.raises(ValueError, match="not written by"):
        AnswerFile("a.csv", data)


def test_a_bad_line_is_named(houses):
    answered(read_dataset("houses.csv", id="ref"))
    Path("a.csv").write_text(Path("a.csv").read_text().replace("h003,0", "h003,maybe"))
    with pytest.raises(ValueError, match="row 3: 'maybe' is not a verdict"):
        found()


def test_a_file_that_pandas_has_saved_again_is_read(houses, tmp_path):
    rows, path = nw.io.read_dataset(tmp_path / "houses.csv", id="ref"), tmp_path / "answers.csv"
    verdicts = {1: True, 2: None, 3: False}
    given = {each: nw.io.Answer(0, each, verdict) for each, verdict in verdicts.items()}
    nw.io.AnswerFile(path, rows).update(0, given)
    pd.read_csv(path).rename(columns=str.upper).to_csv(path, index=False)
    assert "1.0" in path.read_text()
    read = nw.io.AnswerFile(path, rows).answers
    assert {answer.candidate: answer.verdict for answer in read} == verdicts
