import ir_measures
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ranking.data.topics import Candidate, LabelledTopic
from ranking.evaluation.reranking import measure_queries, sort_candidates
from tests.support.trec import parse_trec_measure


@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 3]), st.integers(0, 5)), min_size=1, max_size=30),
    st.lists(st.integers(1, 3), max_size=2),
)
def test_measures_are_those_of_trec_eval_even_with_ties(results, missed):
    candidates = [Candidate(f"d{number}", "", label) for number, (label, _) in enumerate(results)]
    topic = LabelledTopic(
        "q", "", candidates, [Candidate(f"m{n}", "", label) for n, label in enumerate(missed)]
    )
    assume(topic.has_distinct_labels)
    ranked = sort_candidates([topic], [float(score) for _, score in results])
    qrels = {"q": {one.id: one.label for one in topic.judged}}
    run = {"q": {one.id: score for one, score in ranked["q"]}}

    def reference(name):
        return next(ir_measures.pytrec_eval.iter_calc([parse_trec_measure(name)], qrels, run)).value

    reciprocal = reference("RR") if reference("RR") >= 0.1 else 0
    expected = {name: reference(name) for name in ("nDCG@10", "nDCG@20", "MAP@100", "R@1", "R@100")}
    for name, value in (expected | {"MRR@10": reciprocal}).items():
        assert measure_queries(name, [topic], ranked) == {"q": pytest.approx(value)}
