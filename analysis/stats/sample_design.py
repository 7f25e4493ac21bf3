"""Draw a fixed number of pairs with unequal probabilities, and forecast the precision that they buy.

A measure such as DCG is `weights @ gains`, where `weights` has a row for each run and a column for each pair.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]

# Optimal allocation is proportional to the residual's standard deviation, which is smaller where a model
# gives the lowest grade. Any positive factor leaves the estimates unbiased.
LOWEST_GRADE_FACTOR = 0.55


def compute_importance(weights: Floats, deviation_factors: Floats) -> Floats:
    """Return each pair's size measure: the root of its squared weights over the runs, times its factor."""
    importance: Floats = np.sqrt(np.square(weights).sum(axis=0)) * deviation_factors
    return importance


def compute_probabilities(importance: Floats, budget: int, previous: Floats, is_drawn: Mask) -> Floats:
    """Return the inclusion probabilities after `budget` more pairs are drawn.

    They are proportional to `importance`, capped at 1, and never below `previous`.

    Args:
        importance: A size measure of at least 0 for each pair. A pair of size 0 is not drawn.
        budget: The number of pairs to add to the sample.
        previous: The inclusion probabilities of the earlier waves; 1 for a pair that was already labelled.
        is_drawn: Whether each pair is already in the sample.
    """
    is_candidate = ~is_drawn & (importance > 0)
    if is_candidate.sum() <= budget:
        return np.where(importance > 0, 1.0, previous)

    def scale_importance(log_scale: float) -> Floats:
        return np.clip(np.exp(log_scale) * importance, previous, 1)

    def count_surplus(log_scale: float) -> float:
        return float(_condition_on_undrawn(scale_importance(log_scale), previous, is_drawn).sum()) - budget

    lowest, highest = -np.log(2 * importance.sum()), 1 - np.log(importance[is_candidate].min())
    return scale_importance(brentq(count_surplus, lowest, highest, xtol=1e-14))


def _condition_on_undrawn(probabilities: Floats, previous: Floats, is_drawn: Mask) -> Floats:
    """Return the probability that the new wave draws each pair, given the earlier waves."""
    conditional = np.zeros(len(previous))
    return np.divide(probabilities - previous, 1 - previous, out=conditional, where=~is_drawn)


def draw_pairs(
    probabilities: Floats, previous: Floats, is_drawn: Mask, strata: Integers, rng: np.random.Generator
) -> Integers:
    """Return the indexes of a new wave, by systematic sampling in random order within each of `strata`.

    The wave has exactly its expected size, and each stratum has its expected size to within one pair.
    """
    conditional = _condition_on_undrawn(probabilities, previous, is_drawn)
    order = np.lexsort((rng.random(len(strata)), strata))
    order = order[(conditional[order] > 0) & (conditional[order] < 1)]
    cumulative = np.cumsum(conditional[order])
    points = rng.random() + np.arange(round(conditional[order].sum()))
    selected = order[np.searchsorted(cumulative, points, side="right").clip(max=len(order) - 1)]
    return np.union1d(selected, np.flatnonzero(conditional >= 1))


def compute_variance_factors(probabilities: Floats) -> Floats:
    """Return `1 / p - 1`, by which a pair's squared error adds to the variance; 0 where `p` is 0."""
    return np.divide(
        1 - probabilities, probabilities, out=np.zeros(len(probabilities)), where=probabilities > 0
    )


def forecast_standard_errors(
    weights: Floats, probabilities: Floats, residual_variance: Floats
) -> tuple[float, float | None]:
    """Return the median standard error of a run's score, and of a difference (None for a single run)."""
    covariance = (weights * (residual_variance * compute_variance_factors(probabilities))) @ weights.T
    variances = np.diag(covariance)
    first, second = np.triu_indices(len(weights), 1)
    differences = (variances[first] + variances[second] - 2 * covariance[first, second]).clip(min=0)
    return float(np.median(np.sqrt(variances))), float(np.median(np.sqrt(differences))) if len(
        first
    ) else None
