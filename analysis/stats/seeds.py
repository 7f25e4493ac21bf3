"""A paired test that treats both the test items and the training seeds as random samples."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from analysis.stats.significance import MIN_QUERIES, SIGNIFICANCE_LEVEL, Estimate, Floats, run_paired_t_test

POWER = 0.8
ONE_SEED_NOTE = (
    "One seed cannot tell a difference from the variation between seeds. Run more, such as --seeds 5."
)
_EPSILON = 1e-12
_MIN_P = 1e-100  # smaller p-values are reported as this


@dataclass(frozen=True)
class VarianceComponents:
    """The variance of a mean difference: the component for seeds, then the component for items."""

    variances: Floats
    degrees_of_freedom: tuple[int, int]

    @classmethod
    def from_differences(cls, differences: Floats) -> Self:
        """Run a two-way analysis of variance on `differences`, of shape (items, seeds)."""
        item_count, seed_count = differences.shape
        item_means, seed_means = differences.mean(1), differences.mean(0)
        residuals = differences - item_means[:, None] - seed_means + differences.mean()
        seed_variance = seed_means.var(ddof=1) / seed_count
        # Both sets of means contain the residual variance, so it is subtracted once. The bounds keep the
        # total at or above the variance that either set of means gives alone.
        residual_variance = (residuals**2).sum() / ((item_count - 1) * (seed_count - 1) * differences.size)
        item_variance = max(0, item_means.var(ddof=1) / item_count - min(residual_variance, seed_variance))
        return cls(np.array([seed_variance, item_variance]), (seed_count - 1, item_count - 1))

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.variances.sum()))

    def compute_margin(self, level: float) -> float:
        """Return the half-width of the two-sided interval at significance `level`, by Banerjee's rule.

        Each component is weighted by its own t quantile. Satterthwaite's pooled degrees of freedom would
        reject too often, since a few seeds often underestimate their own variance.
        """
        quantiles = special.stdtrit(self.degrees_of_freedom, level / 2)
        return float(np.sqrt(quantiles**2 @ self.variances))

    def compute_p_value(self, mean: float) -> float:
        """Return the significance level at which the interval around `mean` reaches zero."""
        if abs(mean) <= _EPSILON:
            return 1.0
        if abs(mean) >= self.compute_margin(_MIN_P):
            return _MIN_P
        log_p = optimize.brentq(
            lambda log_level: np.log((self.compute_margin(np.exp(log_level)) + _EPSILON) / abs(mean)),
            np.log(_MIN_P),
            0,
        )
        return float(np.exp(log_p))


def compare_over_seeds(differences: Floats) -> Estimate:
    """Test whether the mean of `differences`, of shape (items, seeds), is zero.

    One seed gives no interval and no p-value, since the variance between seeds is then unknown.
    """
    mean = float(differences.mean())
    if len(differences) < MIN_QUERIES or differences.shape[1] < 2:
        return Estimate(mean)
    components = VarianceComponents.from_differences(differences)
    if components.standard_error <= _EPSILON:
        return run_paired_t_test(differences.mean(1), np.zeros(len(differences)))
    margin = components.compute_margin(SIGNIFICANCE_LEVEL)
    return Estimate(mean, mean - margin, mean + margin, components.compute_p_value(mean))


def estimate_detectable_effect(differences: Floats, level: float) -> float:
    """Return the approximate true difference that `compare_over_seeds` detects with probability `POWER`."""
    if np.isnan(compare_over_seeds(differences).low):
        return np.nan
    components = VarianceComponents.from_differences(differences)
    critical_value = components.compute_margin(level) / components.standard_error
    # The power is taken from the t-test that has the same critical value.
    degrees_of_freedom = special.stdtridf(1 - level / 2, critical_value)
    noncentrality = special.nctdtrinc(degrees_of_freedom, 1 - POWER, critical_value)
    return float(noncentrality * components.standard_error)


def compute_pseudovalues(tallies: Floats, clusters: ArrayLike) -> Floats:
    """Return jackknife pseudovalues of a ratio of sums, of shape (clusters, seeds).

    `tallies` has shape (seeds, 2, instances): numerators, then denominators. Each column of the result has
    that seed's ratio as its mean, and the ratio's jackknife variance as the variance of that mean.
    """
    codes = pd.factorize(np.asarray(clusters))[0]
    sums = np.array([[np.bincount(codes, row) for row in seed] for seed in tallies]).T
    totals = sums.sum(0)
    remainders = totals - sums
    leave_one_out = remainders[:, 0] / np.maximum(remainders[:, 1], _EPSILON)
    ratios = totals[0] / np.maximum(totals[1], _EPSILON)
    return np.asarray(ratios + (len(sums) - 1) * (leave_one_out.mean(0) - leave_one_out))
