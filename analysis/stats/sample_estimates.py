"""Estimate scores and their differences from a probability sample of labels.

This is the difference estimator of survey sampling, also known as prediction-powered inference: the score of
the predictions, plus their errors on the sample, each divided by its inclusion probability.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.spatial import distance

from analysis.stats.sample_design import Floats, Integers, Mask, compute_variance_factors
from analysis.stats.significance import MIN_QUERIES, SIGNIFICANCE_LEVEL

NO_RUN = -1  # as the second run of a contrast, which is then the first run's score
TOLERANCE = 1e-12


@dataclass(frozen=True)
class LabelledSample:
    """Each array has an entry for each pair of the frame."""

    probabilities: Floats  # 0 if the pair could not be drawn
    is_drawn: Mask
    gains: Floats  # NaN unless the pair was drawn and labelled
    predictions: Floats  # none of which depends on its own pair's gain
    categories: Integers  # groups of pairs with a common residual variance, numbered from 0
    top_gain: float

    @cached_property
    def is_labelled(self) -> Mask:
        return ~np.isnan(self.gains)

    @cached_property
    def is_unknown(self) -> Mask:
        """The pairs that no label represents: those that were skipped, or could not be drawn."""
        return (self.is_drawn & ~self.is_labelled) | (self.probabilities == 0)

    @cached_property
    def expansions(self) -> Floats:
        """The number of pairs that each stands for."""
        return 1 / np.where(self.probabilities > 0, self.probabilities, 1)

    @cached_property
    def residuals(self) -> Floats:
        return np.nan_to_num(self.gains - self.predictions)

    @cached_property
    def residual_variances(self) -> Floats:
        """The mean squared residual of each pair's category, with one pseudo-residual of half the scale."""
        sums = np.bincount(self.categories, np.square(self.residuals)) + self.top_gain**2 / 4
        variances: Floats = sums / (np.bincount(self.categories, self.is_labelled) + 1)
        return variances[self.categories]


class Interval(NamedTuple):
    low: Floats
    high: Floats

    def add_bounds(self, other: Interval) -> Interval:
        """Return the range of the sum of a value from each interval."""
        return Interval(self.low + other.low, self.high + other.high)


class Uncertainty(NamedTuple):
    standard_error: Floats
    degrees_of_freedom: int

    def widen_interval(self, interval: Interval) -> Interval:
        """Return the 95% interval for an estimate that lies in `interval`."""
        margin = special.stdtrit(self.degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2) * self.standard_error
        return interval.add_bounds(Interval(-margin, margin))

    def compute_p_values(self, interval: Interval) -> Floats:
        """Return the two-sided p-value against 0 of the value in `interval` that is nearest to 0."""
        gap = np.maximum(interval.low, -interval.high)
        statistic = np.where(gap > TOLERANCE, gap, 0) / np.maximum(self.standard_error, TOLERANCE**2)
        p_values: Floats = 2 * special.stdtr(self.degrees_of_freedom, -statistic)
        return p_values


@dataclass(frozen=True)
class ContrastEstimates:
    """Each array has an entry for each contrast."""

    value: Floats
    interval: Interval  # 95%, for what full judging of these queries would give
    extremes: Interval  # of the estimate, over all grades of the pairs that are `is_unknown`
    limits: Interval  # of the true value, over all grades of the unlabelled pairs
    uncertainty: Uncertainty

    def widen_bounds(self, effects: Interval) -> ContrastEstimates:
        """Return these estimates with every bound widened by `effects`, from `bound_hole_effects`."""
        interval, extremes, limits = (
            item.add_bounds(effects) for item in (self.interval, self.extremes, self.limits)
        )
        return replace(self, interval=interval, extremes=extremes, limits=limits)


def estimate_contrasts(weights: Floats, contrasts: Integers, sample: LabelledSample) -> ContrastEstimates:
    """Estimate `(weights[first] - weights[second]) @ gains` for each row (first, second) of `contrasts`."""
    weights = np.vstack([weights, np.zeros(weights.shape[1])])  # the row NO_RUN
    first, second = contrasts.T

    def compute_totals(values: Floats) -> Floats:
        totals: Floats = weights @ values
        return np.asarray(totals[first] - totals[second])

    def compute_variances(factors: Floats) -> Floats:
        columns = weights[:, factors > 0]
        products: Floats = (columns * factors[factors > 0]) @ columns.T
        return np.asarray(products[first, first] + products[second, second] - 2 * products[first, second])

    def compute_range(scales: Floats) -> Interval:
        """Return the range of the total of `scales` times any gains from 0 to the top."""
        columns = weights[:, scales > 0] * scales[scales > 0]
        spread = distance.squareform(distance.pdist(columns, "cityblock"))[first, second]
        total = compute_totals(scales)
        return Interval(sample.top_gain * (total - spread) / 2, sample.top_gain * (total + spread) / 2)

    value = compute_totals(sample.predictions + sample.expansions * sample.residuals)
    unknown_scales = sample.expansions * sample.is_unknown
    without_unknown = value - compute_totals(unknown_scales * sample.predictions)
    extremes = compute_range(unknown_scales).add_bounds(Interval(without_unknown, without_unknown))
    labelled_total = compute_totals(np.nan_to_num(sample.gains))
    limits = compute_range(1.0 - sample.is_labelled).add_bounds(Interval(labelled_total, labelled_total))

    # The design's own variance estimate is unbiased, but is near 0 by chance when two runs differ on few
    # labelled pairs. The second one spreads the residuals over every pair, and so does not collapse.
    factors = compute_variance_factors(sample.probabilities)
    variance = np.maximum(
        compute_variances(factors * sample.expansions * np.square(sample.residuals)),
        compute_variances(factors * sample.residual_variances),
    )
    random_count = int((sample.is_labelled & (sample.probabilities < 1)).sum())
    uncertainty = Uncertainty(np.sqrt(variance.clip(min=0)), max(random_count - 1, 1))
    interval = Interval(*(np.clip(bound, *limits) for bound in uncertainty.widen_interval(extremes)))
    return ContrastEstimates(np.clip(value, *limits), interval, extremes, limits, uncertainty)


def estimate_query_scores(
    weights: Floats, query_indexes: Integers, query_count: int, sample: LabelledSample
) -> Floats:
    """Return an unbiased, noisy score for each run and query. `weights` gives the mean over queries."""
    values = query_count * (sample.predictions + sample.expansions * sample.residuals)
    return np.array([np.bincount(query_indexes, row * values, query_count) for row in weights])


def generalise_uncertainty(query_scores: Floats, contrasts: Integers, sampling: Uncertainty) -> Uncertainty:
    """Return the uncertainty about new queries. It is NaN with fewer than `MIN_QUERIES` queries.

    Each query's estimate already holds its share of the sampling error, so their variance covers both.
    """
    query_count = query_scores.shape[1]
    if query_count < MIN_QUERIES:
        return Uncertainty(np.full(len(contrasts), np.nan), 1)
    covariance = np.cov(np.vstack([query_scores, np.zeros(query_count)])) / query_count
    first, second = contrasts.T
    variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    # With few labels the sampling interval has the larger t quantile. This one must not be narrower.
    quantiles = special.stdtrit([sampling.degrees_of_freedom, query_count - 1], 1 - SIGNIFICANCE_LEVEL / 2)
    min_error = sampling.standard_error * max(quantiles[0] / quantiles[1], 1)
    return Uncertainty(np.sqrt(np.maximum(variance, np.square(min_error))), query_count - 1)


def bound_hole_effects(hole_ranks: sparse.csr_array, rank_weights: Floats, contrasts: Integers) -> Interval:
    """Return what gains of up to 1 for the holes could add to each contrast.

    `hole_ranks` has each run's rank of each hole, and `rank_weights` the decreasing weights of those ranks.
    """
    # The sum over holes of the smaller of two runs' weights. The last row and column are NO_RUN.
    shared = np.zeros((hole_ranks.shape[0] + 1,) * 2)
    for rank, step in enumerate(-np.diff(rank_weights, append=0), 1):
        is_within = hole_ranks.copy()
        is_within.data = (is_within.data <= rank).astype(np.float64)
        shared[:-1, :-1] += step * (is_within @ is_within.T).toarray()
    first, second = contrasts.T
    return Interval(
        shared[first, second] - shared[second, second], shared[first, first] - shared[first, second]
    )
