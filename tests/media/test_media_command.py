"""Texts and pictures from end to end: the command in a fresh process, and a saved metric."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.tables.kinds.media import cache


def test_a_saved_metric_still_gives_the_same_features(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent.parent / "fixtures" / "media-1")
    case = json.loads(Path("expected.json").read_text())
    assert_allclose(nw.load("media.metric").transform(case["X"]), case["Z"], atol=0.01)


def test_the_command_finds_texts_by_meaning_with_a_named_model(minilm, tmp_path):
    texts = ["my wallet was stolen", "a thief took the purse", "rain is forecast", "a wet day"]
    table = pd.DataFrame({"body": texts, "label": ["crime", "crime", "weather", "weather"]})
    table.to_json(tmp_path / "news.jsonl", orient="records", lines=True)
    (tmp_path / "new.txt").write_text("storms, drizzle\nrobbery\n")
    for words in (
        f"fit news.jsonl --method cosine --text-model {minilm} -o m",
        "search m news.jsonl new.txt -k 1 -o found.csv",
    ):
        command = [sys.executable, "-m", "nearwise", *words.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert pd.read_csv(tmp_path / "found.csv").label.tolist() == ["weather", "crime"]


def test_slow_embedding_is_counted_and_a_second_run_has_nothing_to_count(
    photos, monkeypatch, capsys
):
    clock = count(0, 10)
    monkeypatch.setattr(cache, "monotonic", lambda: next(clock))
    paths = sorted(photos.glob("*/*"))
    nw.TableEncoder().fit(paths)
    assert capsys.readouterr().err.splitlines()[-1] == "Embedded 48 of 48 pictures"
    nw.TableEncoder().fit(paths)
    assert capsys.readouterr().err == ""
