import krippendorff
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from analysis.stats import Lacking
from analysis.stats.agreement import (
    MEASUREMENT_LEVELS,
    _tabulate_labels,
    alpha,
    compute_alphas,
    compute_kappas,
    compute_resampled_alphas,
    estimate_alpha_difference,
)
from tests.support.simulated_studies import simulate_study


@pytest.fixture
def dl19(data):
    return pd.read_csv(data / "judgments/trec-dl19-reannotation/main.tsv", sep="\t", dtype={"query_id": str})


def test_alpha_of_the_dl19_reannotation_is_the_known_one(dl19):
    actual = compute_alphas(dl19, "label")
    assert [round(actual[key], 4) for key in ["nominal", "alpha", "interval"]] == [0.2043, 0.4207, 0.4244]
    assert actual["alpha_low"] < 0.4207 < actual["alpha_high"]


def test_kappas_of_the_dl19_reannotation_are_the_published_ones(dl19):
    # Its authors count grades 2 and 3 as relevant, and average over the queries that two people judged.
    binary = dl19[dl19["query_id"] != "168216"].assign(label=dl19["label"] >= 2)
    by_query = pd.concat(compute_kappas(rows, "label", shared=1) for _, rows in binary.groupby("query_id"))
    assert by_query.groupby(["first", "second"])["kappa"].mean().round(6).to_dict() == {
        ("A1", "A2"): 0.380724,
        ("A3", "A4"): 0.468242,
        ("A5", "A6"): 0.337673,
        ("A7", "A8"): 0.369349,
    }


@given(st.lists(st.lists(st.none() | st.integers(0, 6), min_size=4, max_size=4), min_size=2, max_size=12))
def test_alpha_is_the_krippendorff_packages_whatever_is_missing(units):
    matrix = np.array(units, dtype=float)
    shared = matrix[(~np.isnan(matrix)).sum(axis=1) > 1]
    assume(len(np.unique(shared[~np.isnan(shared)])) > 1)
    rows = pd.DataFrame(matrix).melt(ignore_index=False, value_name="label").reset_index(names="doc_id")
    rows["query_id"] = rows["doc_id"] % 3
    for level in MEASUREMENT_LEVELS:
        expected = krippendorff.alpha(matrix.T, value_domain=range(7), level_of_measurement=level)
        assert alpha(rows, "label", level).value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("level", MEASUREMENT_LEVELS)
def test_resampled_alpha_equals_the_krippendorff_packages_on_the_same_sample(level):
    judgments = simulate_study(queries=8, results=5).judgments
    judgments["utsb_label"] = judgments["utsb_label"].replace(3, 6)  # leaves unused values in the domain
    judgments = judgments.sample(frac=0.8, random_state=0)
    _, matrices = _tabulate_labels(judgments, "utsb_label")
    labels = judgments.pivot(index=["query_id", "doc_id"], columns="assessor", values="utsb_label")
    for draw in np.random.default_rng(0).integers(8, size=(5, 8)):
        sample = pd.concat(labels.loc[f"q{index}"] for index in draw)
        expected = krippendorff.alpha(sample.T, value_domain=range(7), level_of_measurement=level)
        assert compute_resampled_alphas(matrices[draw].sum(axis=0), level) == pytest.approx(expected)


def test_kappas_are_scikit_learns():
    judgments = simulate_study(queries=20, assessors=4).judgments
    wide = judgments.pivot(index="doc_id", columns="assessor", values="utsb_label")
    actual = compute_kappas(judgments, "utsb_label")
    assert len(actual) == 6
    for row in actual.itertuples():
        both = wide[[row.first, row.second]].dropna().to_numpy().T
        assert row.pairs == both.shape[1]
        assert row.kappa == pytest.approx(cohen_kappa_score(*both))
        assert row.weighted == pytest.approx(cohen_kappa_score(*both, labels=range(5), weights="quadratic"))


def test_the_gain_in_alpha_is_the_difference_of_the_two():
    judgments = simulate_study(queries=20).judgments
    gain = estimate_alpha_difference(judgments)
    before, after = (alpha(judgments, column).value for column in ["uts_label", "utsb_label"])
    assert gain.value == pytest.approx(after - before)
    assert gain.low < gain.value < gain.high < 0


def test_copies_of_a_querys_pairs_do_not_narrow_the_interval():
    judgments = simulate_study(queries=20).judgments
    copies = pd.concat(judgments.assign(doc_id=judgments["doc_id"] + f"-{n}") for n in range(9))
    once, repeated = alpha(judgments, "utsb_label"), alpha(copies, "utsb_label")
    assert repeated.high - repeated.low == pytest.approx(once.high - once.low, rel=0.01)


@pytest.mark.parametrize(("docs", "cause"), [("ab", "overlap"), ("aa", "the same")])
def test_alpha_that_is_not_defined_says_why(docs, cause):
    with pytest.raises(Lacking, match=cause):
        alpha(pd.DataFrame({"query_id": "q", "doc_id": list(docs), "label": 2}), "label")
