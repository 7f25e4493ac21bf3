import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analysis.stats.seeds import compare_over_seeds, compute_pseudovalues
from analysis.stats.significance import ClusteredSample
from tests.support.simulated_seeds import simulate_differences


@pytest.mark.parametrize("seed_count", [2, 3, 5])
def test_the_false_positive_rate_is_at_most_5_percent_when_seeds_vary(seed_count):
    rng, run_count = np.random.default_rng(0), 600
    runs = [simulate_differences(rng, seed_count, seed_deviation=0.08) for _ in range(run_count)]
    rejections = sum(compare_over_seeds(differences).p < 0.05 for differences in runs)
    assert stats.binomtest(rejections, run_count, 0.05, alternative="greater").pvalue > 0.05
    assert np.mean(stats.ttest_1samp(np.mean(runs, 2), 0, axis=1).pvalue < 0.05) > 0.3


@pytest.mark.parametrize("shape", [(-1, 1), (1, -1)], ids=["items", "seeds"])
def test_one_source_of_variance_gives_the_t_test_over_that_source(shape):
    values = np.random.default_rng(0).normal(0.5, 1, 6)
    estimate = compare_over_seeds(np.broadcast_to(values.reshape(shape), (6, 6)))
    expected = stats.ttest_1samp(values, 0)
    assert estimate == pytest.approx((values.mean(), *expected.confidence_interval(), expected.pvalue))


@given(st.integers(5, 30), st.integers(2, 6), st.floats(-3, 3), st.integers(0, 1000))
def test_p_agrees_with_the_interval_and_is_never_below_the_t_test_over_items(items, seeds, shift, seed):
    differences = np.random.default_rng(seed).normal(shift, 1, (items, seeds))
    estimate = compare_over_seeds(differences)
    assert (estimate.p < 0.05) == (estimate.low > 0 or estimate.high < 0)
    assert compare_over_seeds(differences - estimate.low).p == pytest.approx(0.05)
    if seeds <= items:
        assert estimate.p >= 0.999 * stats.ttest_1samp(differences.mean(1), 0).pvalue


def test_pseudovalues_give_the_cluster_jackknife_of_a_ratio():
    rng = np.random.default_rng(0)
    denominators, clusters = rng.integers(1, 20, 50), rng.integers(0, 12, 50)
    numerators = rng.binomial(denominators, 0.6)
    [values] = compute_pseudovalues(np.array([[numerators, denominators]], float), clusters).T
    expected = ClusteredSample(pd.DataFrame({"query_id": clusters})).estimate_ratio(numerators, denominators)
    assert values.mean() == pytest.approx(numerators.sum() / denominators.sum())
    assert stats.ttest_1samp(values, 0).confidence_interval() == pytest.approx((expected.low, expected.high))
