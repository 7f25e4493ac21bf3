import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.features import FEATURES
from analysis.stats import benefit
from analysis.stats.significance import ClusteredSample, adjust_holm, compare_features, run_paired_t_test


def test_the_paired_test_is_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    expected, actual = stats.ttest_rel(first, second), run_paired_t_test(first, second)
    assert (actual.low, actual.high, actual.p) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


def test_too_few_queries_get_a_value_but_no_test():
    actual = run_paired_t_test([1, 2, 3, 5], 0)
    assert actual.value == 2.75
    assert np.isnan([actual.low, actual.high, actual.p]).all()


def test_queries_that_all_say_the_same_get_the_sign_test():
    assert run_paired_t_test([0.1] * 8, 0).p == pytest.approx(stats.binomtest(8, 8).pvalue)
    assert run_paired_t_test([0] * 8, 0).p == 1


def test_holms_correction_steps_down_and_passes_over_missing_tests():
    assert adjust_holm([0.01, 0.04, np.nan, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True
    )


def test_the_papers_test_is_welchs_and_the_effect_is_cohens_d():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"query_id": np.arange(90) // 9, "doc_id": range(90), "x": rng.normal(size=90)})
    mask = rng.random(90) < 0.4
    actual = compare_features(rows, mask, ["x"]).iloc[0]
    groups = rows["x"][mask], rows["x"][~mask]
    assert actual["p_naive"] == pytest.approx(stats.ttest_ind(*groups, equal_var=False).pvalue)
    assert actual["effect"] == pytest.approx(
        stats.ttest_ind(*groups).statistic * sum(1 / len(g) for g in groups) ** 0.5
    )


def test_a_pair_weighs_the_same_whatever_its_overlap():
    rows = pd.DataFrame({"query_id": "q", "doc_id": list("aaab"), "helped": [True, True, True, False]})
    assert ClusteredSample.weight_by_pair(rows).estimate_share(rows["helped"]).value == pytest.approx(0.5)


def test_without_an_effect_the_papers_test_rejects_too_often_and_ours_does_not():
    """1,000 queries of 12 results, whose rates of benefit vary, and query features of pure noise."""
    rng, query = np.random.default_rng(2), np.repeat(np.arange(1000), 12)
    rows, tests = pd.DataFrame({"query_id": query, "doc_id": range(len(query))}), []
    for _ in range(20):
        helped = rng.random(len(query)) < rng.beta(2, 2, 1000)[query]
        noise = {name: rng.normal(size=1000)[query] for name in FEATURES}
        tests.append(compare_features(rows.assign(**noise), helped, FEATURES))
    every = pd.concat(tests)
    assert (every["p_naive"] < 0.05).mean() == pytest.approx(0.27, abs=0.06)
    assert (every["p"] < 0.05).mean() == pytest.approx(0.05, abs=0.03)
    assert sum(each["significant"].any() for each in tests) <= 2


def test_intervals_cover_a_share_when_both_queries_and_assessors_differ():
    rng, covered = np.random.default_rng(3), []
    query, assessor = np.repeat(np.arange(60), 12), np.tile(np.arange(12), 60)
    sample = ClusteredSample(pd.DataFrame({"query_id": query, "assessor": assessor}))
    for _ in range(600):
        share = sample.estimate_share(
            rng.normal(size=60)[query] + rng.normal(size=12)[assessor] > rng.logistic(size=720)
        )
        covered.append(share.low < 0.5 < share.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_queries_with_more_results_make_no_trend_by_position():
    rows = pd.DataFrame(
        {"query_id": q, "doc_id": n, "assessor": "a", "position": n + 1, "helped": q % 2 == 1}
        for q in range(20)
        for n in range(12 if q % 2 else 2)
    )
    table, trend = benefit.estimate_position_trend(rows)
    assert table["share"].iloc[-1] > table["share"].iloc[0]
    assert trend.value == pytest.approx(0, abs=1e-9)
    assert trend.p == 1
