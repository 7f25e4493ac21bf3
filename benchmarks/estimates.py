"""How good the stand-ins for Bing's four features are: python -m benchmarks.estimates"""

import os
from pathlib import Path

import pandas as pd

from tests.support.estimate_quality import (
    correlate_performance,
    load_cranfield,
    load_mediqa,
    load_scifact,
    measure_navigational,
)


def main():
    data = Path(os.environ["QRELAB_TEST_DATA"])
    print(
        "Navigational:", {name: round(float(value), 3) for name, value in measure_navigational(data).items()}
    )
    results = {
        load.__name__.removeprefix("load_"): correlate_performance(*load(data))
        for load in (load_scifact, load_cranfield, load_mediqa)
    }
    print(pd.DataFrame(results).T.round(3))


if __name__ == "__main__":
    main()
