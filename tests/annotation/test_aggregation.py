import random
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.aggregation import DEFAULT_METHOD, METHODS
from annotation.aggregation.grades import Votes, aggregate_votes
from annotation.aggregation.study import aggregate_study
from annotation.models import Adjudication, HitKind
from tests.support.crowd_labels import load_crowd_set, load_reannotation, simulate_pool
from tests.support.factories import add_judgment, add_member

LABEL_LISTS = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=1, max_size=12)


def build_rows(label_lists):
    return [
        ("q", f"{pair:05}", f"assessor{assessor}", label)
        for pair, labels in enumerate(label_lists)
        for assessor, label in enumerate(labels)
    ]


def aggregate_lists(label_lists, method):
    return list(aggregate_votes(Votes.from_rows(build_rows(label_lists), 5), method).values())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(LABEL_LISTS)
def test_the_voting_methods_equal_the_standard_librarys_up_to_ties(label_lists):
    results = [aggregate_lists(label_lists, method) for method in ["mean", "median", "majority"]]
    for labels, mean, median, majority in zip(label_lists, *results, strict=True):
        assert abs(mean.grade - statistics.mean(labels)) <= 0.5
        assert abs(median.grade - statistics.median(labels)) <= 0.5
        assert majority.grade in statistics.multimode(labels)
        assert majority.confidence == labels.count(majority.grade) / len(labels)


@pytest.mark.parametrize("method", METHODS)
@settings(derandomize=True, max_examples=30, deadline=None)
@given(label_lists=LABEL_LISTS)
def test_a_grade_is_within_its_labels_whatever_the_row_order(method, label_lists):
    results, rows = aggregate_lists(label_lists, method), build_rows(label_lists)
    for labels, (grade, confidence) in zip(label_lists, results, strict=True):
        assert min(labels) <= grade <= max(labels) and 0 <= confidence <= 1
    random.Random(0).shuffle(rows)
    assert list(aggregate_votes(Votes.from_rows(rows, 5), method).values()) == results


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("labels", [(0, 1), (2, 1), (3, 4), (0, 3), (1, 3), (0, 0, 1, 1)])
def test_even_splits_go_up_as_often_as_down_where_low_grades_are_common(method, labels):
    agreed = [[grade] * len(labels) for grade in [0, 0, 0, 0, 0, 1, 1, 2, 3, 4] * 100]
    grades = [result.grade for result in aggregate_lists([labels] * 600 + agreed, method)[:600]]
    assert np.mean(grades) == pytest.approx(np.mean(labels), abs=0.06 * np.ptp(labels))


def test_the_model_follows_a_careful_minority_against_random_clickers():
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=300).tolist()
    label_lists = [[grade, grade, *rng.integers(5, size=3).tolist(), 4] for grade in truth]
    accuracies = {
        method: np.mean(np.array(aggregate_lists(label_lists, method))[:, 0] == truth) for method in METHODS
    }
    assert accuracies.pop("dawid-skene") > 0.99 and max(accuracies.values()) < 0.9


def test_the_model_is_about_as_accurate_as_the_median_with_few_labels():
    pools = [simulate_pool(seed, 20, 3, 3) for seed in range(40)]
    model, median = (
        np.mean([pool.compute_errors(m) == 0 for pool in pools]) for m in ["dawid-skene", "median"]
    )
    assert model > median - 0.02


def test_a_pair_with_thousands_of_labels_does_not_underflow():
    assert aggregate_lists([[3] * 2000 + [1] * 1000, [0, 4] * 1500], "dawid-skene")[0] == (
        3,
        pytest.approx(1),
    )


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="from 0 to 4; got 5"):
        aggregate_lists([[5]], "mean")
    with pytest.raises(ValueError, match="got 'mode'"):
        aggregate_lists([[1]], "mode")


@pytest.mark.parametrize("method", METHODS)
def test_a_study_counts_only_its_counted_judgments_and_rulings_win_for_utsb(study, method):
    first, second, third, *_ = study.pairs.order_by("pk")
    ann = add_member(study)
    add_judgment(ann, first, 1, 2)
    add_judgment(add_member(study, excluded=True), first, 4, 4)
    add_judgment(add_member(study), first, 4, 4, late=True)
    add_judgment(add_member(study), first, 4, 4, kind=HitKind.PRACTICE)
    add_judgment(ann, second, 0, 0)
    for pair in (second, third):
        Adjudication.objects.create(pair=pair, utsb_label=3)
    uts, utsb = (aggregate_study(study, view, method) for view in ["uts", "utsb"])
    assert {doc: result.grade for (_, doc), result in uts.items()} == {"d1-1": 1, "d1-2": 0}
    assert {doc: result.grade for (_, doc), result in utsb.items()} == {"d1-1": 2, "d1-2": 3, "d1-3": 3}
    assert utsb["q1", "d1-2"].confidence == 1


@pytest.mark.parametrize(("name", "minimum"), [("crowd-web", 0.845), ("crowd-relevance", 0.615)])
def test_the_default_reaches_the_published_accuracy_on_real_crowds(data, name, minimum):
    assert np.mean(load_crowd_set(data, name).compute_errors(DEFAULT_METHOD) == 0) >= minimum


@pytest.mark.parametrize("method", METHODS)
def test_real_labels_at_overlap_two_keep_their_mean(data, method):
    pool = load_reannotation(data, "main")
    grades = [result.grade for result in pool.aggregate(method).values()]
    assert np.mean(grades) == pytest.approx(pool.labels["label"].mean(), abs=0.02)
