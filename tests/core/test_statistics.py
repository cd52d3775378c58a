import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import r2_score, roc_auc_score

from nearwise._core import optional, statistics


@pytest.mark.parametrize("seed", range(12))
def test_statistics_agree_with_scipy_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(2, 50), rng.integers(5, 900)
    first, second = rng.normal(seed / 6, 1, n).round(1), rng.normal(0, 1, m).round(1)
    expected = stats.ks_2samp(first, second, method="exact")
    assert (gap := statistics.ks_statistic(first, second)) == pytest.approx(expected.statistic)
    assert statistics.ks_p_value(gap, n, m) == pytest.approx(expected.pvalue, abs=1e-11)

    table = rng.integers(1, 40, (2, 2 + seed))
    expected = stats.chi2_contingency(table).pvalue
    assert statistics.chi_squared_p_value(table) == pytest.approx(expected, rel=1e-9)

    count, a, b = rng.integers(n + 1), rng.integers(5) + 0.5, m + 0.5
    expected = stats.betabinom.pmf(np.arange(count, n + 1), n, a, b).sum()
    assert statistics.beta_binomial_tail(count, n, a, b) == pytest.approx(expected, rel=1e-7)

    is_first, both = np.arange(n + m) < n, np.append(first, second)
    assert statistics.area_under_roc(is_first, both) == pytest.approx(roc_auc_score(is_first, both))
    for truth in (is_first * 1.0, np.ones(n + m)):
        assert statistics.r_squared(truth, both) == pytest.approx(r2_score(truth, both))
    assert statistics.softmax(500 * table) == pytest.approx(special.softmax(500 * table, axis=1))


@pytest.mark.parametrize(("n", "m", "gap"), [(60, 1500, 0.29), (100, 100, 0.31), (150, 900, 0.2)])
def test_large_samples_get_about_the_exact_chance_where_drift_is_decided(n, m, gap, monkeypatch):
    approximate = statistics.ks_p_value(gap, n, m)
    monkeypatch.setattr(statistics, "_MOST_EXACT", n)
    assert 0.5 < approximate / statistics.ks_p_value(gap, n, m) < 2


def test_a_slow_import_waits_only_until_the_work_outweighs_it():
    library = optional.SlowImport("not_imported", seconds=1)
    assert [library.can_wait(0.4) for _ in range(4)] == [True, True, False, False]
    assert not optional.SlowImport("numpy", seconds=1).can_wait(0.1)
