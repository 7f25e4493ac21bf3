from itertools import product

import ir_measures
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_measures import AP, RBP, RR, Bpref, Judged, P, R, nDCG
from scipy import stats

from analysis.stats.label_agreement import classify_change, compare_grades, compute_tau
from analysis.stats.measure_specs import parse_measure, split_measures
from analysis.stats.paired_tests import estimate_means, run_randomisation_tests
from tests.support.simulated_runs import compare_all_pairs, evaluate, measure_false_alarm_rate, simulate_runs

SEEDS = st.integers(0, 10**6)
REFERENCE_MEASURES = [nDCG, nDCG @ 3, AP, AP @ 5, AP(rel=2), RR, RR(rel=3), RR @ 3, P @ 30, P(rel=2) @ 5]
REFERENCE_MEASURES += [R @ 5, R(rel=3) @ 10, Bpref, Bpref(rel=2), Judged @ 5, Judged @ 30, RBP(p=0.5, rel=2)]


def compute_reference_scores(measures, grades, run):
    scores = {key: {doc: -float(rank) for rank, doc in enumerate(docs)} for key, docs in run.items()}
    return {(row.measure, row.query_id): row.value for row in ir_measures.iter_calc(measures, grades, scores)}


@settings(max_examples=10, derandomize=True, deadline=None)
@given(SEEDS, st.floats(0.1, 1))
def test_every_measure_equals_the_reference_tools(seed, judged_share):
    grades, [run] = simulate_runs(seed, [0.5], query_count=8, judged_share=judged_share)
    del run["q3"]
    run["q4"] = run["q4"][:2]
    evaluation = evaluate(grades, [run], list(map(str, REFERENCE_MEASURES)))
    expected = compute_reference_scores(REFERENCE_MEASURES, grades, run)
    for measure, parsed, scores in zip(
        REFERENCE_MEASURES, evaluation.measures, evaluation.scores, strict=True
    ):
        assert parsed.name == str(measure)
        assert scores[0] == pytest.approx([expected[measure, key] for key in grades], abs=1e-6), measure


def test_exponential_gain_equals_trec_eval_on_mapped_grades():
    grades, [run] = simulate_runs(1, [0.5], judged_share=0.7)
    mapped = {key: {doc: 2**grade - 1 for doc, grade in row.items()} for key, row in grades.items()}
    expected = compute_reference_scores([nDCG @ 10], mapped, run)
    evaluation = evaluate(grades, [run], [str(nDCG(dcg="exp-log2") @ 10)])
    assert evaluation.measures == [parse_measure("ndcg@10", gain="exponential")]
    assert evaluation.scores[0, 0] == pytest.approx([expected[nDCG @ 10, key] for key in grades])


def test_dcg_and_graded_rbp_follow_their_definitions():
    scores = evaluate(
        {"q": {"a": 3, "b": 0, "c": 2}}, [{"q": list("abcd")}], ["DCG@10", "RBP", "RBP@2"]
    ).scores
    assert scores.ravel() == pytest.approx([3 + 2 / 2, 0.2 * (1 + 0.64 * 2 / 3), 0.2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("F1", "is not a measure"),
        ("P", "needs a cut-off"),
        ("nDCG@0", "cut-off must be from 1"),
        ("nDCG(rel=2)@10", "nDCG takes dcg"),
        ("AP(rel=0)", "rel must be a grade"),
        ("RBP(p=1)", "p must be between"),
        ("DCG(dcg=ln)", "dcg must be"),
    ],
)
def test_an_invalid_measure_is_refused_with_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_measure(text)


def test_the_threshold_applies_only_to_binary_measures_without_their_own():
    texts = split_measures("map, MRR@10 P(rel=1)@5 RBP(p=0.9, rel=3),nDCG RBP")
    expected = ["AP(rel=2)", "RR(rel=2)@10", "P@5", "RBP(p=0.9,rel=3)", "nDCG", "RBP"]
    assert [parse_measure(text, threshold=2).name for text in texts] == expected


def test_the_t_test_equals_scipys():
    rows = np.random.default_rng(0).normal(0.2, 1, (4, 12))
    expected, estimates = stats.ttest_1samp(rows, 0, axis=1), estimate_means(rows)
    assert estimates.p == pytest.approx(expected.pvalue)
    assert np.array([estimates.low, estimates.high]) == pytest.approx(
        np.array(expected.confidence_interval())
    )


def test_the_randomisation_test_is_exact_for_few_queries_with_ties():
    rows = np.random.default_rng(0).integers(-2, 4, (3, 10)) / 10
    exact = stats.permutation_test([rows], np.mean, permutation_type="samples", n_resamples=np.inf, axis=1)
    assert run_randomisation_tests(rows, 3) == pytest.approx(exact.pvalue)


def test_the_randomisation_test_equals_the_sign_test_for_differences_of_one_size():
    win_counts = np.arange(25, 51)
    rows = np.where(np.arange(50) < win_counts[:, None], 0.1, -0.1)
    exact = np.array([stats.binomtest(count, 50).pvalue for count in win_counts])
    assert run_randomisation_tests(rows, 1)[exact > 1e-3] == pytest.approx(exact[exact > 1e-3], rel=0.2)
    p_values = run_randomisation_tests(rows, 7000)
    assert (p_values[exact < 1e-6] >= exact[exact < 1e-6]).all()
    assert (p_values[exact < 1e-6] * 7000 < 0.05).all() and (p_values[exact > 1e-4] * 7000 > 0.05).all()


def bound_by_enumeration(grades, runs, measure, holes, candidate_grades):
    """Return the extreme differences of two runs on the query q0, over every grading of `holes`."""
    gradings = product(candidate_grades, repeat=len(holes))
    completed = {
        str(key): grades["q0"] | dict(zip(holes, row, strict=True)) for key, row in enumerate(gradings)
    }
    scores = evaluate(completed, [dict.fromkeys(completed, run["q0"]) for run in runs], [measure]).scores[0]
    return (scores[0] - scores[1]).min(), (scores[0] - scores[1]).max()


@pytest.mark.parametrize("measure", ["DCG@10", "P@3", "R(rel=2)@12", "RBP", "RR(rel=3)", "AP"])
@settings(max_examples=12, derandomize=True, deadline=None)
@given(SEEDS)
def test_the_bounds_are_the_extremes_over_the_grades_of_the_holes(measure, seed):
    grades, runs = simulate_runs(seed, [0.3, 0.3], query_count=1, doc_count=16, depth=14, judged_share=0.65)
    _, tests = compare_all_pairs(grades, runs, [measure])
    depth = min(parse_measure(measure).cutoff or 10, 10)
    holes = sorted({doc for run in runs for doc in run["q0"][:depth]} - grades["q0"].keys())
    low, high = bound_by_enumeration(grades, runs, measure, holes, [0, 3])
    assert low - 1e-9 <= tests.minimum[0, 0] <= tests.maximum[0, 0] <= high + 1e-9
    tolerance = 0.1 * (high - low) + 1e-9 if measure == "AP" else 1e-9  # AP's search is greedy
    assert (tests.minimum[0, 0], tests.maximum[0, 0]) == pytest.approx((low, high), abs=tolerance)


@pytest.mark.parametrize("measure", ["nDCG@3", "nDCG", "nDCG(dcg='exp-log2')@10", "Bpref", "Bpref(rel=2)@4"])
def test_the_bounds_cover_intermediate_grades_and_the_effect_of_grade_0(measure):
    rng, docs = np.random.default_rng(0), [f"d{index}" for index in range(14)]
    for _ in range(30):
        runs = [{"q0": rng.permutation(docs)[:12].tolist()} for _ in range(2)]
        top = sorted(
            {doc for run in runs for doc in run["q0"][: min(parse_measure(measure).cutoff or 10, 10)]}
        )
        holes, top_grade = rng.permutation(top)[:3].tolist(), rng.integers(4)
        grades = {"q0": {doc: int(rng.integers(top_grade + 1)) for doc in docs if doc not in holes}}
        _, tests = compare_all_pairs(grades, runs, [measure])
        extremes = [
            *bound_by_enumeration(grades, runs, measure, holes, range(4)),
            tests.differences.mean.item(),
        ]
        assert (tests.minimum.item(), tests.maximum.item()) == pytest.approx((min(extremes), max(extremes)))


@pytest.mark.parametrize("measure", ["nDCG@10", "AP", "RR", "P@10", "R@10", "RBP", "Bpref", "DCG@5"])
def test_an_unjudged_run_gets_no_verdict_unless_unjudged_means_not_relevant(measure):
    grades, [run] = simulate_runs(0, [0.3], doc_count=12)
    runs = [run, {key: [f"new-{doc}" for doc in docs] for key, docs in run.items()}]
    assert compare_all_pairs(grades, runs, [measure])[1].verdicts.item() == "undecided"
    assert (
        compare_all_pairs(grades, runs, [measure], unjudged_not_relevant=True)[1].verdicts.item() == "better"
    )


def test_identical_runs_need_no_hole_judged():
    grades, [run] = simulate_runs(0, [0.5], judged_share=0.3)
    _, tests = compare_all_pairs(grades, [run, run], ["nDCG@10", "AP", "RR", "P@10", "Bpref"])
    assert set(tests.verdicts.ravel()) == {"not_significant"}
    assert not tests.decisive_holes.size


def test_only_holes_that_can_move_an_undecided_difference_are_decisive():
    grades = {f"q{query}": {"good": 3, "bad": 0} for query in range(8)}
    runs = [["good", "shared", "bad", "deep"], ["own", "shared", "other", "deep"]]
    evaluation, tests = compare_all_pairs(grades, [dict.fromkeys(grades, docs) for docs in runs], ["P@3"])
    assert sorted(evaluation.holes.keys[index] for index in tests.decisive_holes) == [
        (key, doc) for key in grades for doc in ("other", "own")
    ]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(SEEDS, st.floats(0.5, 0.95))
def test_judging_the_decisive_holes_settles_the_verdict(seed, judged_share):
    grades, runs = simulate_runs(seed, [1, 0.4], judged_share=judged_share)
    evaluation, tests = compare_all_pairs(grades, runs, ["nDCG@10"])
    assert bool(tests.decisive_holes.size) == (tests.verdicts.item() == "undecided")
    for index in tests.decisive_holes:
        query_id, doc_id = evaluation.holes.keys[index]
        grades[query_id][doc_id] = int(index % 4)
    assert compare_all_pairs(grades, runs, ["nDCG@10"])[1].verdicts.item() != "undecided"


@pytest.mark.parametrize(
    ("table_count", "test"), [(100, "t"), pytest.param(300, "randomisation", marks=pytest.mark.long)]
)
def test_equally_good_runs_show_a_difference_in_at_most_one_table_in_twenty(table_count, test):
    rate = measure_false_alarm_rate(
        table_count, 5, ["nDCG@10", "AP", "RR", "P@10"], query_count=25, test=test
    )
    assert rate <= 0.05 + 2 * (0.05 * 0.95 / table_count) ** 0.5


def test_tau_equals_scipys_with_ties():
    first, second = np.random.default_rng(0).integers(6, size=(2, 20)) / 10
    assert compute_tau(first, second) == pytest.approx(stats.kendalltau(first, second).statistic)


def test_sets_on_different_scales_have_a_confusion_matrix_and_no_kappa():
    agreement = compare_grades({("q", "a"): 1, ("q", "b"): 0}, {("q", "a"): 2, ("q", "c"): 0}, (2, 3))
    assert (agreement["pairs"], agreement["confusion"]) == (1, [[0, 0, 0], [0, 0, 1]])
    assert np.isnan(agreement["kappa"])


def test_a_change_of_verdict_is_classified():
    verdicts = ["better", "worse", "not_significant", "undecided"]
    assert [classify_change("better", other) for other in verdicts] == [
        "kept",
        "reversed",
        "lost",
        "undecided",
    ]
    assert [classify_change("not_significant", other) for other in verdicts] == ["gained", "gained", "", ""]
