import csv
import io
import json
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from nearwise._cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in a temporary folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def plants(tmp_path):
    """plants.csv: `width` tells the species apart, and `noise` is large and useless."""
    rng = np.random.default_rng(0)
    kind = np.arange(90) % 3
    frame = pd.DataFrame(
        {
            "tag": [f"{i:03d}" for i in range(7, 97)],
            "width": (kind + rng.normal(0, 0.15, 90)).round(3),
            "noise": rng.normal(0, 500, 90).round(1),
            "mass": rng.normal(50, 9, 90).round(2),
            "soil": rng.choice(["clay", "None", "löss"], 90),
            "wild": rng.choice(["TRUE", "FALSE"], 90),
            "species": np.array(["ash", "elm", "oak"])[kind],
        }
    )
    frame.loc[[3, 40], "mass"] = np.nan
    frame.loc[[4, 5], "species"] = ""
    frame.to_csv(tmp_path / "plants.csv", index=False)
    return frame


@pytest.fixture
def fitted(run, plants):
    """p.metric, learned from plants.csv."""
    return run("fit plants.csv --label species --id tag -m lfda -o p.metric")
