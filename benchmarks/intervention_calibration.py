"""Measure how often the tests of interventions and of probes reject a true null hypothesis, and their power.

python -m benchmarks.intervention_calibration [RUNS]
"""

import sys

import numpy as np

from analysis.stats.significance import SIGNIFICANCE_LEVEL
from ranking.interventions.effects import estimate_effect
from ranking.probing.comparison import compute_change
from ranking.probing.results import ProbeResult
from tests.support.simulated_seeds import FAMILY_SIZE, QUERY_COUNT, TEXT_COUNT, simulate_differences

SEED_COUNTS, SEED_DEVIATIONS = (2, 3, 5), (0, 0.05, 0.2)
TRUE_EFFECT = 0.15


def simulate_binary_differences(rng, seed_count, seed_deviation):
    """Return differences in R@1, which are -1, 0 or 1."""
    query_rates = rng.uniform(0.2, 0.8, (QUERY_COUNT, 1))
    rates = query_rates + rng.normal(0, seed_deviation / 2**0.5, (2, 1, seed_count))
    first, second = rng.binomial(1, rates.clip(0, 1))
    return (first - second).astype(float)


def simulate_probe(rng, seed_count, seed_deviation):
    """Return the outcome of a one-layer probe on texts of 10 targets each."""
    rates = 0.5 + rng.normal(0, seed_deviation / 2**0.5, (seed_count, 1, 1)) + rng.normal(0, 0.05, TEXT_COUNT)
    hits, ones = rng.binomial(10, rates.clip(0, 1)), np.ones((seed_count, 1))
    return ProbeResult(
        ones, np.stack([hits, np.full_like(hits, 10)], 2), ones, ones > 0, np.arange(TEXT_COUNT)
    )


def simulate_run(rng, *design):
    """Return, for each column of the table, whether its test rejected."""
    differences = simulate_differences(rng, *design)
    null, shifted = estimate_effect(differences), estimate_effect(differences + TRUE_EFFECT)
    return {
        "queries only": null["p_queries"] < SIGNIFICANCE_LEVEL,
        "with seeds": null["p"] < SIGNIFICANCE_LEVEL,
        f"at 5%/{FAMILY_SIZE}": null["p"] < SIGNIFICANCE_LEVEL / FAMILY_SIZE,
        "binary": estimate_effect(simulate_binary_differences(rng, *design))["p"] < SIGNIFICANCE_LEVEL,
        "probes": compute_change(simulate_probe(rng, *design), simulate_probe(rng, *design))["p"]
        < SIGNIFICANCE_LEVEL,
        "power": shifted["p"] < SIGNIFICANCE_LEVEL,
    }


def main(run_count=4000):
    rng = np.random.default_rng(0)
    for seed_count in SEED_COUNTS:
        for seed_deviation in SEED_DEVIATIONS:
            runs = [simulate_run(rng, seed_count, seed_deviation) for _ in range(run_count)]
            rates = ", ".join(f"{name} {np.mean([run[name] for run in runs]):.2%}" for name in runs[0])
            print(f"{seed_count} seeds, deviation {seed_deviation}: {rates}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
