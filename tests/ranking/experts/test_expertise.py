import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranking.experts.expertise import (
    BlendParameters,
    ExpertiseEvidence,
    RerankingCase,
    blend_scores,
    tune_parameters,
)

ONE_HOT = np.eye(6, dtype=np.float32)


def make_case(history=(), stated=()):
    """Six results, one of each level, of which the plain ranking puts the easiest first."""
    evidence = (
        ExpertiseEvidence(*np.array(rows, dtype=float).reshape(-1, 2).T) for rows in (history, stated)
    )
    return RerankingCase(list("fedcba"), np.linspace(1, 0, 6), ONE_HOT, *evidence)


def test_expertise_is_the_mean_level_of_the_near_history_unless_it_is_stated():
    history = [(0.9, 6), (0.6, 1), (0.2, 1)]
    assert make_case(history).estimate_user_level(0.5) == pytest.approx(4)
    assert make_case(history, [(0.6, 1), (0.8, 2)]).estimate_user_level(0.5) == 2
    assert make_case(history, [(0.4, 2)]).estimate_user_level(0.7) == 6


def test_without_history_on_the_topic_the_ranking_is_the_plain_one():
    plain = list(zip("fedcba", np.linspace(1, 0, 6), strict=True))
    assert (
        make_case().rank_candidates(BlendParameters(0.9, 0.5))
        == make_case([(0.4, 6)], [(0.4, 6)]).rank_candidates(BlendParameters(0.9, 0.5))
        == plain
    )


def test_the_score_mixes_the_scaled_first_stage_with_the_fit_of_the_level():
    levels = [[0.4, 0, 0, 0, 0, 0.4], ONE_HOT[4], ONE_HOT[1]]
    assert blend_scores([30, 20, 10], levels, 5, 0.25) == pytest.approx([0.75 + 0.125, 0.375 + 0.25, 0.1])


@given(st.lists(st.tuples(st.floats(-9, 9), st.integers(0, 5)), min_size=1), st.floats(0, 1), st.floats(1, 5))
def test_more_expertise_never_brings_an_easier_result_to_the_top(results, weight, level):
    scores, levels = np.array(results).T
    lower, higher = (
        blend_scores(scores, ONE_HOT[levels.astype(int)], user_level, weight)
        for user_level in (level, level + 1)
    )
    assert levels[higher > higher.max() - 1e-9].max() >= levels[lower.argmax()]


def test_tuning_personalises_as_little_as_gives_the_best_on_dev():
    expert = make_case([(0.72, 6), (0.5, 1)])
    assert tune_parameters([(expert, {"a"})], [0, 0.3, 0.6, 0.9]) == (BlendParameters(0.6, 0.7), 1)
    assert tune_parameters([(expert, {"f"})]) == (BlendParameters(0, 0.9), 1)
