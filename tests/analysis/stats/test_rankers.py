import numpy as np
import pandas as pd
import pytest

from analysis.stats import Lacking, cost
from analysis.stats.data import Data, Run
from analysis.stats.rankers import ReportConfig, RunComparison

PAIRS = pd.DataFrame(
    {"query_id": query, "doc_id": doc, "query": "eggs", "body": "Boil them.", "rank": rank}
    for query in ["q1", "q2"]
    for rank, doc in enumerate("abc", 1)
)


def build_run(order, name="run", view="", **columns):
    scores = PAIRS[["query_id", "doc_id"]].assign(score=-PAIRS["doc_id"].map(order.index), **columns)
    return Run(name, scores, view=view)


def build_judgments(**queries):
    """For each query, a (UTS, UTSB) or None for each of its three results."""
    return pd.DataFrame(
        {"query_id": query, "doc_id": doc, "assessor": "x", "uts_label": both[0], "utsb_label": both[1]}
        for query, results in queries.items()
        for doc, both in zip("abc", results, strict=True)
        if both
    )


FULL = [(4, 0), (0, 0), (0, 4)]


def build_comparison(judgments, pairs=PAIRS, settings=None, **options):
    data = Data(
        pairs,
        judgments,
        **{"uts": build_run("abc", view="uts"), "utsb": build_run("cab", view="utsb")} | options,
    )
    return RunComparison(data, settings or ReportConfig(k=(3,)))


def test_each_truth_has_its_own_delta():
    rows = build_comparison(build_judgments(q1=FULL, q2=FULL)).compare_measure("rbp").set_index("truth")
    assert rows.loc["uts", ["uts", "utsb", "delta", "degraded"]].tolist() == pytest.approx([20, 16, -4, 1])
    assert rows.loc["utsb", ["uts", "utsb", "delta", "improved"]].tolist() == pytest.approx(
        [12.8, 20, 7.2, 1]
    )


def test_delta_rank_is_positive_for_a_result_that_rises():
    moves = build_comparison(build_judgments(q1=FULL)).rank_changes
    assert moves.query("query_id == 'q1'").set_index("doc_id")["move"].to_dict() == {"a": -1, "b": -1, "c": 1}


def test_a_half_judged_query_is_left_out_unless_asked_for():
    judgments = build_judgments(q1=FULL, q2=[(2, 2), None, None])
    assert build_comparison(judgments).by_query.index.tolist() == ["q1"]
    all_queries = build_comparison(judgments, settings=ReportConfig(k=(3,), partly_judged=True))
    assert all_queries.measure_run(all_queries.uts).loc["q2", ["rbp", "residual"]].tolist() == pytest.approx(
        [10, 80]
    )


def test_with_no_query_fully_judged_there_is_no_figure():
    with pytest.raises(Lacking, match="fully judged"):
        build_comparison(build_judgments(q1=[(2, 2), None, None])).compare_measure("rbp")


def test_a_result_without_a_page_is_left_out_of_both_rankings():
    pairs = PAIRS.assign(body=PAIRS["body"].where(PAIRS["doc_id"] != "b", ""))
    actual = build_comparison(
        build_judgments(q1=[(0, 0), None, (4, 4)]), pairs, utsb=build_run("cab", view="utsb", stop=5)
    )
    assert actual.by_query.loc["q1", ["uts", "utsb"]].tolist() == pytest.approx([16, 20])


def test_reference_labels_keep_their_scale_and_are_never_spliced_with_judgments():
    reference = PAIRS[["query_id", "doc_id"]].assign(grade=3)
    actual = build_comparison(build_judgments(q1=FULL), reference=reference, reference_grades=4)
    assert actual.by_query["uts"].tolist() == pytest.approx([48.8, 48.8])
    assert actual.queries["uts"].empty


def test_a_ruling_replaces_the_mean_of_the_page_labels_only():
    judgments = pd.concat([build_judgments(q1=FULL), build_judgments(q1=[(1, 1)] * 3).assign(assessor="y")])
    data = Data(PAIRS.assign(ruling=[3] + [np.nan] * 5), judgments)
    assert data.labels[["uts_label", "utsb_label"]][:3].to_numpy().tolist() == [
        [2.5, 3],
        [0.5, 0.5],
        [0.5, 2.5],
    ]


def test_labels_beyond_the_stated_scale_are_refused():
    with pytest.raises(ValueError, match="from 0 to 3"):
        Data(PAIRS, build_judgments(q1=FULL), grades=4)


def test_reading_the_top_few_again_reorders_only_those_and_pays_for_both_readings():
    runs = {"uts": build_run("abc", view="uts", tokens=10), "utsb": build_run("cba", view="utsb", tokens=100)}
    actual = cost.compare_reading_policies(
        build_comparison(build_judgments(q1=[(0, 0), (0, 4), (0, 2)]), **runs)
    ).set_index("policy")
    assert actual["tokens"].to_dict() == {"Snippets only": 30, "Top 2": 230, "All bodies": 300}
    assert actual["rbp"].tolist() == pytest.approx([22.4, 26.4, 26])


def test_a_second_seed_gives_the_noise_floor_of_delta_rank():
    actual = build_comparison(build_judgments(q1=FULL), replicate=build_run("bac")).compare_seeds()
    assert actual["moved"].tolist() == pytest.approx([1, 2 / 3])


def test_systems_that_the_two_labels_order_differently_are_named():
    systems = {"uts": build_run("acb", "early"), "utsb": build_run("cab", "late")}
    data = Data(
        PAIRS.drop(columns="rank"),
        build_judgments(q1=FULL, q2=FULL),
        systems=[build_run("bac", "poor")],
        **systems,
    )
    table, tau, swaps, *_ = cost.compare_system_orders(data, ReportConfig())
    assert table[["system", "uts_place", "utsb_place"]].to_numpy().tolist() == [
        ["late", 2, 1],
        ["early", 1, 2],
        ["poor", 2, 3],
    ]
    assert swaps[["first", "second"]].to_numpy().tolist() == [["early", "late"]]
    assert tau.value == 0
