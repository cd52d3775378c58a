import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale

import nearwise as nw
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.views import with_feature_map
from nearwise._teach.implied_pairs import ImpliedPairs
from nearwise.exceptions import DataWarning


def precision(Z, y):
    D = cdist(Z, Z)
    np.fill_diagonal(D, np.inf)
    return (y[np.argsort(D)[:, :10]] == y[:, None]).mean()


def taught(teacher, y, screens=20, mistakes=0.0):
    rng = np.random.default_rng(0)
    for screen in range(screens):
        row, candidates = teacher.ask(9, wait=screen % 4 == 0)
        alike = (y[candidates] == y[row]) ^ (rng.random(len(candidates)) < mistakes)
        teacher.tell(row, alike=candidates[alike], different=candidates[~alike])
    return teacher


def two_columns_matter(n=600, d=12):
    X = np.random.default_rng(1).normal(size=(n, d))
    return X * np.logspace(-2, 3, d), 2 * (X[:, 0] > 0) + (X[:, 1] > 0)


@pytest.mark.parametrize(("mistakes", "gain"), [(0.0, 0.25), (0.1, 0.15)])
def test_it_improves_rows_that_it_never_had(mistakes, gain):
    X, y = two_columns_matter()
    teacher = taught(nw.Teacher(X[:300]), y, mistakes=mistakes)
    before = precision(scale(X[300:]), y[300:])
    assert precision(teacher.metric_.transform(X[300:]), y[300:]) > before + gain
    assert set(list(teacher.shares().after)[:2]) == {"x0", "x1"}


@pytest.mark.parametrize("load", [load_wine, load_digits])
def test_wrong_answers_still_leave_real_data_better(load):
    X, y = load(return_X_y=True)
    seen, unseen = np.array_split(np.random.default_rng(0).permutation(len(y))[:1000], 2)
    X = scale(X)
    metric = taught(nw.Teacher(X[seen]), y[seen], mistakes=0.1).metric_
    assert precision(metric.transform(X[unseen]), y[unseen]) > precision(X[unseen], y[unseen])


def test_one_column_keeps_its_order():
    # Angles would leave only the sign of such a column.
    X = np.random.default_rng(0).normal(size=(500, 12))
    y = np.digitize(X[:, 0], [-1, -0.4, 0, 0.4, 1])
    metric = taught(nw.Teacher(X), y).metric_
    assert not metric.cosine
    assert precision(metric.transform(X), y) > 0.7 > 2 * precision(X, y)


def test_the_questions_get_both_answers_where_random_ones_would_not():
    rng = np.random.default_rng(0)
    y = np.arange(900) % 30
    X = rng.normal(size=(30, 8))[y] + 0.5 * rng.normal(size=(900, 8))
    assert 0.35 < taught(nw.Teacher(X), y).pairs_.is_similar.mean() < 0.8


def test_unjudged_rows_shape_the_metric():
    X, _ = two_columns_matter(100)
    shuffled = X.copy()
    shuffled[10:, 0] = np.sort(X[10:, 0])
    shuffled[10:, 1] = np.sort(X[10:, 1])  # The same spread, but the two columns now go together.
    distances = []
    for rows in (X, shuffled):
        teacher = nw.Teacher(rows)
        teacher.tell(0, alike=[1, 2, 3], different=[4, 5, 6])
        distances.append(pdist(teacher.metric_.transform(X[:10])))
    assert not np.allclose(*distances, rtol=0.02)


def test_it_starts_from_the_standardised_distance_or_a_given_one():
    X, y = two_columns_matter(200)
    np.testing.assert_allclose(pdist(nw.Teacher(X).metric_.transform(X)), pdist(scale(X)))
    for cosine in (False, True):
        given = nw.Metric(np.eye(12)[:4] / X.std(axis=0), cosine=cosine)
        teacher = nw.Teacher(X, given)
        assert teacher.metric_ == given
        metric = taught(teacher, y, 12).metric_
        assert precision(metric.transform(X), y) > precision(given.transform(X), y) + 0.03
        assert not metric.components[:, 4:].any()
        nearest = np.argsort(metric.pairwise(X[:1], X)[0])[1:6]
        assert teacher.neighbors(0, 5).after.tolist() == nearest.tolist()


def test_a_table_goes_in_as_it_is(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    frame["soil"] = rng.choice(["clay", "sand", "silt", "peat"], 300)
    frame["shop"] = rng.choice(["north", "south", "east"], 300)
    frame.loc[::17, "a"] = np.nan
    teacher = taught(nw.Teacher(frame), frame["soil"].to_numpy(), 12)
    before, after = teacher.shares()
    assert before == pytest.approx(dict.fromkeys(frame, 1 / 6))
    assert after["soil"] > 0.5
    teacher.save(tmp_path / "soil.metric")
    metric = nw.load(tmp_path / "soil.metric")
    assert metric == teacher.metric_
    nearest = np.argsort(metric.pairwise(frame[3:4], frame)[0])[1:6]
    assert teacher.neighbors(3, 5).after.tolist() == nearest.tolist()
    encoder = nw.TableEncoder(ignore=["shop"], weights={"b": 2})
    start = nw.Teacher(frame, encoder=encoder).shares().before
    assert start == pytest.approx({"a": 1 / 8, "b": 4 / 8, "c": 1 / 8, "d": 1 / 8, "soil": 1 / 8})


def test_the_latest_answer_counts_and_can_be_taken_back():
    X, _ = two_columns_matter(50)
    unsure, sure = nw.Teacher(X), nw.Teacher(X)
    unsure.tell(0, alike=[1, 2, 9], different=[3, 8])
    unsure.learn()
    unsure.tell(2, different=[0])
    unsure.tell(0, alike=[3], skipped=[8])
    unsure.forget(9, [0])
    sure.tell(2, different=[0])
    sure.tell(0, alike=[3, 1])
    assert unsure.pairs_.similar.tolist() == [[0, 1], [0, 3]]
    assert unsure.metric_ == sure.metric_ != nw.Teacher(X).metric_
    unsure.forget(0, [1, 2, 3])
    assert unsure.metric_ == nw.Teacher(X).metric_


def test_impossible_answers_are_left_out_with_a_note():
    teacher = nw.Teacher(two_columns_matter(50)[0])
    with pytest.warns(DataWarning, match="both alike and different"):
        teacher.tell(0, alike=[1, 2], different=[2])
    with pytest.warns(DataWarning, match="cannot differ from itself"):
        teacher.tell(0, different=[0])
    assert teacher.pairs_.indices.tolist() == [[0, 1]]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("error")
def test_any_answers_about_awkward_rows_give_a_finite_metric(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([2, 3, 7, 15]), rng.choice([1, 2, 12, 120])
    # Few values make copies of rows, constant columns, and at times nothing else.
    X = rng.integers(0, seed % 3 + 1, size=(n, d)) * 10.0 ** rng.integers(-30, 30)
    teacher, asked = nw.Teacher(sparse.csr_array(X) if seed % 2 else X), set()
    share_alike = [0, 0.5, 1, 0.5][seed % 4]
    while len(candidates := (question := teacher.ask(4))[1]):
        row, alike = question[0], rng.random(len(candidates)) < share_alike
        pairs = {frozenset((row, each)) for each in candidates}
        assert row not in candidates and len(pairs) == len(candidates) and not pairs & asked
        asked |= pairs
        assert np.isfinite(teacher.foresee(row, candidates)).all()
        teacher.tell(row, candidates[alike], candidates[~alike])
    assert len(asked) == n * (n - 1) // 2
    assert np.isfinite(teacher.metric_.transform(X)).all()


def test_it_foresees_answers_better_than_its_start():
    X, y = two_columns_matter(300)
    teacher = taught(nw.Teacher(X), y)
    others = np.arange(20, 300)
    right = [
        [
            ((chances > 0.5) == (y[others] == y[row])).mean()
            for chances in teacher.foresee(row, others)
        ]
        for row in range(20)
    ]
    before, after = np.mean(right, axis=0)
    assert after > before + 0.05


def core_and_halo(n):
    """One class is dense and the other lies all around it, which no matrix can make use of."""
    rng = np.random.default_rng(0)
    y = np.arange(n) % 2
    return rng.normal(size=(n, 8)) * np.where(y, 2.5, 1)[:, None] + 1e4, y


def test_the_non_linear_step_learns_what_a_matrix_cannot(tmp_path):
    X, y = core_and_halo(400)
    bent, straight = (taught(nw.Teacher(X[:200], linear=each), y, 12) for each in (False, True))
    assert straight.metric_.linear and straight.metric_.matrix().shape == (8, 8)
    bent.save(tmp_path / "bent.metric")
    found = [nw.load(tmp_path / "bent.metric"), straight.metric_]
    with_step, without = (precision(each.transform(X[200:]), y[200:]) for each in found)
    assert with_step > without + 0.05


def test_sparse_rows_teach_what_dense_ones_do():
    X = np.random.default_rng(0).poisson(0.5, size=(60, 60)).astype(float)
    distances = []
    for rows in (X, sparse.csr_array(X)):
        teacher = nw.Teacher(rows, linear=True)
        teacher.tell(0, alike=[1, 2, 3], different=[4, 5, 6])
        distances.append(pdist(teacher.metric_.transform(rows)))
    np.testing.assert_allclose(*distances, rtol=1e-4)


def test_the_gauge_follows_the_precision_of_rows_that_it_never_had():
    X, y = two_columns_matter(600)
    teacher = taught(nw.Teacher(X[:300]), y, 2)
    assert teacher.progress().missing == 12 and not teacher.progress().is_enough
    assert taught(teacher, y, 14).progress(wait=False) is None
    progress = teacher.progress()
    assert progress.before == pytest.approx(precision(scale(X[300:]), y[300:]), abs=0.12)
    real = precision(teacher.metric_.transform(X[300:]), y[300:])
    assert progress.after == pytest.approx(real, abs=0.12)
    assert progress.after > progress.before + 0.15


def test_the_gauge_is_not_flattered_by_answers_that_the_metric_has_memorised():
    rng = np.random.default_rng(0)
    teacher = taught(nw.Teacher(rng.normal(size=(200, 30))), rng.integers(2, size=200), 14)
    progress = teacher.progress()
    assert progress.after == pytest.approx(0.5, abs=0.15)
    assert progress.after < progress.before + 0.06


def test_it_says_when_more_answers_have_stopped_helping():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 5
    separate = 4 * np.eye(5)[y] + 0.5 * rng.normal(size=(200, 5))
    teacher = taught(nw.Teacher(separate), y, 8)
    assert not teacher.progress().is_enough and taught(teacher, y, 10).progress().is_enough
    X, y = two_columns_matter(200, d=30)
    assert not taught(nw.Teacher(X), y, 18).progress().is_enough


def test_asking_without_waiting_takes_no_fit():
    teacher = nw.Teacher(two_columns_matter(50)[0])
    teacher.tell(0, alike=[1], different=[2])
    teacher.ask(wait=False)
    assert teacher.shares(wait=False).after == teacher.shares(wait=False).before
    teacher.learn()
    assert teacher.shares(wait=False).after != teacher.shares(wait=False).before


def test_a_resumed_lesson_asks_about_other_rows():
    X, told = two_columns_matter(100)[0], {}
    for _ in range(8):
        teacher = nw.Teacher(X)
        for row, candidates in told.items():
            teacher.tell(row, different=candidates)
        row, candidates = teacher.ask(wait=False)
        told[row] = candidates
    assert len(told) == 8


def test_a_seed_and_a_copy_give_the_same_questions():
    X, y = two_columns_matter(100)
    first, second = (taught(nw.Teacher(X, random_state=3), y, 2) for _ in range(2))
    teachers = copy.deepcopy(first), pickle.loads(pickle.dumps(first)), first, second
    assert len({str(teacher.ask()) for teacher in teachers}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.tell(50, alike=[1]), "row"),
        (lambda t: t.tell(0, alike=[-1]), "positions go from 0 to 49"),
        (lambda t: t.tell(0, alike=[1], different=[True, False]), r"candidates\[mask\]"),
        (lambda t: t.ask(0), "n_candidates"),
        (lambda t: nw.Teacher([[1.0, 2.0]]), "two rows"),
        (lambda t: nw.Teacher([[1.0], [np.nan]]), "NaN"),
        (lambda t: nw.Teacher(np.eye(3), t.metric_), "3 features"),
        (lambda t: nw.Teacher(np.eye(3), encoder=nw.TableEncoder()), "DataFrame"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(call, message):
    teacher = nw.Teacher(two_columns_matter(50)[0])
    with pytest.raises(ValueError, match=message):
        call(teacher)
    assert teacher.pairs_.n_tuples == 0


def test_alike_is_followed_one_step_unless_the_person_said_otherwise():
    pairs = np.array([[0, 1], [0, 2], [0, 3], [0, 4], [1, 2]])
    implied = ImpliedPairs.from_answers(pairs, np.array([True, True, True, False, False]))
    found = set(zip(implied.first, implied.second, implied.alike, strict=True))
    alike = {(0, 1), (0, 2), (0, 3), (1, 3), (2, 3)}
    different = {(0, 4), (1, 4), (2, 4), (3, 4), (1, 2)}
    assert found == {(*pair, pair in alike) for pair in alike | different}


@pytest.mark.parametrize("cosine", [False, True])
def test_the_gradient_is_that_of_the_loss(cosine):
    rng = np.random.default_rng(0)
    implied = ImpliedPairs.from_answers(
        np.array([[0, 1], [0, 2], [0, 3], [4, 1]]), np.arange(4) < 2
    )
    Z = rng.normal(size=(5, 3))
    x = np.r_[(Z**2).sum(axis=1), (Z[implied.first] * Z[implied.second]).sum(axis=1), 0.3]

    def loss(x):
        return implied.loss(x[:5], x[5:-1], x[-1], cosine)

    expected = approx_fprime(x, lambda x: loss(x).value)
    np.testing.assert_allclose(np.hstack(loss(x)[1:]), expected, atol=1e-5)


def test_categories_do_not_take_over_because_neighbours_share_them():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["area", "age", "rooms"])
    frame["type"] = rng.choice(["house", "flat", "barn"], 400, p=[0.8, 0.15, 0.05])
    teacher = taught(nw.Teacher(frame), np.digitize(frame["area"], [-0.7, 0, 0.7]), 4)
    before, after = teacher.shares()
    assert after["area"] > 0.5 and after["type"] < before["type"]


@pytest.mark.parametrize("seed", range(3))
def test_a_category_that_always_differs_does_not_explain_senseless_answers(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(300, 8)), columns=list("abcdefgh"))
    frame["shop"] = rng.choice([f"shop {i}" for i in range(40)], 300)
    teacher = nw.Teacher(frame)
    for row in range(20):
        others = rng.permutation(np.flatnonzero(frame["shop"] != frame["shop"][row]))
        teacher.tell(row, alike=others[:5], different=others[5:9])
    assert teacher.shares().after["shop"] < 0.4


def test_it_can_start_from_a_metric_that_bends(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, size=(300, 4))
    given = with_feature_map(
        nw.Metric(np.eye(6)), FeatureMap(4, ramps=([0, 1], [0, 0], [0.2, 0.2])), X
    )
    teacher = taught(nw.Teacher(X, given), X[:, 1] > 0, 8)
    teacher.save(tmp_path / "bent.metric")
    nearest = np.argsort(nw.load(tmp_path / "bent.metric").pairwise(X[:1], X)[0])[1:6]
    assert teacher.neighbors(0, 5).after.tolist() == nearest.tolist()
    before, after = teacher.shares()
    assert after["x1"] > before["x1"] + 0.2
