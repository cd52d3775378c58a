import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

import nearwise as nw
from nearwise import plot

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
X, Y = load_wine(return_X_y=True)


@pytest.fixture(autouse=True)
def draw_and_close():
    from matplotlib import pyplot

    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


@pytest.mark.parametrize("learner", [nw.LFDA(), nw.SDML()])
def test_the_matrix_is_drawn_free_of_units(learner):
    metric = learner.fit(X, Y).metric_
    expected = metric.matrix() * np.outer(X.std(axis=0), X.std(axis=0))
    drawn = plot.matrix(learner).images[0].get_array()
    np.testing.assert_allclose(drawn, expected / expected.max(), atol=1e-9)


def test_weights_are_sorted_and_names_are_not_mathematics():
    metric = nw.Metric.from_diagonal([1, 9, 4], feature_names=["a", "$x^{$", "c"])
    ax = plot.feature_weights(metric, max_features=2)
    assert [bar.get_width() for bar in ax.patches] == [3, 2]
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"\$x^{\$", "c"]


def test_wide_sparse_metrics_stay_sparse():
    M = sparse.diags_array([0.4, 1.0, 0.4], offsets=[-1, 0, 1], shape=(100_000, 100_000))
    metric = nw.Metric.from_matrix(M)
    ax = plot.sparsity(metric)
    assert ax.get_title().startswith("0.002%")
    assert not np.triu(ax.images[0].get_array(), 2).any()
    assert plot.matrix(metric).images[0].get_array().shape == (60, 60)


def test_the_projection_is_the_learned_spaces_principal_plane():
    learner = nw.LFDA().fit(X, Y)
    _, after = plot.projection(learner, X, np.array(["_a", "b", "c"])[Y])
    expected = PCA(2).fit_transform(learner.transform(X))
    for code, dots in enumerate(after.collections):
        drawn = np.sort(np.abs(dots.get_offsets()), axis=0)
        np.testing.assert_allclose(drawn, np.sort(np.abs(expected[code == Y]), axis=0), atol=1e-8)
    assert [text.get_text() for text in after.get_legend().get_texts()] == ["_a", "b", "c"]


def test_a_projection_of_one_dimension_sparse_rows_or_a_target():
    before, after = plot.projection(nw.Metric(np.ones((1, 13))), sparse.csr_array(X), X[:, 0])
    assert len(before.collections[0].get_offsets()) == len(X)
    assert not after.collections[0].get_offsets()[:, 1].any()


def test_retrieval_curves_show_the_mean_of_the_folds():
    ax = plot.retrieval_curves({"folds": [[1.0, 0.5], [0.5, 0.5]], "one": [0.3, 0.2]})
    assert [line.get_ydata().tolist() for line in ax.lines] == [[0.75, 0.5], [0.3, 0.2]]
    assert len(ax.collections) == 1


def test_pair_weights_are_grouped_by_class():
    phi = sparse.csr_array(([0.9, 0.8], ([0, 1], [2, 3])), shape=(4, 4))
    drawn = plot.pair_weights(phi, list("baba")).images[0].get_array()
    assert (drawn[0, 1], drawn[2, 3], drawn.sum()) == (0.8, 0.9, pytest.approx(1.7))


def test_regularization_paths():
    path = nw.graphical_lasso_path([[1, 0.6], [0.6, 1]], [0.7, 0.4, 0.1])
    line = plot.regularization_path(path).lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[0.1, 0.5], [0.4, 0.2], [0.7, 0]], atol=1e-5)
    search = nw.SDMLCV().fit(X[::3, :4], Y[::3])
    scores, chosen = plot.regularization_path(search).lines
    np.testing.assert_allclose(scores.get_ydata(), search.path_scores_.mean(axis=1))
    assert chosen.get_xdata()[0] == search.alpha_


def test_an_unfitted_learner_is_refused():
    for draw in (plot.matrix, plot.regularization_path):
        with pytest.raises(TypeError, match="fitted"):
            draw(nw.SDMLCV())
