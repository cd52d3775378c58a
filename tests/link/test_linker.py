"""What a linker learns, and what it does with it."""

import io
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearwise as nw
from benchmarks._records import generate, true_pairs
from nearwise.exceptions import DataWarning, MetricFileError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def people(n=300, **options):
    left, right, *entities = generate("people", n, **options)
    return left, right, true_pairs(*entities)


def judge(linker, left, right, truth):
    """Every candidate pair, and whether it is a match."""
    pairs = linker.link(left, right, threshold=0).select("left", "right").to_numpy()
    matches = set(map(tuple, truth.tolist()))
    return pairs, np.array([tuple(pair) in matches for pair in pairs.tolist()])


def f1(links, truth):
    found, wanted = set(links.select("left", "right").rows()), set(map(tuple, truth.tolist()))
    return 2 * len(found & wanted) / (len(found) + len(wanted))


@pytest.fixture(scope="module")
def taught():
    left, right, truth = people()
    return nw.Linker().fit(left, right, *judge(nw.Linker().fit(left, right), left, right, truth))


@pytest.fixture(scope="module")
def next_month():
    return people(seed=1)


def misleading(seed):
    """A long note is copied between records at random, and only a short code tells the truth."""
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(1000)]
    notes = np.array([" ".join(words[i : i + 8]) for i in range(100, 900, 8)])
    left = {"code": words[:100], "note": notes, "remark": np.char.upper(notes)}
    other = np.roll(notes, 1)
    right = {"code": words[:100], "note": other, "remark": np.char.upper(other)}
    return left, right, np.column_stack([np.arange(100)] * 2)


def test_judged_pairs_teach_which_column_counts():
    left, right, truth = misleading(0)
    untaught = nw.Linker().fit(left, right)
    linker = nw.Linker().fit(left, right, *judge(untaught, left, right, truth))
    *tables, truth = misleading(1)
    assert f1(untaught.link(*tables), truth) < 0.5
    assert f1(linker.link(*tables), truth) == 1
    assert linker.weights_["code"] > 0.9


def test_known_matches_alone_teach_which_column_counts():
    left, right, truth = misleading(0)
    linker = nw.Linker().fit(left, right, truth[:40])
    assert not linker.is_guess_
    assert f1(linker.link(left, right), truth) > 0.95


def test_without_pairs_it_links_and_says_so(next_month, caplog):
    left, right, truth = next_month
    with caplog.at_level("INFO", "nearwise"):
        linker = nw.Linker().fit(left, right)
    assert linker.is_guess_ and "tables alone" in caplog.text
    assert f1(linker.link(left, right), truth) > 0.9


def test_probabilities_hold_on_new_tables(taught, next_month):
    left, right, truth = next_month
    pairs, same = judge(taught, left, right, truth)
    chances = taught.predict_proba(left, right, pairs)[:, 1]
    assert same.sum() >= 0.98 * len(truth)
    assert chances.sum() == pytest.approx(same.sum(), rel=0.05)
    assert same[chances > 0.9].mean() > 0.98
    assert (taught.predict(left, right, pairs) == (chances >= 0.5)).all()
    assert chances == pytest.approx(taught.link(left, right, threshold=0)["probability"], abs=1e-6)


@pytest.mark.parametrize("options", [{"matched": 0.1}, {"copies": 3}])
def test_few_matches_and_several_matches(options):
    left, right, truth = people(seed=2, **options)
    linker = nw.Linker().fit(left, right, *judge(nw.Linker().fit(left, right), left, right, truth))
    left, right, truth = people(seed=3, **options)
    assert f1(linker.link(left, right), truth) > 0.9


def test_a_linker_from_fully_matched_tables_does_not_trust_every_best_candidate():
    left, right, truth = people(matched=1, seed=2)
    linker = nw.Linker().fit(left, right, *judge(nw.Linker().fit(left, right), left, right, truth))
    left, right, truth = people(matched=0.1, seed=3)
    assert f1(linker.link(left, right), truth) > 0.8


def test_the_reasons_add_up_to_the_odds(taught, next_month):
    links = taught.link(*next_month[:2], threshold=0.01).filter(pl.col("probability") < 0.9999)
    chances = links["probability"].to_numpy()
    rest = np.log(chances / (1 - chances)) - links[:, 3:].to_numpy().sum(axis=1)
    assert len(links) > 5 and np.abs(rest).max() < 1e-3


def test_a_reason_names_the_column_that_differs(taught, next_month):
    left = next_month[0].drop_nulls()[:50]
    right = left.with_columns(born=pl.when(pl.int_range(50) == 7).then(None).otherwise("born"))
    right[7, "born"] = "1901-01-01"
    link = taught.link(left, right, threshold=0).filter(left=7, right=7)
    reasons = link.select("^why_.*$").row(0, named=True)
    assert min(reasons, key=reasons.get) == "why_born" and reasons["why_born"] < 0


def test_one_to_one_uses_each_record_once(taught):
    left, right, _ = people(100, copies=3)
    assert taught.link(left, right, threshold=0.1)["left"].is_duplicated().any()
    links = taught.link(left, right, threshold=0.1, one_to_one=True)
    assert links["left"].is_unique().all() and links["right"].is_unique().all()
    assert len(links) >= 57


def test_given_pairs_overrule_the_model(taught, next_month):
    left, right, _ = next_month
    best, worst = taught.link(left, right, threshold=0)[[0, -1], :2].rows()
    links = taught.link(left, right, pairs=[best, worst], same=[0, 1])
    assert links.row(0)[:3] == (*worst, 1)
    assert best not in links.select("left", "right").rows()


def test_duplicates_in_one_table():
    left, right, *entities = generate("people", 200, copies=3)
    table, entities = pl.concat([left, right]), np.concatenate(entities)
    linker = nw.Linker().fit(table)
    links, clusters = linker.link(table), linker.cluster(table)
    assert (links["left"] < links["right"]).all()
    found, wanted = (np.triu(each[:, None] == each, 1) for each in (clusters, entities))
    assert 2 * (found & wanted).sum() / (found.sum() + wanted.sum()) > 0.8


def test_a_saved_linker_gives_the_same_links(taught, next_month, tmp_path):
    left, right, _ = next_month
    taught.save(tmp_path / "people.linker")
    loaded = nw.Linker.load(tmp_path / "people.linker")
    shuffled = right.select(reversed(right.columns)).rename(str.upper)
    assert loaded.link(left, shuffled).equals(taught.link(left, right))
    assert pickle.loads(pickle.dumps(taught)).link(left, right).equals(taught.link(left, right))
    with pytest.raises(ValueError, match="right table lacks 'city'"):
        loaded.link(left, right.drop("city"))
    with pytest.raises(MetricFileError, match="damaged"):
        nw.Linker.load(io.BytesIO((tmp_path / "people.linker").read_bytes()[:-40]))
    with pytest.raises(NotFittedError):
        clone(taught).link(left, right)


def test_a_table_that_is_changed_in_place_is_read_again(taught, next_month):
    left, right = (table.to_pandas() for table in next_month[:2])
    i, j = taught.link(left, right).row(0)[:2]
    right.iloc[j] = right.iloc[j - 1]
    assert not taught.predict(left, right, [(i, j)])[0]


def test_a_lesson_asks_about_doubtful_pairs_and_learns():
    left, right, truth = misleading(0)
    lesson, asked = nw.Linker().lesson(left, right), []
    for _ in range(25):
        row, candidates = lesson.ask(4)
        asked += [(row, each) for each in candidates]
        lesson.tell(row, candidates[candidates == row], candidates[candidates != row])
    assert len(asked) == len(set(asked))
    assert f1(lesson.linker_.link(left, right), truth) > 0.9
    before, after = lesson.shares()
    assert before["code"] < 0.5 < after["code"]


def test_contradictory_marks_are_passed_over(next_month):
    left, right, truth = next_month
    with pytest.warns(DataWarning, match="both as a match and as a non-match.*: 1,"):
        linker = nw.Linker().fit(left, right, [*truth[:20], truth[0]], [1] * 20 + [0])
    assert linker.weights_ == nw.Linker().fit(left, right, truth[1:20]).weights_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": [[0, 3]]}, "position 3 for the right table"),
        ({"pairs": [[-1, 0]]}, "position -1 for the left table"),
        ({"pairs": [["a", "b"]]}, "read_links takes ids"),
        ({"pairs": [[0, 1]], "same": [1, 0]}, "each of the 1 pairs"),
        ({"pairs": [[0, 1]], "same": ["no"]}, "whether it is a match"),
        ({"right": {"name": []}}, "right table is empty"),
        ({"right": np.ones((3, 1))}, "named columns"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    tables = {"left": {"name": ["a", "b", "c"]}, "right": {"name": ["c", "b", "a"]}}
    with pytest.raises(ValueError, match=message):
        nw.Linker().fit(**tables | arguments)
