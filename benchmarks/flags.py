"""What the flags say of simulated crowds and of a real one: python -m benchmarks.flags"""

import os
from pathlib import Path

import pandas as pd

from analysis.quality.assessors import assessors
from tests.support.crowds import CHEATS, CROWD, compute_flag_rates

SEEDS = range(1000, 1200)
CONDITIONS = ["2P-Doc-High", "2P-Doc-NoHigh", "3P-Doc-High", "3P-Doc-NoHigh"]


def load_crowdtruth(data, condition):
    """Return each worker's statistics, with `accuracy` by NIST's labels, which the flags do not use."""
    rows = pd.read_csv(data / f"judgments/crowdtruth-nyt-pilot/{condition}.tsv", sep="\t").dropna(
        subset="label"
    )
    rows = rows.rename(columns={"topic_id": "query_id", "worker": "assessor"})
    rows["utsb_label"] = rows["label"].map({"not_relevant": 0, "relevant": 1, "highly_relevant": 2})
    right = (rows["utsb_label"] > 0) == (rows["nist_label"] > 0)
    # The mean over relevant and irrelevant documents, on which any one answer throughout scores a half.
    accuracy = (
        right.groupby([rows["assessor"], rows["nist_label"] > 0]).mean().unstack().mean(axis=1, skipna=False)
    )
    return assessors(rows).assign(accuracy=accuracy)


def summarise_flags(table):
    judged = table[table["judgments"] >= 10]
    flagged = judged["flags"].map(bool)
    return {
        "workers": len(table),
        "with ten labels": len(judged),
        "flagged": flagged.sum(),
        **judged["flags"].explode().value_counts(),
        "their share of labels": judged["judgments"][flagged].sum() / table["judgments"].sum(),
        "accuracy, flagged": judged["accuracy"][flagged].mean(),
        "accuracy, the rest": judged["accuracy"][~flagged].mean(),
        "median correlation": judged["correlation"].median(),
    }


def main():
    rates = {f"{hits} HITs": compute_flag_rates(SEEDS, hits=hits)["any"] for hits in (24, 60, 240)}
    rates["60, no gold"] = compute_flag_rates(SEEDS, gold_share=0)["any"]
    rates["60, half cheat"] = compute_flag_rates(SEEDS, crowd=CROWD[8:20] + CHEATS * 3)["any"]
    print(f"Per cent flagged, in {len(SEEDS)} simulated crowds\n{(pd.DataFrame(rates) * 100).round(1)}\n")
    data = Path(os.environ["QRELAB_TEST_DATA"])
    print(
        pd.DataFrame({name: summarise_flags(load_crowdtruth(data, name)) for name in CONDITIONS})
        .fillna(0)
        .round(2)
    )


if __name__ == "__main__":
    main()
