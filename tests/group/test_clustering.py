"""MetricClustering: what it learns, how many groups it finds, and what it saves and refuses."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import nearwise as nw
from nearwise._group import clustering
from nearwise._solvers.grouping.runs import kmeans, kmeans_from
from nearwise.exceptions import DataWarning, MetricFileError

pytestmark = pytest.mark.filterwarnings("error::nearwise.exceptions.DataWarning")
FIXTURE = Path(__file__).parent.parent / "fixtures" / "shoppers-1.groups"


def quick(n_clusters=None, **parameters):
    return nw.MetricClustering(n_clusters, **{"n_resamples": 0} | parameters)


def two_ways(n, seed):
    """Rows with three groups in the first two columns, and three louder ones in the next six."""
    rng = np.random.default_rng(seed)
    quiet, loud = rng.integers(3, size=(2, n))
    corners = np.array([[0, 0], [7, 0], [3.5, 6]])
    middles = np.c_[corners[quiet], np.tile(corners, 3)[loud], np.zeros((n, 8))]
    return middles + rng.normal(size=middles.shape), quiet, loud


def some_hints(y, count, wrong=0):
    pairs = np.random.default_rng(0).permutation(len(y))[: len(y) // 2 * 2].reshape(-1, 2)
    alike = y[pairs[:, 0]] == y[pairs[:, 1]]
    same, other = pairs[alike][:count], pairs[~alike][:count]
    return {
        "together": np.r_[same[wrong:], other[:wrong]],
        "apart": np.r_[other[wrong:], same[:wrong]],
    }


def keeps(labels, together, apart):
    return (np.diff(labels[together]) == 0).all() and np.diff(labels[apart]).all()


@pytest.fixture(scope="module")
def steered():
    X, quiet, _ = two_ways(300, 0)
    return quick(3).fit(X, **some_hints(quiet, 30))


@pytest.fixture(scope="module")
def blobs():
    return make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], shuffle=False, random_state=0)


def test_hints_choose_between_two_ways_of_grouping(steered):
    X, quiet, loud = two_ways(300, 0)
    assert agreement(loud, quick(3).fit_predict(X)) > 0.95
    assert agreement(quiet, steered.labels_) > 0.95
    assert keeps(steered.labels_, **some_hints(quiet, 30))
    assert steered.broken_hints_.n_pairs == 0


def test_the_metric_is_an_ordinary_one_that_serves_new_rows(steered):
    (X, y, _), (new, truth, _) = two_ways(40, 1), two_ways(200, 2)

    def accuracy(transform):
        return KNeighborsClassifier(1).fit(transform(X), y).score(transform(new), truth)

    steered.metric_.save(stream := io.BytesIO())
    metric = nw.load(io.BytesIO(stream.getvalue()))
    assert accuracy(metric.transform) > 0.97 > 0.9 > accuracy(nw.Baseline().fit(X).transform)
    assert metric.provenance.learner == "MetricClustering"
    assert agreement(truth, steered.predict(new)) > 0.95
    assert (steered.predict(two_ways(300, 0)[0]) == steered.labels_).all()


def test_with_one_hint_in_ten_wrong_it_keeps_them_and_still_follows_the_rest():
    X, quiet, _ = two_ways(300, 0)
    hints = some_hints(quiet, 30, wrong=3)
    labels = quick(3).fit_predict(X, **hints)
    assert keeps(labels, **hints)
    assert agreement(quiet, labels) > 0.85


@pytest.mark.parametrize("names, blank", [([0, 1, 2], -1), (["a", "b", "c"], None)])
def test_a_few_labels_name_and_number_the_groups(names, blank):
    X, quiet, _ = two_ways(150, 3)
    y = [names[code] if row < 24 else blank for row, code in enumerate(quiet)]
    groups = quick(3).fit(X, y)
    assert (groups.labels_ == quiet).mean() > 0.97
    assert [group.name for group in groups.describe()] == list(map(str, names))


def test_a_saved_metric_is_used_as_it_is():
    X, quiet, _ = two_ways(120, 4)
    metric = nw.Metric(np.eye(16)[:2])
    groups = quick(3, metric=metric).fit(X)
    assert groups.metric_ is metric
    assert agreement(quiet, groups.labels_) > 0.95


def test_groups_need_not_be_round():
    X, y = make_circles(240, noise=0.04, factor=0.4, random_state=0)
    assert agreement(y, KMeans(2, random_state=0).fit_predict(X)) < 0.1
    assert agreement(y, quick(2).fit_predict(X)) == 1


def test_categories_that_are_related_to_nothing_split_no_group():
    rng = np.random.default_rng(0)
    X, y = make_blobs(150, centers=[[0, 0], [6, 0], [3, 6]], random_state=0)
    table = pd.DataFrame({"a": X[:, 0] * 1000, "b": X[:, 1]})
    table = table.assign(sex=rng.choice(["f", "m"], 150), rare=rng.random(150) < 0.1)
    assert agreement(y, KMeans(3, random_state=0).fit_predict(scale(pd.get_dummies(table)))) < 0.6
    assert agreement(y, quick().fit_predict(table)) > 0.95


@pytest.mark.parametrize("k", [2, 6])
def test_it_chooses_the_number(k):
    X, y = make_blobs(20 * k + 30, 5, centers=k, random_state=k)
    groups = quick().fit(X)
    assert groups.is_clustered_
    assert (groups.n_clusters_, agreement(y, groups.labels_)) == (k, 1)
    assert (np.diff(np.bincount(groups.labels_)) <= 0).all()


def test_hints_set_the_number_without_inflating_it():
    # The rows alone suggest two groups, as two of the three touch.
    X, y = make_blobs(200, centers=[[0, 0], [3.2, 0], [30, 0]], random_state=0)
    assert quick().fit(X, **some_hints(y, 25)).n_clusters_ == 3
    X, y = make_blobs(240, 20, centers=4, cluster_std=4, random_state=0)
    assert quick().fit(X, **some_hints(y, 15)).n_clusters_ == 4


def test_it_adds_groups_to_keep_the_hints_unless_their_number_is_fixed(blobs):
    X, apart = blobs[0], [(0, 20), (0, 40), (20, 40), (1, 0), (1, 20), (1, 40)]
    groups = quick().fit(X, apart=apart)
    assert (groups.n_clusters_, groups.broken_hints_.n_pairs) == (4, 0)
    with pytest.warns(DataWarning) as told:
        groups = quick(3).fit(X, apart=apart)
    assert "too few groups" in str(told[0].message)
    assert groups.broken_hints_.apart.tolist() == [[0, 1]]


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_one_cloud_is_one_group(draw):
    X = getattr(np.random.default_rng(0), draw)((120, 4))
    with pytest.warns(DataWarning, match="no real groups.*one group"):
        groups = quick().fit(X)
    assert not groups.is_clustered_ and not groups.labels_.any()


def test_real_groups_are_stable_and_slices_of_a_cloud_are_not(blobs):
    assert quick(3, n_resamples=3).fit(blobs[0]).stability_.min() > 0.95
    with pytest.warns(DataWarning, match="no real groups.*slices"):
        sliced = quick(4, n_resamples=3).fit(np.random.default_rng(0).normal(size=(80, 8)))
    assert sliced.n_clusters_ == 4 and sliced.stability_.mean() < 0.6
    assert "unstable" in str(sliced.describe())


def test_contradictory_hints_are_named(blobs):
    ids = [f"r{i}" for i in range(60)]
    with pytest.warns(DataWarning) as told:
        groups = quick(3).fit(blobs[0], together=[(0, 1), (1, 30)], apart=[(30, 0)], ids=ids)
    assert "rows r0 and r30 are marked apart, and together through r1" in str(told[0].message)
    assert "dropped: r1 and r30 together" in str(told[1].message)
    assert agreement(blobs[1], groups.labels_) == 1


def test_rows_beyond_the_sample_follow_it_and_keep_their_hints(monkeypatch):
    monkeypatch.setattr(clustering, "_SAMPLE_ROWS", 150)
    X, y = make_blobs(2000, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    hints = some_hints(y, 200, wrong=2)
    groups = quick(3).fit(X, **hints)
    assert keeps(groups.labels_, **hints)
    assert agreement(y, groups.labels_) > 0.98
    assert (groups.predict(X) == groups.labels_).all()


def test_sparse_counts_group_by_their_words_and_not_by_length():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    topics = rng.dirichlet(np.full(400, 0.1), 3)
    X = sparse.csr_array([rng.multinomial(rng.choice([20, 600]), topics[each]) for each in y])
    assert agreement(y, quick(3).fit_predict(X)) == 1


def test_copies_share_a_group_even_if_too_few_rows_differ():
    with pytest.warns(DataWarning, match="only 2 of the 3 groups"):
        labels = quick(3).fit_predict([[0, 0, 0], [5, 5, 5]] * 30)
    assert labels.tolist() == [labels[0], 1 - labels[0]] * 30


def test_a_saved_file_places_new_rows(steered, tmp_path):
    steered.save(path := tmp_path / "g.groups")
    loaded, new = nw.MetricClustering.load(path), two_ways(50, 5)[0]
    assert (loaded.predict(new) == steered.predict(new)).all()
    assert (loaded.labels_ == steered.labels_).all()
    assert (loaded.metric_, loaded.describe()) == (steered.metric_, steered.describe())
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(MetricFileError, match="truncated"):
        nw.MetricClustering.load(path)


def test_a_file_of_version_1_opens():
    groups = nw.MetricClustering.load(FIXTURE)
    assert groups.predict({"age": [70, 25], "channel": ["shop", "app"]}).tolist() == [1, 0]
    assert groups.describe()[1].traits[0].text == "age high (69 against 25)"


@pytest.mark.parametrize(
    "parameters, arguments, message",
    [
        ({"n_clusters": 0}, {}, "n_clusters"),
        ({"n_clusters": 61}, {}, "only 60 rows for 61 groups"),
        ({}, {"together": [(0, 60)]}, r"together\[0\] = \[0, 60\] is out of range"),
        ({}, {"apart": [0, 1]}, r"apart must be row numbers of shape \(n, 2\)"),
        ({}, {"y": np.linspace(0, 1, 60)}, "a quantity"),
        ({}, {"y": [0, 1]}, "60 rows but y has 2"),
        ({}, {"y": nw.Triplets([(0, 1, 2)], n_samples=60)}, "Learn a metric from them"),
    ],
)
def test_bad_input_is_refused(blobs, parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        quick(**parameters).fit(blobs[0], **arguments)


def test_it_is_a_scikit_learn_clusterer():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The checks pass noise, and labels for every row.
        check_estimator(quick(2))


def test_the_number_of_threads_changes_nothing():
    X, y = make_blobs(240, 6, centers=4, cluster_std=3, random_state=0)
    pairs = np.arange(40).reshape(20, 2)
    alike = y[pairs[:, 0]] == y[pairs[:, 1]]
    one, three = (
        nw.MetricClustering(n_jobs=n).fit(X, together=pairs[alike], apart=pairs[~alike])
        for n in (1, 3)
    )
    assert one.describe().to_dicts() == three.describe().to_dicts() and one.n_clusters_ > 1
    assert one.metric_ == three.metric_ and (one.labels_ == three.labels_).all()


def test_its_k_means_agrees_with_scikit_learns():
    X, y = make_blobs(300, 4, centers=9, cluster_std=2, random_state=0)
    peer = KMeans(9, init=X[:9], n_init=1, tol=0).fit(X)
    labels, cost = kmeans_from(X, X[:9])
    assert (labels == peer.labels_).all() and cost == pytest.approx(peer.inertia_)
    # Only starts that are spread out find every one of many tight groups.
    X, y = make_blobs(300, 4, centers=25, cluster_std=0.1, random_state=0)
    labels = kmeans(X, 25, np.random.default_rng(0), 1)
    assert len(set(labels)) == len(set(zip(y, labels, strict=True))) == 25
