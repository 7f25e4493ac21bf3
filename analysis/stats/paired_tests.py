"""Paired tests over queries, for many pairs of runs at once. Each row holds one pair's differences."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from analysis.stats import SEED
from analysis.stats.run_scores import Floats, divide_or_zero
from analysis.stats.significance import MIN_QUERIES, SIGNIFICANCE_LEVEL

_EPSILON = 1e-12
_MAX_EXACT_QUERIES = 16
_MIN_PERMUTATIONS, _BATCH_PERMUTATIONS = 100_000, 2000
_BATCH_CELLS = 250_000


class MeanEstimates(NamedTuple):
    """Each row's mean, its 95% interval, and the t-test's two-sided p-value against 0. NaN is undefined."""

    mean: Floats
    low: Floats
    high: Floats
    p: Floats


def estimate_means(rows: Floats) -> MeanEstimates:
    """Run the t-test on each row. As in `run_paired_t_test`, a constant row gets the sign test instead."""
    count, means = rows.shape[1], rows.mean(axis=1)
    means[np.abs(means) < _EPSILON] = 0
    if count < MIN_QUERIES:
        return MeanEstimates(means, *np.full((3, len(rows)), np.nan))
    errors = rows.std(axis=1, ddof=1) / np.sqrt(count)
    is_constant = errors <= _EPSILON * np.maximum(1, np.abs(means))
    errors[is_constant] = np.nan
    margins = special.stdtrit(count - 1, 1 - SIGNIFICANCE_LEVEL / 2) * errors
    p = 2 * special.stdtr(count - 1, -np.abs(means) / errors)
    p[is_constant] = np.where(means[is_constant] == 0, 1.0, 2.0 ** (1 - count))
    return MeanEstimates(means, means - margins, means + margins, p)


def run_randomisation_tests(rows: Floats, family_size: int) -> Floats:
    """Return each row's two-sided p-value under random flips of its signs.

    With few queries the test is exact. Otherwise it is sequential (Besag and Clifford, 1991), with enough
    permutations for a p-value to survive Holm's correction over `family_size` tests. A row whose p-value is
    provably smaller than that needs gets its upper bound instead.
    """
    count = rows.shape[1]
    if count < MIN_QUERIES:
        return np.full(len(rows), np.nan)
    if count <= _MAX_EXACT_QUERIES:
        bits = np.arange(2 ** (count - 1)) >> np.arange(count)[:, None] & 1  # the last sign is fixed
        return _count_exceedances(rows, bits) / int(bits.shape[1])
    level = SIGNIFICANCE_LEVEL / max(family_size, 1)
    bounds = _bound_p_values(rows)
    is_sampled = bounds >= min(level, 1 / _MIN_PERMUTATIONS)
    sufficient_count = np.clip(_MIN_PERMUTATIONS // max(family_size, 1), 10, 400)
    rng = np.random.default_rng(SEED)
    exceedances, totals = np.ones(len(rows)), np.ones(len(rows))  # the observed signs count as one
    for _ in range(0, max(_MIN_PERMUTATIONS, int(2 / level)), _BATCH_PERMUTATIONS):
        if not (active := is_sampled & (exceedances <= sufficient_count)).any():
            break
        bits = rng.integers(2, size=(count, _BATCH_PERMUTATIONS), dtype=bool)
        exceedances[active] += _count_exceedances(rows[active], bits)
        totals[active] += _BATCH_PERMUTATIONS
    return np.where(is_sampled, exceedances / totals, bounds)


def _bound_p_values(rows: Floats) -> Floats:
    """Return Chernoff's upper bound on each p-value. It holds at any tilt, so the best of a few is taken."""
    sums = np.abs(rows.sum(axis=1))
    normal_tilts = divide_or_zero(sums, np.square(rows).sum(axis=1))
    log_bounds = []
    for tilts in np.outer([1, 1.5, 2.5, 5], normal_tilts):
        scaled = tilts[:, None] * rows
        log_bounds.append((np.logaddexp(scaled, -scaled) - np.log(2)).sum(axis=1) - tilts * sums)
    return np.asarray(2 * np.exp(np.min(log_bounds, axis=0)))


def _count_exceedances(rows: Floats, bits: NDArray[Any]) -> Floats:
    """Count for each row the columns of signs, in `bits`, whose sum is at least as far from 0 as its own."""
    signs, values = 2 * bits.astype(np.float32) - 1, rows.astype(np.float32)
    # The tolerance exceeds float32's rounding error, so ties count.
    observed = (np.abs(rows.sum(axis=1)) - 1e-5 * np.abs(rows).sum(axis=1)).astype(np.float32)
    counts, step = np.empty(len(rows)), max(_BATCH_CELLS // signs.shape[1], 1)
    for start in range(0, len(rows), step):
        sums = values[start : start + step] @ signs
        is_extreme = np.abs(sums, out=sums) >= observed[start : start + step, None]
        counts[start : start + step] = np.bitwise_count(np.packbits(is_extreme, axis=1)).sum(axis=1)
    return counts
