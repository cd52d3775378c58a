"""Files that once gave a wrong answer in silence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.exceptions import DataWarning


def write(name, text):
    Path(name).write_text(text.replace(" / ", "\n") + "\n")


def coordinates(outcome):
    return pd.DataFrame(outcome.rows()).filter(regex=r"^z\d").astype(float).to_numpy()


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ('pay,label / "600,50",lo / 700,lo / "1.800,25",hi / 1.850,hi / 2.400,hi', ""),
        ("pay,label / 600,lo / 700,lo / 1.800,hi / 1.850,hi / 2.400,hi", "--decimal comma"),
    ],
)
def test_a_columns_decimal_mark_is_part_of_the_metric(run, text, flag):
    write("pay.csv", text)
    write("new.csv", "pay / 1.850 / 2.400")
    run(f"fit pay.csv -m standardised {flag} -o m")
    assert nw.load("m").encode(nw.io.read_table("new.csv")).tolist() == [[1850], [2400]]
    outcome = run("transform m new.csv")
    assert_allclose(coordinates(outcome), nw.load("m").transform({"pay": [1850, 2400]}))


def test_python_reads_a_columns_marks_as_the_command_did(run):
    write("a.csv", 'pay,rate / "$50,000",0.25 / "$61,500",0.5 / "$9,000",0.75')
    run("fit a.csv -m standardised -o m")
    frame = pd.read_csv("a.csv")
    assert nw.load("m").encode(frame)[:, 0].tolist() == [50_000, 61_500, 9000]
    assert_allclose(nw.Baseline().fit_transform(frame), coordinates(run("transform m a.csv")))


@pytest.mark.parametrize("cells", ["1,234;a / 2,500;b", "1.234;a / 987;b"])
def test_a_mark_that_nothing_settles_is_refused_with_its_flag(run, cells):
    write("a.csv", f"x;label / {cells}")
    said = run("fit a.csv -m euclidean -o m", status=1).err
    assert "a.csv: row 2, column 'x'" in said and "--decimal point or --decimal comma" in said


def test_a_suffix_changes_the_value(run):
    write("a.csv", "pay / 850 / 1.2k / 40k / 70k")
    run("fit a.csv -m standardised -o m")
    (match,) = run("search m a.csv --row 1 -k 1 --why").rows()
    assert (match["match"], match["differs most in"]) == ("2", "pay 850 vs 1.2k (100%)")


def test_a_frame_that_has_lost_its_na_words_is_warned_of(run):
    pd.DataFrame({"region": ["NA", "EU", ""] * 5, "x": np.arange(15) / 2}).to_csv(
        "a.csv", index=False
    )
    run("fit a.csv -m standardised -o m")
    with pytest.warns(DataWarning, match="keep_default_na=False"):
        nw.load("m").transform(pd.read_csv("a.csv"))
    kept = nw.load("m").transform(pd.read_csv("a.csv", keep_default_na=False))
    assert_allclose(kept, coordinates(run("transform m a.csv")))


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_with_the_other_first_index_is_refused(run, first):
    for name, start in (("a.svm", first), ("b.svm", 1 - first)):
        write(
            name, " / ".join(f"{i % 2} {start}:{i + 1} {start + 1}:{i * i + 1}" for i in range(6))
        )
    run("fit a.svm -m covariance -o m")
    assert f"count from {1 - first}" in run("transform m b.svm", status=1).err


def test_rows_that_share_a_label_by_patient_stay_in_one_fold(run):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    patients = patients.assign(patient_id=np.arange(40) + 100, label=rng.integers(0, 2, 40))
    visits = pd.concat([patients] * 10, ignore_index=True)
    visits[list("abc")] += rng.normal(0, 0.01, (400, 3))
    visits.to_csv("v.csv", index=False)
    outcome = run("evaluate v.csv -m rca --no-predictions")
    assert "same 'patient_id'" in outcome.err and "--group" in outcome.err
    assert "rca, known patient_id" in outcome.out
    assert "known" not in run("evaluate v.csv -m rca --no-predictions --group patient_id").out
    visits.assign(a=visits.a.round(1), label=visits.a.round(1) > 0).drop(
        columns="patient_id"
    ).to_csv("w.csv", index=False)
    assert "known" not in run("evaluate w.csv -m rca --no-predictions").out


def test_ignoring_one_of_a_saved_metrics_columns_takes_it_out_of_the_distance(run):
    write("a.csv", "x,y / 0.5,0.5 / 0.5,9.5 / 1.5,0.5")
    run("fit a.csv -m euclidean -o m")
    assert run("search m a.csv -r 1 -k 1").rows()[0]["match"] == "3"
    outcome = run("search m a.csv -r 1 -k 1 --ignore y")
    assert outcome.rows()[0]["match"] == "2" and "'y'" in outcome.err


def test_pairs_by_id_and_a_data_set_in_python(run):
    write("a.csv", "sku,x,y / 007,0.5,3.5 / 012,0.6,9.5 / 031,7.5,3.4 / 044,7.7,9.0")
    write("p.csv", "a,b,same / 007,012,yes / 031,044,yes / 007,031,no / 012,044,no")
    data = nw.io.read_dataset("a.csv", id="sku", pairs="p.csv")
    assert data.y.similar.tolist() == [[0, 1], [2, 3]] and data.find(["031"]).tolist() == [2]
    run("fit a.csv --id sku --pairs p.csv -m sdml -o m")
    assert data.fit(nw.SDML()) == nw.load("m")
