"""Simulated score differences that vary by query and by training seed."""

QUERY_COUNT, FAMILY_SIZE, TEXT_COUNT = 68, 12, 200
QUERY_DEVIATION, RESIDUAL_DEVIATION = 0.05, 0.25  # standard deviations of a difference


def simulate_differences(rng, seed_count, seed_deviation):
    return (
        rng.normal(0, QUERY_DEVIATION, (QUERY_COUNT, 1))
        + rng.normal(0, seed_deviation, seed_count)
        + rng.normal(0, RESIDUAL_DEVIATION, (QUERY_COUNT, seed_count))
    )
