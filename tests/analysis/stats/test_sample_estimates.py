"""The design, the predictions and the estimator, on simulated grades."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from analysis.stats import sample_design, sample_estimates
from analysis.stats.gain_prediction import GainPredictor, ModelOutput
from analysis.stats.sample_estimates import NO_RUN, LabelledSample

CONTRASTS = np.array([(0, NO_RUN), (1, NO_RUN), (0, 1)])


def draw_waves(importance, budgets, rng):
    probabilities, is_drawn = np.zeros(len(importance)), np.zeros(len(importance), dtype=bool)
    for budget in budgets:
        updated = sample_design.compute_probabilities(importance, budget, probabilities, is_drawn)
        strata = np.arange(len(importance)) // 20
        indexes = sample_design.draw_pairs(updated, probabilities, is_drawn, strata, rng)
        assert len(indexes) == min(budget, ((importance > 0) & ~is_drawn).sum())
        assert not is_drawn[indexes].any()
        assert (updated >= probabilities).all()
        is_drawn[indexes], probabilities = True, updated
    return probabilities, is_drawn


def simulate_collection(rng, query_count=10, size=20):
    """Return each pair's query and grade, and two runs' DCG@10 weights."""
    queries = np.repeat(np.arange(query_count), size)
    quality = rng.normal(size=query_count)[queries] + rng.normal(size=len(queries))
    scores = (quality + rng.normal(size=(2, len(queries))) * [[0.7], [2]]).reshape(2, query_count, size)
    ranks = (-scores).argsort(axis=2).argsort(axis=2).reshape(2, -1) + 1
    return queries, quality.round().clip(0, 3), np.where(ranks <= 10, 1 / np.log2(ranks + 1), 0)


@given(
    st.lists(st.sampled_from([0, 1e-9, 0.1, 1, 3, 500]), min_size=1, max_size=40),
    st.lists(st.integers(1, 20), min_size=1, max_size=3),
)
def test_each_wave_has_its_budget_and_repeats_no_pair(importance, budgets):
    importance = np.array(importance, dtype=float)
    probabilities, is_drawn = draw_waves(importance, budgets, np.random.default_rng(0))
    assert ((probabilities > 0) == (importance > 0)).all()
    assert is_drawn[probabilities == 1].all()


def test_probabilities_are_proportional_to_importance_up_to_the_cap():
    probabilities, _ = draw_waves(np.array([10.0, 1, 1, 2, 0]), [3], np.random.default_rng(0))
    assert probabilities == pytest.approx([1, 0.5, 0.5, 1, 0])


@pytest.mark.parametrize("budgets", [[12], [6, 6]])
def test_a_pair_is_drawn_as_often_as_its_probability_says(budgets):
    rng, importance = np.random.default_rng(0), np.linspace(0.2, 3, 30) ** 2
    probabilities, is_drawn = np.mean([draw_waves(importance, budgets, rng) for _ in range(1000)], axis=0)
    assert is_drawn == pytest.approx(probabilities, abs=0.05)


def test_a_prediction_is_that_of_a_fit_without_its_own_label():
    rng = np.random.default_rng(0)
    queries, grades, discounts = simulate_collection(rng, query_count=3)
    labels = rng.integers(4, size=len(grades))
    texts = [" ".join(rng.choice(["egg", "boil", "hen", ""], 2)) for _ in grades]
    predictor = GainPredictor(queries, discounts, ModelOutput(labels * 1.0, labels), texts)
    gains = np.where(rng.random(len(grades)) < 0.4, grades, np.nan)
    predictions = predictor.predict_gains(gains, 3)
    for index in np.flatnonzero(~np.isnan(gains)):
        without_own = np.where(np.arange(len(gains)) == index, np.nan, gains)
        assert predictions[index] == pytest.approx(predictor.predict_gains(without_own, 3)[index], abs=1e-8)


@pytest.mark.parametrize("model", ["good", "reversed", "random", "absent"])
def test_estimates_are_unbiased_and_cover_whatever_the_model(model):
    rng = np.random.default_rng(1)
    queries, grades, weights = simulate_collection(rng)
    is_scored = weights.any(axis=0)
    queries, grades, weights = queries[is_scored], grades[is_scored], weights[:, is_scored]
    noisy = (grades + rng.normal(0, 0.6, len(grades))).round().clip(0, 3).astype(int)
    labels = {"good": noisy, "reversed": 3 - noisy, "random": rng.permutation(noisy)}.get(model, 0 * noisy)
    output = None if model == "absent" else ModelOutput(labels * 1.0, labels)
    predictor = GainPredictor(queries, weights, output, [""] * len(grades))
    importance = sample_design.compute_importance(weights, np.where(labels == 0, 0.55, 1))
    truth = np.append(weights @ grades, (weights[0] - weights[1]) @ grades)
    errors, covered = [], []
    for _ in range(200):
        probabilities, is_drawn = draw_waves(importance, [25, 25], rng)
        gains = np.where(is_drawn, grades, np.nan)
        sample = LabelledSample(probabilities, is_drawn, gains, predictor.predict_gains(gains, 3), labels, 3)
        estimates = sample_estimates.estimate_contrasts(weights, CONTRASTS, sample)
        errors.append(estimates.value - truth)
        covered.append((estimates.interval.low <= truth) & (truth <= estimates.interval.high))
    assert (np.abs(np.mean(errors, axis=0)) < 0.25 * np.std(errors, axis=0)).all()
    assert (np.mean(covered, axis=0) >= 0.93).all()


def test_an_estimate_and_its_variance_follow_the_published_formula():
    weights = np.array([[1, 0.5, 0.25, 0.25], [0, 1, 0, 0.5]])
    gains, predictions = np.array([3, 0, np.nan, np.nan]), np.array([1, 2, 1, 1.0])
    probabilities = np.array([0.9, 0.8, 0.99, 0.99])
    sample = LabelledSample(probabilities, ~np.isnan(gains), gains, predictions, np.zeros(4, dtype=int), 3)
    estimates = sample_estimates.estimate_contrasts(weights, CONTRASTS, sample)
    assert estimates.value[0] == pytest.approx(2.5 + 2 / 0.9 - 0.5 * 2 / 0.8)
    variance = 2**2 * 0.1 / 0.9**2 + 0.5**2 * 2**2 * 0.2 / 0.8**2
    assert estimates.uncertainty.standard_error[0] == pytest.approx(variance**0.5)


def test_the_range_of_an_estimate_is_that_over_all_grades_of_the_skipped_pairs():
    rng = np.random.default_rng(2)
    weights, predictions, probabilities = rng.random((2, 30)), rng.uniform(1, 2, 30), rng.uniform(0.5, 1, 30)
    is_drawn, categories = np.arange(30) < 15, np.zeros(30, dtype=int)

    def estimate(skipped_grades):
        gains = np.concatenate([skipped_grades, np.arange(12) % 4, np.full(15, np.nan)])
        sample = LabelledSample(probabilities, is_drawn, gains, predictions, categories, 3)
        return sample_estimates.estimate_contrasts(weights, CONTRASTS, sample)

    values = [estimate(grades).value for grades in product([0, 3], repeat=3)]
    extremes = estimate([np.nan] * 3).extremes
    assert extremes.low == pytest.approx(np.min(values, axis=0))
    assert extremes.high == pytest.approx(np.max(values, axis=0))


def test_a_hole_moves_a_difference_by_the_difference_of_its_weights():
    ranks, weights = sparse.csr_array([[1, 3, 0, 2], [2, 3, 1, 0]]), np.array([1, 0.6, 0.5])
    bounds = sample_estimates.bound_hole_effects(ranks, weights, np.array([[0, 1]]))
    assert (bounds.low, bounds.high) == (pytest.approx([-1]), pytest.approx([0.4 + 0.6]))


def test_the_interval_on_new_queries_is_no_narrower_than_that_of_few_labels():
    sampling = sample_estimates.Uncertainty(np.array([1.0]), degrees_of_freedom=4)
    general = sample_estimates.generalise_uncertainty(np.zeros((2, 50)), np.array([[0, 1]]), sampling)
    interval = general.widen_interval(sample_estimates.Interval(np.zeros(1), np.zeros(1)))
    assert interval.high == pytest.approx([2.776], abs=1e-3)  # Student's t with 4 degrees of freedom
