"""Searching with a picture or a typed text, and the page of matches before and after learning."""

import base64
import html
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw


def page():
    return Path("r.html").read_text(encoding="utf-8")


def names(section, side):
    rows = "".join(re.findall(rf'<tbody class="{side}">.*?</tbody>', section, re.S))
    return re.findall(r'class="name"><bdi>(.*?)<', rows)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array])
def test_the_page_has_the_standardised_neighbours_and_the_learned_ones(run, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3)) * [1, 50, 0.01]
    metric = nw.NCA().fit(form(X) if form is pd.DataFrame else X, X[:, 0] > 0).metric_
    nw.report.write_matches("r.html", nw.NeighborIndex(metric, form(X)), n_neighbors=3)
    expected = {"Before": cdist(X, X, "seuclidean"), "After": metric.pairwise(X)}
    sections = page().split("<section")[1:]
    assert len(sections) == 30
    assert "30 of 100 queries" in page()
    for section in sections:
        (query,) = map(int, names(section, "Query"))
        for side, distances in expected.items():
            assert names(section, side) == list(map(str, distances[query].argsort()[1:4]))
    assert any(names(each, "Before") != names(each, "After") for each in sections)


@pytest.mark.parametrize("source", ["p.metric plants.csv", "p.index"])
def test_the_page_agrees_with_the_commands_lines(run, fitted, source):
    run("index p.metric plants.csv -o p.index")
    lines = run(f"search {source} -r 009 -r 020 --report r.html --where", "mass > 50").rows()
    assert names(page(), "Query") == ["009", "020"]
    assert names(page(), "After") == [line["match"] for line in lines]
    assert "100% after" in page()
    assert "100% before" not in page()
    run(f"search {source} plants.csv -r 009 --report r.html --where", "mass > 500")
    assert page().count("No match") == 2


@pytest.mark.parametrize("source", ["c.metric colours", "c.index"])
def test_a_picture_finds_pictures_and_the_page_shows_them(run, source):
    rng = np.random.default_rng(0)

    def draw(path, channel):
        pixels = rng.integers(0, 60, (300, 400, 3)) + 190 * np.eye(3, dtype=int)[channel]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)

    for number in range(12):
        draw(f"colours/{('red', 'green', 'blue')[number % 3]}/{number}.jpg", number % 3)
    draw("new.jpg", 1)
    run("fit colours -m euclidean -o c.metric")
    run("index c.metric colours -o c.index")
    lines = run(f"search {source} new.jpg -k 4 --report r.html").rows()
    assert [(line["query"], line["label"]) for line in lines] == [("new.jpg", "green")] * 4
    shown = re.findall(r'<img src="data:image/jpeg;base64,(.*?)" alt="(.*?)"', page())
    del shown[1:5]  # The matches before learning.
    assert [name for _, name in shown] == ["new.jpg", *(line["match"] for line in lines)]
    for content, _ in shown:
        picture = Image.open(io.BytesIO(base64.b64decode(content)))
        assert picture.size == (240, 180)
        assert np.mean(picture, axis=(0, 1)).argmax() == 1


def test_a_typed_text_finds_texts_which_stay_text_on_the_page(run):
    topics = {"card": "<script>my card</script> was stolen", "rate": "the exchange rate is poor"}
    rows = [(f"{text} on day {day}", topic) for topic, text in topics.items() for day in range(9)]
    pd.DataFrame(rows, columns=["message", "label"]).to_csv("mail.csv", index=False)
    run("fit mail.csv -m euclidean -o m.metric")
    run("index m.metric mail.csv -o m.index")
    for source in ("m.metric mail.csv", "m.index"):
        lines = run(f"search {source} -k 1 --report r.html -t exchange -t", "<b>stolen").rows()
        assert [(line["query"], line["label"]) for line in lines] == [
            ("exchange", "rate"),
            ("<b>stolen", "card"),
        ]
        assert lines[1]["message"].startswith(topics["card"])
        assert html.escape(lines[1]["message"]) in page()
        assert "&lt;b&gt;stolen" in page()
        assert "<script" not in page()
        assert "use --text" in run(f"search {source}", "my card", status=1).err
    assert "is empty" in run("search m.index --text", " ", status=1).err


def test_a_chosen_row_keeps_its_name_and_has_reasons_and_every_column(run):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 19)).round(2)).add_prefix("m")
    rows.to_csv("rows.csv", index=False)
    run("fit rows.csv -m euclidean -o m.metric")
    lines = run("search m.metric rows.csv rows.csv --row 21 -k 2 --why --report r.html").rows()
    assert names(page(), "Query") == ["21"]
    assert all(reason in page() for reason in lines[1]["differs most in"].split("; "))
    assert set(re.findall(r'data-label="(m\d+)"', page())) == set(rows)
