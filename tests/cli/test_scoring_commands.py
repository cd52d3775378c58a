import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import nearwise as nw


def test_the_recipe_and_the_metric_are_learned_inside_each_fold(run, plants):
    rows = plants[plants.species != ""].drop(columns=["tag", "wild"])
    rows.loc[rows.index[::3], "width"] = np.nan
    rows.to_csv("gaps.csv", index=False)
    encode = make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), ["width"]),
        (SimpleImputer(strategy="median"), ["noise", "mass"]),
        (OneHotEncoder(), ["soil"]),
    )
    expected = nw.evaluation.cross_validate(
        make_pipeline(encode, nw.RCA()), rows, rows.species.to_numpy(), cv=4, random_state=3
    )
    result = run("evaluate gaps.csv -l species -m rca --folds 4 --seed 3 --json").json()
    assert list(result["results"]) == ["euclidean", "standardised", "rca"]
    for name in ("knn_accuracy", "map_at_r", "pair_auc"):
        np.testing.assert_allclose(result["results"]["rca"]["folds"][name], expected.scores[name])


def test_groups_stay_on_one_side(run):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    people = people.assign(label=np.arange(40) % 2, person=[f"p{i}" for i in range(40)])
    visits = pd.concat([people] * 6)
    visits.assign(a=visits.a + rng.normal(0, 0.01, 240)).to_csv("visits.csv", index=False)
    # Leaving the column out does not stop a person's other cells from giving the label away.
    ignored, named = (
        run(f"evaluate visits.csv -m covariance --no-predictions {flag} person --json").json()
        for flag in ("--ignore", "--group")
    )
    ignored, named = ignored["results"]["covariance"], named["results"]["covariance"]
    assert ignored["known_groups"]["mean"]["knn_accuracy"] > 0.95
    assert ignored["mean"]["knn_accuracy"] < 0.7 and named["mean"]["knn_accuracy"] < 0.7


def test_a_saved_metric_is_scored_as_it_is_on_new_rows_only(run, plants, fitted):
    own = run("evaluate p.metric plants.csv --no-predictions --json")
    again = run("evaluate plants.csv -l species -m lfda --no-predictions --json").json()["results"]
    assert own.json()["results"]["saved metric"]["folds"] == again["lfda"]["folds"]
    assert "fitted again in each fold" in own.err
    plants[:60].assign(width=plants.width + 0.01).to_csv("other.csv", index=False)
    outcome = run("evaluate p.metric other.csv --json")
    assert "too good" not in outcome.err
    means = {name: r["mean"]["knn_accuracy"] for name, r in outcome.json()["results"].items()}
    assert means["saved metric"] > 0.95 > 0.6 > means["euclidean"]
    assert "leave the metric out" in run("evaluate p.metric other.csv -m sdml", status=1).err


def test_compare_uses_the_same_folds_and_survives_one_failure(run, plants):
    alone = run("evaluate plants.csv -l species -m rca --json").json()["results"]["rca"]
    outcome = run("compare plants.csv -l species -m lfda,rca -m sdml --set sdml.alpha=-1 --json")
    assert outcome.json()["results"]["rca"]["folds"] == alone["folds"]
    assert "sdml is left out" in outcome.err
    lines = run("compare plants.csv -l species -m lfda,rca").out.splitlines()
    assert lines[-1].split()[:2] == ["rca", f"{alone['mean']['knn_accuracy']:.3f}"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "command",
    [
        "fit odd.csv -l species -m sdml -o p.metric",
        "evaluate odd.csv -l mass -m mlkr",
        "evaluate odd.csv -l species -m standardised",
        "compare odd.csv --triplets t.csv -m sdml,itml",
    ],
)
def test_the_report_is_self_contained_and_keeps_text_as_text(run, plants, command):
    pytest.importorskip("matplotlib")
    name = "<i>$x^{$ [bold]日本"
    odd = plants.rename(columns={"width": name}).assign(tag="<script>" + plants.tag)
    odd.assign(species="<u>" + odd.species + "\x07").to_csv("odd.csv", index=False)
    triplets = odd.tag.to_numpy()[np.arange(80)[:, None] + [0, 3, 4]]
    pd.DataFrame(triplets).to_csv("t.csv", index=False, header=False)
    result = run(f"{command} --id tag --report r.html --json").json()
    assert not [note for note in result["notes"] if "Glyph" in note or "layout" in note]
    page = Page("r.html")
    assert not page.tags & {"script", "i", "u", "link"}
    assert "<script>0" in page.text
    assert "\x07" not in page.text
    for scores in result["results"].values():
        assert f"{next(iter(scores['mean'].values())):.3f}" in page.text
    assert len(page.addresses) >= 5
    assert all(address.startswith("data:image/svg+xml;") for address in page.addresses)
    images = [ElementTree.fromstring(base64.b64decode(a.partition(",")[2])) for a in page.addresses]
    assert name in "".join(text for image in images for text in image.itertext())
