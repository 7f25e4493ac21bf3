"""Each assessor's labels, tabulated against the aggregated grades."""

import numpy as np
import pandas as pd


def count_confusions(judgments: pd.DataFrame, grade_count: int) -> dict[int, list[list[int]]]:
    """Return each assessor's count of labels, indexed by the pair's grade and then by their label.

    `judgments` has assessor, pair, utsb_label and excluded, and the pair's aggregated `grade` and `is_ruled`.
    A label is omitted where the grade rests on it alone.
    """
    is_counted = ~judgments["excluded"]
    peer_counts = is_counted.groupby(judgments["pair"]).transform("sum") - is_counted
    rows = judgments[(peer_counts > 0) | judgments["is_ruled"]].dropna(subset="grade")
    codes, assessors = pd.factorize(rows["assessor"])
    counts = np.zeros((len(assessors), grade_count, grade_count), int)
    np.add.at(counts, (codes, rows["grade"].to_numpy(int), rows["utsb_label"].to_numpy(int)), 1)
    return dict(zip(assessors.tolist(), counts.tolist(), strict=True))
