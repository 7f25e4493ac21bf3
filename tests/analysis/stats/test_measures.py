import ir_measures
import numpy as np
import pandas as pd
import pytest
from cwl.ruler.measures.cwl_rbp import RBPCWLMetric
from cwl.ruler.ranking import Ranking
from hypothesis import given
from hypothesis import strategies as st

from analysis.stats.rankers import build_engine_run
from analysis.stats.rankings import measure_ranking, rank_by_score


def measure_one_query(grades, **options):
    rows = pd.DataFrame({"query_id": "q", "doc_id": range(len(grades)), "gain": np.array(grades, float) / 4})
    return measure_ranking(rank_by_score(rows.assign(score=-rows["doc_id"])), rows.dropna(), **options).iloc[
        0
    ]


def read_trec(path, names):
    return pd.read_csv(path, names=names.split(), sep=r"\s+", dtype={"query_id": str, "doc_id": str})


def read_qrels(path):
    labels = read_trec(path, "query_id q0 doc_id grade")
    return labels.assign(gain=labels["grade"].clip(lower=0) / labels["grade"].max())


def read_run_and_qrels(run, qrels):
    return rank_by_score(read_trec(run, "query_id q0 doc_id rank score tag")), read_qrels(qrels)


def test_an_unjudged_result_and_the_tail_go_into_the_residual():
    actual = measure_one_query([4, 0, 2, None, 1], k=10)
    assert (actual["rbp"], actual["residual"]) == pytest.approx((28.448, 43.008))


def test_rbp_is_the_one_published_with_cwl_eval(data):
    directory = data / "runs/cwl-rbp-example"
    actual = measure_ranking(
        *read_run_and_qrels(directory / "cwl.run", directory / "cwl.qrels"), k=1000, persistence=0.9
    )
    assert (actual["rbp"] / 100).round(4).to_dict() == {"T1": 0.3501, "T2": 0.3996, "T3": 0.1988}


@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=15),
    st.integers(1, 15),
    st.sampled_from([0.5, 0.8, 0.95]),
)
def test_graded_rbp_is_cwl_evals(grades, k, p):
    gains = [grade / 4 for grade in grades[:k]]
    expected = RBPCWLMetric(p).measure(Ranking("q", gains, [1.0] * len(gains)))
    actual = measure_one_query(grades, k=k, persistence=p)
    assert actual["rbp"] == pytest.approx(100 * expected)
    assert actual["residual"] == pytest.approx(100 * p ** len(gains))


def test_nists_published_measures_follow_from_our_order_of_each_run(data):
    directory = data / "runs/trec-dl19-passage"
    published = pd.read_csv(directory / "published.tsv", sep="\t")
    assert len(published) == 130
    for name, rows in published.groupby("run"):
        ranking, gains = read_run_and_qrels(
            directory / f"{name}.run.gz", directory / "qrels.dl19-passage.txt"
        )
        own_values = {
            f"ndcg_cut_{k}": measure_ranking(ranking, gains, k=k)["ndcg"].mean() for k in [10, 100, 1000]
        }
        # The report has no use for the other measures, so trec_eval takes them, from our order without ties.
        others = {
            (row.measure, row.relevance_level): measure
            if "ndcg" in row.measure
            else measure(rel=row.relevance_level)
            for row in rows.itertuples()
            for measure in ir_measures.parse_trec_measure(row.measure)
        }
        order = ranking.assign(score=-ranking["position"].astype(float))
        reference_values = ir_measures.calc_aggregate(
            others.values(), gains.assign(relevance=gains["grade"]), order
        )
        for row in rows.itertuples():
            actual = own_values.get(row.measure, reference_values[others[row.measure, row.relevance_level]])
            assert actual == pytest.approx(row.value, abs=5.1e-5), row


def test_ndcg_is_trec_evals_on_its_own_test_data(data):
    directory = data / "runs/trec_eval-test"
    expected = pd.read_csv(directory / "out.test.aql", sep=r"\s+", names=["measure", "query_id", "value"])
    expected = expected.query("measure == 'ndcg_cut_10' and query_id != 'all'")
    actual = measure_ranking(
        *read_run_and_qrels(directory / "results.test", directory / "qrels.rel_level"), k=10
    )["ndcg"]
    assert actual.round(4).tolist() == expected["value"].astype(float).tolist()


def test_ties_fall_by_document_id_whatever_the_order_of_the_rows():
    rows = pd.DataFrame({"query_id": "q", "doc_id": ["b", "c", "a"], "score": 1.0})
    assert (
        rank_by_score(rows)["doc_id"].tolist()
        == rank_by_score(rows[::-1])["doc_id"].tolist()
        == ["c", "b", "a"]
    )


def test_the_engines_order_of_mediqa_has_the_known_rbp(data):
    directory = data / "collections/mediqa2019-qa"
    pairs = pd.read_json(directory / "pairs.jsonl.gz", lines=True, dtype={"query_id": str, "doc_id": str})
    actual = measure_ranking(build_engine_run(pairs).ranking, read_qrels(directory / "qrels.txt"), k=10)
    assert (len(actual), round(actual["rbp"].mean(), 2)) == (279, 48.08)
