from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.quality.assessors import assessors
from analysis.stats.agreement import compute_disagreement
from tests.support.crowds import CROWD, compute_flag_rates, simulate_crowd


def build_judgments(rows, *extra):
    columns = ["assessor", "doc_id", "uts_label", "utsb_label", *extra]
    return pd.DataFrame(rows, columns=columns).assign(query_id="q")


def test_figures_match_a_worked_example():
    rows = [
        ("ann", "a", 4, 4, "not_needed", 10),
        ("ann", "b", 3, 2, "revised", 20),
        ("ann", "c", 1, 1, "confirmed", 60),
        ("ann", "alone", 4, 4, "not_needed", None),
        ("bob", "a", 4, 4, "not_needed", 5),
        ("bob", "b", 0, 0, "not_needed", 5),
        ("bob", "c", 1, 1, "not_needed", 5),
        ("cy", "a", 2, 2, "not_needed", 5),
    ]
    ann = assessors(build_judgments(rows, "benefit", "seconds")).loc["ann"]
    expected = {"judgments": 4, "shared": 3, "agreement": 0.5, "bias": 1, "revised": 0.25, "not_needed": 0.5}
    expected |= {"seconds": 20, "timed": 3, "correlation": np.corrcoef([4, 2, 1], [3, 0, 1])[0, 1]}
    assert ann[list(expected)].to_dict() == pytest.approx(expected)
    assert (ann["favourite"], ann["favourite_share"], ann["flags"]) == (4, 0.5, [])


def test_an_excluded_assessor_is_measured_but_is_no_yardstick():
    rows = [("ann", "a", 3, 3, False), ("bob", "a", 3, 3, False), ("spam", "a", 0, 0, True)]
    assert assessors(build_judgments(rows, "excluded"))["bias"].to_dict() == {"ann": 0, "bob": 0, "spam": -3}


def test_what_cannot_be_known_is_not_zero():
    ann = assessors(build_judgments([("ann", "a", None, 3), ("ann", "b", None, 3)])).loc["ann"]
    unknown = ["agreement", "correlation", "bias", "revised", "not_needed", "seconds", "gold_accuracy"]
    assert ann[unknown].isna().all()
    assert assessors(build_judgments([])).empty


@pytest.mark.parametrize(("hits", "caught", "wronged"), [(60, 0.8, 0.05), (240, 1, 0)])
def test_flags_catch_simulated_cheats_and_spare_honest_noisy_assessors(hits, caught, wronged):
    rates = compute_flag_rates(range(12), hits=hits)
    own_flags = {
        "random": "guessing",
        "constant": "one_answer",
        "lazy": "cheapest_path",
        "rushing": "rushing",
    }
    assert all(rates.at[kind, flag] >= caught for kind, flag in own_flags.items())
    assert rates.loc[["honest", "noisy"], "any"].max() <= wronged


def test_misleading_gold_exposes_the_lazy_even_when_everyone_is_lazy():
    crowd = simulate_crowd(0, hits=120, gold_share=0.2, crowd=["lazy"] * 6).assign(benefit="not_needed")
    crowd["utsb_label"] = crowd["uts_label"]
    assert all("cheapest_path" in flags for flags in assessors(crowd)["flags"])
    assert not any(assessors(crowd[crowd["kind"] == "study"])["flags"])


def test_one_answer_is_no_flag_where_the_others_give_it_too():
    rows = [(assessor, n, 0, 0) for assessor in ("ann", "bob", "cy") for n in range(200)]
    assert not any(assessors(build_judgments(rows))["flags"])


def test_gold_that_everyone_fails_flags_nobody():
    rows = [
        (assessor, n, 0, 0, "gold", assessor != "spam")
        for assessor in ("ann", "bob", "spam")
        for n in range(10)
    ]
    gold = build_judgments(rows, "kind", "correct")
    assert assessors(gold)["flags"].to_dict() == {"ann": [], "bob": [], "spam": ["fails_gold"]}
    assert not any(assessors(gold.assign(correct=False))["flags"])


def test_the_order_of_the_rows_changes_nothing():
    crowd = simulate_crowd(1, hits=24, crowd=CROWD[-9:])
    pd.testing.assert_frame_equal(assessors(crowd), assessors(crowd.sample(frac=1, random_state=0)))


@given(st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=6), min_size=1, max_size=5))
def test_disagreement_is_the_mean_gap_between_two_labels(pairs):
    rows = pd.DataFrame([(n, label) for n, labels in enumerate(pairs) for label in labels])
    actual = compute_disagreement(rows.set_axis(["pair", "utsb_label"], axis=1), ["pair"])
    expected = [fmean([abs(a - b) for a, b in combinations(labels, 2)] or [np.nan]) for labels in pairs]
    assert actual.tolist() == pytest.approx(expected, nan_ok=True)
