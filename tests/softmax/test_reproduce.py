"""The papers' experiments, cut short, on small stand-ins for their files."""

import json
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score

from nearwise._reproduce import EXPERIMENTS, ldm, recovery, reproduce, sdml
from nearwise._reproduce.data import informative_words


@pytest.fixture
def data(tmp_path, monkeypatch):
    for module, settings in {
        ldm: {"TOY_DRAWS": 4, "DRAWS": 1, "FOLDS": 2},
        sdml: {"REPEATS": 1, "STRENGTHS": (0.9,), "IMAGE_ROWS": (20, 30)},
        recovery: {"REPEATS": 2, "FEATURES": (20, 80), "PAIRS": (500, 8000)},
    }.items():
        for name, value in settings.items():
            monkeypatch.setattr(module, name, value)
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(6), 100)
    X = rng.normal(size=(600, 6)) + 3 * np.eye(6)[y]
    for name, step in (("ionosphere", 10), ("sonar", 10), ("corel_cet36", 1)):
        table = np.column_stack([X, y])[::step]
        np.savetxt(tmp_path / f"{name}.csv", table, delimiter=",", header="a,b,c,d,e,f,label")
    np.savez(tmp_path / "corel_cm225.npz", X=X, y=y)
    counts = rng.poisson(0.5 + 3 * np.tile(np.eye(6), 2)[y])
    sparse.save_npz(tmp_path / "news20_counts.npz", sparse.csr_array(counts))
    np.savez(tmp_path / "news20_meta.npz", y=y)
    return tmp_path


def values(report):
    results = json.loads(report.with_name("results.json").read_text())
    return {name: result["values"] for name, result in results.items()}


def test_every_experiment_is_reported(data):
    pytest.importorskip("matplotlib")
    seen = []
    report = reproduce(data, data / "out", progress=seen.append)
    found, text = values(report), report.read_text(encoding="utf-8")
    assert seen == list(found) == list(EXPERIMENTS)
    for name in set(EXPERIMENTS) - {"sdml-uci"}:
        assert f"({name}.png)" in text
        assert (data / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")

    toy = {name: np.mean(scores) for name, scores in found["ldm-toy"]["accuracy"].items()}
    rivals = max(toy["Euclidean"], toy["PGDM"])
    assert toy["LDM"] > rivals
    assert toy["Default LDM()"] > max(rivals, toy["Default PGDM()"])
    powers = found["sdml-recovery"]["powers"]
    assert powers["Frobenius"] == pytest.approx([-0.5, 0.5], abs=0.12)
    assert powers["spectral"] == pytest.approx([-0.5, 0], abs=0.15)
    assert np.mean(found["sdml-uci"]["errors"]["SDML, identity prior"]["wine"]) < 8
    for name in ("ldm-images", "ldm-text"):
        assert min(map(np.mean, found[name]["accuracy"].values())) > 80


def test_a_seed_repeats_and_tables_need_no_matplotlib(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    reports = [
        reproduce(data, data / str(run), seed=seed, only=["sdml-concentration"])
        for run, seed in enumerate([1, 1, 2])
    ]
    assert values(reports[0]) == values(reports[1]) != values(reports[2])
    assert "No figure was drawn" in reports[0].read_text(encoding="utf-8")


def test_words_are_ranked_by_mutual_information():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    counts = rng.poisson(rng.random((3, 30))[y])
    expected = np.argsort([-mutual_info_score(y, column > 0) for column in counts.T])[:10]
    assert informative_words(sparse.csr_array(counts), y, 10).tolist() == expected.tolist()


def test_bad_input_is_named(data):
    (data / "sonar.csv").unlink()
    with pytest.raises(FileNotFoundError, match=r"lacks 'sonar\.csv'"):
        reproduce(data, data / "out")
    with pytest.raises(ValueError, match="ldm-toy"):
        reproduce(data, data / "out", only=["toy"])
    assert not (data / "out").exists()
    (data / "corel_cm225.npz").write_text("not an archive")
    with pytest.raises(ValueError, match=r"Cannot read .*corel_cm225"):
        reproduce(data, data / "out", only=["sdml-images"])
