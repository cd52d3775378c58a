from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_wine

import nearwise as nw
from nearwise._cli.options import METHODS
from nearwise._learners.shared.base import MetricLearner

X, Y = load_wine(return_X_y=True)


def test_every_learner_is_a_method():
    public = {name: getattr(nw, name) for name in nw.__all__}
    learners = {
        n for n, c in public.items() if isinstance(c, type) and issubclass(c, MetricLearner)
    }
    assert {*METHODS.values(), "Baseline"} == learners


@pytest.mark.parametrize("method", METHODS)
def test_each_method_gives_the_librarys_metric(run, method):
    rows, y = X[::3, :4], X[::3, 6] if method == "mlkr" else Y[::3]
    pd.DataFrame(rows, columns=list("abcd")).assign(kind=y).to_csv("w.csv", index=False)
    result = run(f"fit w.csv --label kind -m {method} -o w.metric --json").json()
    assert (result["method"], result["rows"], result["features"]) == (method, 60, 4)
    expected = getattr(nw, METHODS[method])().fit(rows, y).metric_
    np.testing.assert_allclose(nw.load("w.metric").pairwise(rows), expected.pairwise(rows), 1e-6)


@pytest.mark.parametrize("spelling", ["standardised", "standardized"])
def test_an_unlearned_distance_is_a_method_and_needs_no_labels(run, spelling):
    np.save("x.npy", X)
    run(f"fit x.npy -m {spelling} -o x.metric")
    np.testing.assert_allclose(nw.load("x.metric").transform(X), (X - X.mean(0)) / X.std(0))


def test_what_was_done_to_the_table_is_said(run, plants):
    outcome = run("fit plants.csv --label SPECIES -m sdml -o p.metric")
    assert outcome.out == ""
    for words in ("'tag', which is not", "category: 'soil'", "'mass' has 2 cells", "2 of 90"):
        assert words in outcome.err
    assert "\x1b" not in outcome.err
    names = nw.load("p.metric").feature_names
    assert names == ("width", "noise", "mass", "soil=None", "soil=clay", "soil=löss", "wild=TRUE")


def test_flags_choose_columns_and_settings(run, plants):
    run(
        "fit plants.csv -l last --kind tag=number --ignore soil,wild --ignore 3 -m sdml --seed 4 "
        "--components 2 --set alpha=0.3 --set scale=false --set prior=identity -o p.metric"
    )
    metric = nw.load("p.metric")
    assert (metric.feature_names, metric.n_components) == (("tag", "width", "mass"), 2)
    chosen = {"alpha": 0.3, "scale": False, "prior": "identity", "random_state": 4}
    assert chosen.items() <= metric.info["parameters"].items()


def test_auto_is_the_default_and_shows_its_leaderboard(run, plants):
    outcome = run("fit plants.csv -l species --group soil --time-budget 30 -o p.metric")
    info = nw.load("p.metric").info
    assert (info["learner"], info["parameters"]["time_budget"]) == ("AutoMetric", 30)
    assert info["summary"] in outcome.out
    assert info["summary"] in run("inspect p.metric").out
    assert run("inspect p.metric --json").json()["leaderboard"] == info["leaderboard"]


@pytest.mark.parametrize("method", ["auto", "mlkr"])
def test_a_whole_number_target_is_a_quantity(run, plants, method):
    plants.assign(species=(1000 * plants.width).round().astype(int)).to_csv("q.csv", index=False)
    run(f"fit q.csv -l species -m {method} -o q.metric")
    assert run("inspect q.metric --json").json()["columns"][0]["column"] == "width"
    predicted = pd.DataFrame(run("predict q.metric q.csv plants.csv --json").json())
    assert np.abs(predicted.prediction - 1000 * plants.width).mean() < 100


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.arange(90) // 3, "taken as classes"),
        (np.arange(90) ** 2 // 220 * 3 + (np.arange(90) == 0), "as a quantity"),
    ],
)
def test_numbered_classes_are_told_from_counts(run, plants, values, words):
    plants.assign(species=values).to_csv("n.csv", index=False)
    assert words in run("fit n.csv -l species -m covariance -o n.metric").err


def test_the_same_seed_gives_the_same_file(run, plants):
    for name in "ab":
        run(f"fit plants.csv -l species --seed 5 -o {name}.metric")
    assert Path("a.metric").read_bytes() == Path("b.metric").read_bytes()


def test_pairs_and_triplets_are_matched_by_id(run, plants):
    plants.drop(columns=["soil", "wild", "mass", "species"]).to_csv("bare.csv", index=False)
    rows, tags = plants[["width", "noise"]].to_numpy(), plants.tag.to_numpy()
    triplets = np.arange(80)[:, None] + [0, 3, 4]
    pd.DataFrame(tags[triplets]).to_csv("t.csv", index=False, header=False)
    near, far = (pd.DataFrame(tags[triplets[:, [0, j]]], columns=["a", "b"]) for j in (1, 2))
    pd.concat([near.assign(same="yes"), far.assign(same="no")]).to_csv("p.csv", index=False)
    for flag, constraints in {
        "--triplets t.csv": nw.Triplets(triplets, n_samples=90),
        "--pairs p.csv": nw.Pairs(triplets[:, :2], triplets[:, [0, 2]], n_samples=90),
    }.items():
        run(f"fit bare.csv --id tag {flag} -m sdml -o p.metric")
        expected = nw.SDML().fit(rows, constraints=constraints).metric_.matrix()
        np.testing.assert_allclose(nw.load("p.metric").matrix(), expected)
        scores = run(f"evaluate bare.csv --id tag {flag} -m sdml --json").json()
        assert "tuples are held out" in scores["notes"][0]
        assert min(scores["results"]["sdml"]["mean"].values()) > 0.9


@pytest.mark.parametrize(
    "arguments",
    [
        "w.npz",
        "x.npy --labels y.npy",
        "x.npy --labels y.txt",
        "xy.npy --label last",
        "sparse.npz --labels w.npz",
        "w.svm",
        "bare.csv --label 14",
        "w.parquet",
        "w.xlsx",
        "w.arff",
        "-",
    ],
)
def test_every_format_gives_the_same_distances(run, arguments):
    frame = pd.DataFrame(X).add_prefix("f").assign(target=Y)
    name = arguments.split()[0]
    np.savez("w.npz", X=X, y=Y)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.save("xy.npy", frame.to_numpy())
    Path("y.txt").write_text("\n".join(np.array(["a", "b", "c"])[Y]))
    sparse.save_npz("sparse.npz", sparse.csr_array(X))
    dump_svmlight_file(X, Y, "w.svm", zero_based=False)
    frame.to_csv("bare.csv", index=False, header=False)
    head = "".join(f"@attribute f{j} real\n" for j in range(13)) + "@attribute class {0,1,2}\n"
    Path("w.arff").write_text(f"@relation w\n{head}@data\n{Path('bare.csv').read_text()}")
    if name in ("w.parquet", "w.xlsx"):
        pytest.importorskip("pyarrow" if name == "w.parquet" else "openpyxl")
        (frame.to_parquet if name == "w.parquet" else frame.to_excel)(name)
    piped = frame.to_csv(index=False).encode()
    run(f"fit {arguments} -m lfda -o w.metric", stdin=piped)
    run(f"transform w.metric {name} -o z.npy", stdin=piped)
    expected = nw.LFDA().fit(X, Y).transform(X)
    np.testing.assert_allclose(
        np.load("z.npy") - np.load("z.npy")[0], expected - expected[0], atol=1e-6
    )


def test_svmlight_keeps_the_training_files_numbering(run):
    Path("a.svm").write_text("0 0:1 1:2\n0 0:2 1:1\n1 0:5 2:3\n1 0:6 2:1\n")
    Path("b.svm").write_text("0 1:4 7:1\n")
    run("fit a.svm -m covariance -o a.metric")
    outcome = run("transform a.metric b.svm --json")
    expected = nw.load("a.metric").transform([[0, 4, 0]])[0]
    np.testing.assert_allclose(list(outcome.json()[0].values()), expected)
    assert "unused: 1 cell" in outcome.err


def test_labels_that_need_a_second_look(run, plants):
    labels = np.tile(["1", "NA", "cat"], 30).astype(object)
    labels[[0, 2]] = "1.0", "Cat"
    plants.assign(species=labels).to_csv("l.csv", index=False)
    said = run("fit l.csv -l species -m lfda -o p.metric").err
    assert "'NA'; see --unlabeled): 30 of 90" in said
    assert "read 'Cat' as 'cat'" in said
    assert "60 rows in 2 classes" in said
    assert "89 rows in 3 classes" in run("fit l.csv -l 7 --unlabeled Cat -m lfda -o p.metric").err
    assert "p(NA)" in run("predict p.metric l.csv").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("plants.csv", "--label"),
        ("plants.csv -l specis", "Did you mean 'species'?"),
        ("absent.csv -l species", "absent.csv: No such file"),
        ("typo.csv -l species", "typo.csv: row 12, column 'width': '1.o5' is not a number"),
        ("one.csv -l species", "only one class, 'ash'"),
        ("nan.npz", "row 3, column 2 is NaN"),
        ("plants.csv -l species -m magic", "There is no method 'magic'"),
        ("plants.csv -l species -m sdml --set alpa=1", "alpa is not a setting of sdml"),
        ("plants.csv -l species -m sdml --set alpha=-1", "at least 0; got -1"),
        ("plants.csv -l species -m sdml --time-budget 3", "time_budget is not a setting"),
        ("plants.csv -l width -m sdml", "Use auto or mlkr"),
        ("plants.csv -l species --pairs one.csv", "labels or from tuples"),
        ("plants.csv -l species --report absent/r.html", "create the folder absent"),
        ("p.metric -l species", "would replace"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_the_old_file(run, plants, arguments, words):
    Path("p.metric").write_text("old")
    typo = plants.astype({"width": object})
    typo.loc[10, "width"] = "1.o5"
    typo.to_csv("typo.csv", index=False)
    plants.assign(species="ash").to_csv("one.csv", index=False)
    np.savez("nan.npz", X=[[1, 2], [3, 4], [5, np.nan]], y=[0, 1, 1])
    outcome = run(f"fit {arguments} -o p.metric", status=1)
    (line,) = [line for line in outcome.err.splitlines() if not line.startswith("Note: ")]
    assert line.startswith("Error: ")
    assert words in line
    assert (outcome.out, Path("p.metric").read_text()) == ("", "old")


def test_reproduce_writes_and_prints_its_report(run):
    outcome = run("reproduce --data . --only ldm-toy -o papers")
    assert outcome.out == Path("papers/report.md").read_text(encoding="utf-8")
    assert "lacks" in run("reproduce --data .", status=1).err


def test_an_id_and_a_blank_answer_each_get_one_true_note(run, plants):
    plants.loc[:9, "wild"] = None
    plants.to_csv("plants.csv", index=False)
    notes = run("fit plants.csv --label species -m lfda -o p.metric").err.splitlines()
    (about_id,) = (line for line in notes if "'tag'" in line)
    (about_blanks,) = (line for line in notes if "'wild' has 10 cells" in line)
    assert "Rows are named" in about_id
    assert "being blank is a feature" in about_blanks
    assert "wild=(blank)" in nw.load("p.metric").feature_names
