"""How often the report finds effects that are not there, misses planted ones, and covers the truth.

python -m benchmarks.report_calibration --studies 200 --queries 100
"""

import argparse
import json

import pandas as pd

from tests.support.report_calibration import compute_true_alpha, measure_false_findings, measure_power
from tests.support.simulated_studies import simulate_study


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--studies", type=int, default=200, help="without an effect; a fifth as many have one"
    )
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--assessors", type=int, default=20)
    parser.add_argument("--effect", type=float, default=0.8)
    options = parser.parse_args()
    design = {"queries": options.queries, "assessors": options.assessors}
    alpha = compute_true_alpha(queries=20_000, assessors=options.assessors)
    null = [
        measure_false_findings(simulate_study(seed, **design).data(), alpha)
        for seed in range(options.studies)
    ]
    planted = [
        measure_power(simulate_study(seed, effect=options.effect, **design).data())
        for seed in range(options.studies // 5)
    ]
    rates = pd.concat([pd.DataFrame(values_by_key).astype(float).mean() for values_by_key in (null, planted)])
    print(json.dumps(vars(options) | rates.round(3).to_dict(), indent=2))


if __name__ == "__main__":
    main()
