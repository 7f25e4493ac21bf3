"""Bounds on a difference between runs, against measuring every assignment of grades to the holes."""

from itertools import product

import ir_measures
import numpy as np
import pandas as pd
import pytest

from analysis.stats.data import Data, Run
from analysis.stats.rankers import ReportConfig, RunComparison

TOP_GRADE = 4


def build_comparison(first, second, grades, query_count=1, **settings):
    """Compare two orders of doc ids, repeated for each query. `grades` maps the judged doc ids to grades."""
    queries = pd.DataFrame({"query_id": [f"q{index}" for index in range(query_count)]})
    labels = queries.merge(pd.DataFrame(grades.items(), columns=["doc_id", "utsb_label"]), "cross")
    uts, utsb = (
        Run(
            name,
            queries.merge(pd.DataFrame({"doc_id": list(order), "score": -np.arange(len(order))}), "cross"),
        )
        for name, order in [("first", first), ("second", second)]
    )
    data = Data(labels[["query_id", "doc_id"]].assign(query="eggs"), labels, uts=uts, utsb=utsb)
    return RunComparison(data, ReportConfig(**settings))


def compute_score(measure, order, grades, k):
    if measure == "rbp":
        return sum(20 * 0.8**index * grades[doc_id] / TOP_GRADE for index, doc_id in enumerate(order[:k]))
    run = {"q": {doc_id: float(-index) for index, doc_id in enumerate(order)}}
    return ir_measures.calc_aggregate([ir_measures.nDCG @ k], {"q": grades}, run)[ir_measures.nDCG @ k]


@pytest.mark.parametrize("seed", range(8))
def test_bounds_equal_the_extremes_of_an_exhaustive_search(seed):
    rng, k = np.random.default_rng(seed), 4
    first, second = ("".join(rng.permutation(list("abcdefg"))) for _ in range(2))
    grades = {doc_id: int(rng.integers(TOP_GRADE + 1)) * (seed > 0) for doc_id in "abc"}
    holes = sorted(set(first[:k] + second[:k]) - grades.keys())
    comparison = build_comparison(first, second, grades, k=(k,))
    for measure in ["rbp", "ndcg"]:
        deltas = []
        for hole_grades in product([0, TOP_GRADE], repeat=len(holes)):
            filled = grades | dict(zip(holes, hole_grades, strict=True))
            deltas.append(
                compute_score(measure, second, filled, k) - compute_score(measure, first, filled, k)
            )
        row = comparison.compare_queries(measure).iloc[0]
        expected = [deltas[0], min(deltas), max(deltas), len(holes)]
        assert row[["delta", "delta_min", "delta_max", "unjudged"]].tolist() == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize(
    ("first", "second", "settings", "expected"),
    [
        ("ab", "xb", {}, "reversible"),  # x could equal a
        ("ba", "bx", {}, "reversible"),
        ("ab", "xb", {"unjudged_not_relevant": True}, ""),
        ("abx", "bay", {"k": (2,)}, ""),  # the holes are beyond k
        ("acbx", "bdxa", {}, ""),  # x cannot make up for a and c
        ("xab", "xba", {}, ""),  # x adds as much to both
    ],
)
def test_a_verdict_is_withheld_only_if_holes_could_reverse_it(first, second, settings, expected):
    comparison = build_comparison(first, second, {"a": 4, "b": 0, "c": 4, "d": 0}, 12, **settings)
    row = comparison.compare_measure("rbp").iloc[-1]
    assert row["delta"] < 0
    assert (row["withheld"], row["significant"], np.isnan(row["p"])) == (
        expected,
        not expected,
        bool(expected),
    )


def test_holes_below_the_top_ten_withhold_nothing():
    top = "abcdefghij"
    grades = dict.fromkeys(top, 0) | {"z": 1}
    row = build_comparison(top + "z", top + "x", grades, 12, k=(20,)).compare_measure("rbp").iloc[-1]
    assert (row["unjudged"], row["significant"]) == (0, True)


def test_no_difference_is_not_claimed_if_holes_could_make_it_significant():
    query_ids = [f"q{index}" for index in range(12)]
    labels = pd.DataFrame({"query_id": query_ids, "doc_id": "a", "utsb_label": [4] + [0] * 11})
    second = pd.concat([labels.assign(score=2), labels.assign(doc_id="x", score=1)])
    first = pd.concat([labels.assign(doc_id="b", score=2), labels.assign(score=1)])
    labels = pd.concat([labels, labels.assign(doc_id="b", utsb_label=0)])
    data = Data(labels.assign(query="eggs"), labels, uts=Run("first", first), utsb=Run("second", second))
    row = RunComparison(data).compare_measure("rbp").iloc[-1]
    assert (row["delta_min"] > 0, row["withheld"]) == (True, "underestimated")
