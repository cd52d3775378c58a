import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

EXAMPLE = Path(__file__).parents[2] / "examples" / "banking77.py"


def test_the_example_adapts_a_real_model_to_the_labels(tmp_path, minilm):
    # The model groups these texts by their subject, but the label is the day.
    subjects = ["card", "mortgage", "phone", "passport", "salary", "refund", "password", "taxi"]
    rows = [
        (f"{opening} my {subject} on {day}", "test" if subject in subjects[5:] else "train", day)
        for subject in subjects
        for opening in ("I asked about", "Something went wrong with")
        for day in ("Monday", "Tuesday", "Friday")
    ]
    pd.DataFrame(rows, columns=["text", "split", "label"]).to_csv(tmp_path / "t.csv", index=False)
    result = json.loads(
        subprocess.check_output([sys.executable, EXAMPLE, tmp_path / "t.csv", "--json"])
    )
    raw, adapted = (result["results"][name]["mean"]["map_at_r"] for name in ("cosine", "adapter"))
    assert (result["queries"], result["documents"]) == (18, 30)
    assert adapted > raw + 0.15
