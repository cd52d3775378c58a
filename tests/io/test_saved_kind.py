"""Saved files are told from data by their content."""

import numpy as np
import pytest

import nearwise as nw
from nearwise.io import saved_kind


def test_saved_files_are_known_whatever_their_names(tmp_path):
    metric = nw.Metric.from_diagonal([1.0])
    metric.save(tmp_path / "a.csv")
    nw.NeighborIndex(metric, np.eye(3)[:, :1]).save(tmp_path / "b")
    (tmp_path / "c.csv").write_text("left,right,alike,_left_key\n", encoding="utf-16")
    (tmp_path / "cut.predictor").write_bytes(b"P")
    kinds = [saved_kind(tmp_path / name) for name in ("a.csv", "b", "c.csv", "cut.predictor")]
    assert kinds == ["metric", "index", "answers", "predictor"]


@pytest.mark.parametrize("name", ["rows.npz", "rows.csv", "absent.metric", ""])
def test_data_is_no_saved_file(tmp_path, name):
    np.savez(tmp_path / "rows.npz", X=np.eye(2))
    (tmp_path / "rows.csv").write_text("PK,file\n1,metric.json\n")
    (tmp_path / "index.json").write_text('{"title": "My pictures"}')
    assert saved_kind(tmp_path / name) is None
