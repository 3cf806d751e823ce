import numpy as np
import pytest
from scipy import stats

from zoo.utils.stats import estimate_mean, estimate_proportion


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (1, 1), (0, 20), (7, 20), (20, 20), (999, 1000)])
def test_proportion_interval_matches_scipy(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert estimate_proportion(successes, trials)[1:] == pytest.approx(tuple(expected), rel=1e-12, abs=0)


@pytest.mark.parametrize("count", [2, 3, 20])
def test_mean_interval_matches_scipy(count):
    values = np.random.default_rng(0).normal(size=count)
    assert estimate_mean(values)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
