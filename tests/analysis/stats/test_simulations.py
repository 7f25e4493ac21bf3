"""Studies whose truth is known. benchmarks.report_calibration runs these at length."""

import numpy as np
import pandas as pd
import pytest

from analysis.stats import cost, ebm
from analysis.stats.rankers import RunComparison
from tests.support import report_calibration
from tests.support.simulated_studies import simulate_study


@pytest.fixture(scope="module")
def planted():
    return simulate_study(1, queries=300, effect=1.0).data()


def test_planted_effects_are_found_with_their_signs_and_nothing_else_tops_them(planted):
    tests, models, _ = report_calibration.run_feature_tests(planted)
    for name, (feature, sign) in report_calibration.PLANTED.items():
        assert tests[name]["significant"][feature], name
        assert np.sign(tests[name]["sign"][feature]) == sign, name
        assert tests[name]["p"].idxmin() == feature, name
    assert all(model.fit.low > 0 for model in models.values())


def test_the_model_that_picks_queries_finds_those_that_gain(planted):
    curves, model = cost.evaluate_query_selection(RunComparison(planted))
    half = curves[curves["share"] == 0.5].set_index("chooser")["rbp"]
    assert half["Random"] < half["Model"] < half["Oracle"]
    assert model["p"] < 0.01
    assert curves.groupby("share")["rbp"].agg(np.ptp)[[0, 1]].tolist() == pytest.approx([0, 0])


@pytest.mark.slow
def test_studies_without_an_effect_seldom_report_one():
    alpha = report_calibration.compute_true_alpha(queries=2000)
    studies = [
        report_calibration.measure_false_findings(simulate_study(seed, queries=40).data(), alpha)
        for seed in range(12)
    ]
    rates = pd.DataFrame(studies).astype(float).mean()
    assert rates["any feature found: in any of the four"] <= 2 / 12
    assert rates.filter(like="covered").drop("covered: EBM bands").mean() == pytest.approx(0.95, abs=0.04)


def test_a_shape_has_the_planted_size_and_a_model_cannot_learn_queries_by_heart(planted):
    rng, pairs = np.random.default_rng(0), planted.pairs
    rows = pairs[["query_id", "doc_id"]].assign(weight=1.0)
    step = ebm.fit_ebm(
        rows.assign(target=0.5 * (pairs["snippet_length"] > 200) + rng.normal(0, 0.2, len(rows))), pairs
    )
    low, high = step.shapes["snippet_length"].evaluate(np.array([120, 280]))[0]
    assert high - low == pytest.approx(0.5, abs=0.05)
    assert step.fit.value == pytest.approx(0.0625 / (0.0625 + 0.04), abs=0.05)

    by_query = rng.normal(size=300)[pd.factorize(pairs["query_id"])[0]]
    assert ebm.fit_ebm(rows.assign(target=by_query), pairs).fit.low < 0


def test_adjusting_for_the_start_removes_the_effect_that_a_ceiling_makes():
    """Long snippets get high labels, and the page gives any label at all: high ones can only fall."""
    study, rng = simulate_study(2, queries=150, overlap=1), np.random.default_rng(0)
    length = study.pairs["snippet"].str.len() + rng.normal(0, 40, len(study.pairs))
    labels = {"uts_label": pd.qcut(length, 5, labels=False), "utsb_label": rng.integers(0, 5, len(length))}
    study.judgments = study.judgments.assign(**labels)
    data = study.data()
    plain, adjusted = (
        ebm.fit_ebm(
            ebm.build_label_targets(data.changes, adjusted=adjusted), data.pairs
        ).importances.set_index("feature")
        for adjusted in [False, True]
    )
    assert plain["significant"]["snippet_length"]
    assert not adjusted["significant"]["snippet_length"]
