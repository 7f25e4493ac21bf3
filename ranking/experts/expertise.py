"""Estimate a user's expertise on a query's topic, and re-rank the results to match it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.stats.measures import MEASURES
from ranking.experts.levels import LEVEL_NUMBERS, normalise_probabilities

Floats = NDArray[np.float64]

TUNING_MEASURE = "nDCG@10"
WEIGHT_GRID = [step / 10 for step in range(10)]
THRESHOLD_GRID = [step / 20 for step in range(6, 19)]  # below 0.3, unrelated texts would count as a topic


class ExpertiseEvidence(NamedTuple):
    """The documents in a user's history, or the topics for which they stated a level."""

    cosines: Floats  # of each with the query
    levels: Floats  # from 1 to 6


class BlendParameters(NamedTuple):
    weight: float  # of the level's fit, against the first stage's score
    near: float  # the minimum cosine for a text to be on the query's topic


def blend_scores(scores: ArrayLike, levels: ArrayLike, level: float | None, weight: float) -> Floats:
    """Return `scores` blended with each result's fit to `level`. static/js/expertise.js does the same."""
    plain = np.asarray(scores, dtype=float)
    if level is None or not weight or not len(plain):
        return plain
    fit = 1 - normalise_probabilities(levels) @ np.abs(LEVEL_NUMBERS - level) / (len(LEVEL_NUMBERS) - 1)
    result: Floats = (1 - weight) * (plain - plain.min()) / (np.ptp(plain) or 1) + weight * fit
    return result


@dataclass(frozen=True)
class RerankingCase:
    """The candidates and expertise evidence for one query by one user."""

    ids: list[str]  # of the candidates, descending, so that a stable sort breaks ties as trec_eval does
    scores: Floats
    levels: NDArray[np.float32]
    history: ExpertiseEvidence
    stated: ExpertiseEvidence

    def estimate_user_level(self, min_cosine: float) -> float | None:
        """Return the level stated for the nearest topic, or else the weighted mean of on-topic history."""
        if (self.stated.cosines >= min_cosine).any():
            return float(self.stated.levels[self.stated.cosines.argmax()])
        if (on_topic := self.history.cosines >= min_cosine).any():
            return float(np.average(self.history.levels[on_topic], weights=self.history.cosines[on_topic]))
        return None

    def rank_candidates(self, parameters: BlendParameters) -> list[tuple[str, float]]:
        """Return the candidates' ids and blended scores, best first."""
        level = self.estimate_user_level(parameters.near)
        scores = blend_scores(self.scores, self.levels, level, parameters.weight)
        return [(self.ids[row], float(scores[row])) for row in np.argsort(-scores, kind="stable")]


def tune_parameters(
    cases: Sequence[tuple[RerankingCase, set[str]]],
    weights: Sequence[float] = WEIGHT_GRID,
    thresholds: Sequence[float] = THRESHOLD_GRID,
) -> tuple[BlendParameters, float]:
    """Return the best parameters on `cases` and their nDCG@10. Ties go to the least personalised."""
    grid = list(starmap(BlendParameters, product(sorted(weights), sorted(thresholds, reverse=True))))
    totals = np.zeros(len(grid))
    for case, relevant in cases:
        labels, judged = np.array([key in relevant for key in case.ids], dtype=float), [1.0] * len(relevant)
        levels = {near: case.estimate_user_level(near) for near in thresholds}
        values = {}
        for level, weight in {(levels[near], weight) for weight, near in grid}:
            order = np.argsort(-blend_scores(case.scores, case.levels, level, weight), kind="stable")
            values[level, weight] = MEASURES[TUNING_MEASURE](labels[order[:10]].tolist(), judged)
        totals += [values[levels[near], weight] for weight, near in grid]
    return grid[totals.argmax()], float(totals.max() / len(cases))
