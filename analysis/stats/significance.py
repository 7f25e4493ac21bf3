"""Intervals and tests for data that are clustered by query and by assessor."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from analysis.stats import PAIR, SEED

Floats = NDArray[np.float64]

SIGNIFICANCE_LEVEL = 0.05
MIN_QUERIES = 5  # below this there is no interval and no test
MIN_ASSESSORS = 5  # from this count, assessors are clusters too
REPLICATE_COUNT = 1000
_EPSILON = 1e-12


class Estimate(NamedTuple):
    """A value, its 95% interval, and the two-sided p-value against zero. NaN means undefined."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan

    def to_columns(self, name: str) -> dict[str, float]:
        """Return the value and its bounds as `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class ClusteredSample:
    """Rows clustered by query and, if the table has an `assessor` column, by assessor.

    Errors come from leaving out one query at a time, then one assessor at a time: the two-way cluster
    jackknife. With one row for each query it is exactly the t-test.
    """

    def __init__(self, rows: pd.DataFrame, weights: ArrayLike = 1.0) -> None:
        self.weights: Floats = np.broadcast_to(np.asarray(weights, dtype=float), len(rows))
        queries = pd.factorize(rows["query_id"])[0]
        self._clusters = [queries]
        if "assessor" in rows:
            assessors, names = pd.factorize(rows["assessor"])
            if len(names) >= MIN_ASSESSORS:
                self._clusters += [assessors, pd.factorize(queries * len(names) + assessors)[0]]

    @classmethod
    def weight_by_pair(cls, rows: pd.DataFrame) -> ClusteredSample:
        """Return a sample in which each pair has equal weight, whatever its row count."""
        return cls(rows, 1 / rows.groupby(PAIR, sort=False)["query_id"].transform("size"))

    def estimate_mean(self, values: ArrayLike, subset: ArrayLike = True) -> Estimate:
        """Return the weighted mean of `values` over the rows in `subset`."""
        return self._estimate_ratios(self._weight_values(values, subset))

    def estimate_share(self, mask: ArrayLike, subset: ArrayLike = True) -> Estimate:
        """Return the share of `subset` in `mask`, with a logit-scale interval that stays within (0, 1)."""
        share, _, high, _ = self.estimate_mean(mask, subset)
        if np.isnan(high):
            return Estimate(share)
        margin = (high - share) / (share * (1 - share))
        return Estimate(share, *special.expit(special.logit(share) + np.array([-margin, margin])))

    def tabulate_shares(self, mask: ArrayLike, groups: Mapping[str, ArrayLike], column: str) -> pd.DataFrame:
        """Return the `judgments` and the `share` in `mask` of each non-empty group, named in `column`."""
        return pd.DataFrame(
            {column: name, "judgments": count} | self.estimate_share(mask, subset).to_columns("share")
            for name, subset in groups.items()
            if (count := np.count_nonzero(subset))
        )

    def test_majority(self, mask: ArrayLike, subset: ArrayLike = True) -> Estimate:
        """Return a share minus 0.5, tested on the logit scale so that p agrees with the share's interval."""
        share = self.estimate_mean(mask, subset).value
        scaled_logit = special.logit(share) * share * (1 - share) if 0 < share < 1 else share - 0.5
        return Estimate(share - 0.5, p=self.estimate_mean(np.asarray(mask) - share + scaled_logit, subset).p)

    def estimate_difference(self, values: ArrayLike, first: ArrayLike, second: ArrayLike) -> Estimate:
        """Return the mean of `values` over the rows in `first` minus that over `second`."""
        return self._estimate_ratios(self._weight_values(values, first), self._weight_values(values, second))

    def estimate_ratio(self, numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
        """Return the ratio of two weighted sums."""
        weighted = self.weights * np.asarray(numerators), self.weights * np.asarray(denominators)
        return self._estimate_ratios(weighted)

    def _weight_values(self, values: ArrayLike, subset: ArrayLike) -> tuple[Floats, Floats]:
        numbers = np.asarray(values, dtype=float)
        weights = self.weights * (np.asarray(subset, dtype=bool) & ~np.isnan(numbers))
        return weights * np.nan_to_num(numbers), weights

    def _estimate_ratios(self, *ratios: tuple[Floats, Floats]) -> Estimate:
        """Estimate one ratio of sums, or the first minus the second."""
        if not all(denominators.any() for _, denominators in ratios):
            return Estimate()
        value = float(np.dot([1, -1][: len(ratios)], [top.sum() / bottom.sum() for top, bottom in ratios]))
        (variance, query_count), *others = (
            _compute_jackknife_variance(codes, ratios) for codes in self._clusters
        )
        if query_count < MIN_QUERIES:
            return Estimate(value)
        components = [(variance, query_count - 1)]
        if others and others[0][1] >= MIN_ASSESSORS:
            (by_assessor, assessor_count), (by_both, _) = others
            # Both variances include the query-by-assessor term, so it is subtracted once.
            components = [(by_assessor, assessor_count - 1), (variance, query_count - 1)]
            variance = max(variance + by_assessor - by_both, variance, by_assessor)
            components[1] = (variance - by_assessor, query_count - 1)
        if variance <= (_EPSILON * max(1, abs(value))) ** 2:  # all queries agree, so use the sign test
            return Estimate(value, p=1.0 if abs(value) < _EPSILON else 2.0 ** (1 - query_count))
        satterthwaite = variance**2 / sum(component**2 / degrees for component, degrees in components)
        return _run_t_test(value, np.sqrt(variance), min(query_count - 1, satterthwaite))


def _compute_jackknife_variance(
    codes: NDArray[Any], ratios: tuple[tuple[Floats, Floats], ...]
) -> tuple[float, int]:
    """Return the leave-one-cluster-out variance, and the smallest cluster count of any ratio."""
    sums = [(np.bincount(codes, top), np.bincount(codes, bottom)) for top, bottom in ratios]
    cluster_count = min(int(np.count_nonzero(bottom)) for _, bottom in sums)
    if cluster_count < 2:
        return np.nan, cluster_count
    leave_one_out = [(top.sum() - top) / (bottom.sum() - bottom) for top, bottom in sums]
    values = (leave_one_out[0] - sum(leave_one_out[1:]))[np.any([bottom for _, bottom in sums], axis=0)]
    return float(values.var() * (len(values) - 1)), cluster_count


def _run_t_test(value: float, standard_error: float, degrees_of_freedom: float) -> Estimate:
    margin = special.stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2) * standard_error
    p = 2 * special.stdtr(degrees_of_freedom, -abs(value) / standard_error)
    return Estimate(value, value - margin, value + margin, p)


def run_paired_t_test(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Test the mean of `first` minus `second`, which each hold a value for each query."""
    differences = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    return ClusteredSample(pd.DataFrame({"query_id": range(len(differences))})).estimate_mean(differences)


def bootstrap_queries(sums: Floats, statistic: Callable[[Floats], Floats]) -> Estimate:
    """Return a statistic of totals over queries, the first axis of `sums`, with its bootstrap interval.

    `statistic` takes a stack of totals. The percentiles are widened by the t distribution, since plain ones
    undercover with few queries.
    """
    count = len(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(sums.sum(axis=0, keepdims=True))[0])
        if count < MIN_QUERIES or np.isnan(value):
            return Estimate(value)
        draws = np.random.default_rng(SEED).integers(count, size=(REPLICATE_COUNT, count), dtype=np.int32)
        weights = np.array([np.bincount(drawn, minlength=count) for drawn in draws], dtype=float)
        replicates = statistic(np.tensordot(weights, sums, 1))
    tail = special.ndtr(np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, SIGNIFICANCE_LEVEL / 2))
    low, high = np.nanquantile(replicates, [tail, 1 - tail])
    return Estimate(value, low, high) if high - low > _EPSILON else Estimate(value)


def adjust_holm(p_values: ArrayLike) -> Floats:
    """Return Holm's adjusted p-values. NaN stays NaN, and is not counted in the family."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def add_significance(tests: pd.DataFrame) -> pd.DataFrame:
    """Return a family of tests, which has a column `p`, with `p_holm` and `significant` added."""
    adjusted = adjust_holm(tests["p"])
    return tests.assign(p_holm=adjusted, significant=adjusted < SIGNIFICANCE_LEVEL)


def compare_features(rows: pd.DataFrame, mask: ArrayLike, features: list[str]) -> pd.DataFrame:
    """Test each feature between the rows in `mask` and the rest, with pairs weighted equally.

    `p_naive` is Welch's t-test, which treats pairs as independent. `significant` is from the clustered test.
    """
    sample, in_group = ClusteredSample.weight_by_pair(rows), np.asarray(mask, dtype=bool)
    tests, exponents = [], []
    for feature in features:
        values, exponent = _normalise_magnitude(rows[feature].to_numpy(dtype=float))
        exponents.append(exponent)
        test = {"feature": feature, "note": ""} | _run_welch_test(values, in_group, sample.weights)
        difference = Estimate()
        if rows[feature].nunique() < 2:
            test |= {"note": "never varies" if rows[feature].count() else "not known"}
        else:
            difference = sample.estimate_difference(values, in_group, ~in_group)
            test |= {"note": "too few queries" if np.isnan(difference.p) else ""}
        tests.append(test | difference.to_columns("difference") | {"p": difference.p})
    table = pd.DataFrame(tests)
    for end in ["", "_low", "_high"]:
        table[f"effect{end}"] = table[f"difference{end}"] / table["deviation"]
    for column in ["mean", "mean_rest", "difference", "difference_low", "difference_high"]:
        with np.errstate(over="ignore"):
            table[column] = np.ldexp(table[column], exponents).replace([np.inf, -np.inf], np.nan)
    return add_significance(table.drop(columns="deviation"))


def _normalise_magnitude(values: Floats) -> tuple[Floats, int]:
    """Return `values` divided by 2**exponent, which is exact, and the exponent that brings them within ±1.

    Their squares then neither overflow nor underflow, and a test does not depend on a feature's unit.
    """
    _, exponent = math.frexp(np.abs(np.nan_to_num(values)).max(initial=0))
    return np.ldexp(values, -exponent), exponent


def _run_welch_test(values: Floats, in_group: NDArray[np.bool_], weights: Floats) -> dict[str, Any]:
    known = ~np.isnan(values)
    groups = [(values[rows], weights[rows]) for rows in (in_group & known, ~in_group & known)]
    sizes = np.array([weight.sum() for _, weight in groups])
    means = np.array([value @ weight / weight.sum() if len(value) else np.nan for value, weight in groups])
    result = {"mean": means[0], "mean_rest": means[1], "deviation": np.nan, "p_naive": np.nan}
    squares = np.array([(x - mean) ** 2 @ weight for (x, weight), mean in zip(groups, means, strict=True)])
    if sizes.min() < 2 or squares.sum() < _EPSILON**2 * sizes.sum():
        return result
    errors = squares / (sizes - 1) / sizes
    degrees_of_freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
    return result | {
        "deviation": np.sqrt(squares.sum() / (sizes.sum() - 2)),
        "p_naive": _run_t_test(means[0] - means[1], np.sqrt(errors.sum()), degrees_of_freedom).p,
    }
