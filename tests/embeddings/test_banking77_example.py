import csv
import re
import sys

import numpy as np

from examples import banking77


def test_the_example_runs_and_embeds_only_once(tmp_path, monkeypatch, capsys):
    y, calls = np.arange(120) % 4, []
    with open(tmp_path / "texts.csv", "w", newline="") as file:
        rows = [(f"two\nlines {i}", "train" if i < 80 else "test", f"c{y[i]}") for i in range(120)]
        csv.writer(file).writerows([("text", "split", "label"), *rows])

    def embed(texts):  # In place of the model, which would need a download.
        calls.append(len(texts))
        return np.random.default_rng(0).normal(size=(120, 64)) + 4 * np.eye(4, 64)[y]

    monkeypatch.setattr(banking77, "embed", embed)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "texts.csv"), "--cache", str(tmp_path)])
    banking77.main()
    raw, *adapted = map(float, re.findall(r"([\d.]+)%\n", capsys.readouterr().out))
    assert min(adapted) > raw
    assert banking77.load(tmp_path / "texts.csv", tmp_path)[2].sum() == 80
    assert calls == [120]
