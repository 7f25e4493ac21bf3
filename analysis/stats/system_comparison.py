"""Score runs on one set of qrels, and decide which differences are significant."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.stats.hole_bounds import HoleEffects, Holes
from analysis.stats.holes import HOLE_DEPTH
from analysis.stats.measure_specs import Measure
from analysis.stats.paired_tests import MeanEstimates, estimate_means, run_randomisation_tests
from analysis.stats.run_scores import Floats, Integers, Qrels, RankedDocuments, RankedValues, Scorer
from analysis.stats.significance import SIGNIFICANCE_LEVEL, adjust_holm

RunReader = Callable[[int | None], RankedDocuments]  # takes the depth to read, or None for all results
Booleans = NDArray[np.bool_]

BETTER, WORSE, NOT_SIGNIFICANT = "better", "worse", "not_significant"
UNDECIDED, UNTESTED = "undecided", "untested"  # holes could change it; too few queries


@dataclass(frozen=True)
class Evaluation:
    qrels: Qrels
    measures: Sequence[Measure]
    runs: list[RankedValues]  # each run's grades
    holes: Holes
    scores: Floats  # by measure, run and query


@dataclass(frozen=True)
class PairTests:
    """One family of tests. Each array has a row for each of `measures`, and a column for each of `pairs`."""

    measures: list[Measure]
    pairs: Integers  # two run indexes each; a difference is the first minus the second
    differences: MeanEstimates  # `p` is from the chosen test
    p_holm: Floats
    minimum: Floats  # of the difference, over the grades of the holes
    maximum: Floats
    verdicts: NDArray[np.str_]
    decisive_holes: Integers  # indexes of the holes that could change a verdict


def evaluate_runs(readers: Sequence[RunReader], qrels: Qrels, measures: Sequence[Measure]) -> Evaluation:
    """Score each run by each measure. Only one run's document ids are in memory at a time."""
    keys, queries, values = _index_holes(readers, qrels)
    cutoffs = [measure.cutoff for measure in measures]
    depth = None if None in cutoffs else max(HOLE_DEPTH, *filter(None, cutoffs))
    hole_ranks = np.zeros((len(readers), len(keys) + 1), dtype=np.int32)
    top_holes = np.full((len(readers), len(qrels.query_ids), HOLE_DEPTH), -1)
    scorers, runs = [Scorer(measure, qrels) for measure in measures], []
    scores = np.empty((len(measures), len(readers), len(qrels.query_ids)))
    for index, read_run in enumerate(readers):
        results = RankedValues.look_up(read_run(depth), qrels.query_ids, values)
        runs.append(results.select(results.values <= qrels.top_grade))
        scores[:, index] = [scorer.score_run(runs[-1]) for scorer in scorers]
        unjudged = results.select(results.values > qrels.top_grade)
        hole_ranks[index, unjudged.values - qrels.top_grade - 1] = unjudged.ranks
        top = unjudged.select(unjudged.ranks <= HOLE_DEPTH)
        top_holes[index, top.queries, top.ranks - 1] = top.values - qrels.top_grade - 1
    return Evaluation(qrels, measures, runs, Holes(keys, queries, hole_ranks, top_holes), scores)


def _index_holes(
    readers: Sequence[RunReader], qrels: Qrels
) -> tuple[list[tuple[str, str]], Integers, list[Mapping[str, int]]]:
    """Return the holes' keys and queries, and the grades extended by top_grade + 1 + index for each hole."""
    values = [dict(grades) for grades in qrels.grades]
    indexes = {query_id: index for index, query_id in enumerate(qrels.query_ids)}
    keys: list[tuple[str, str]] = []
    for read_run in readers:
        for query_id, doc_ids in read_run(HOLE_DEPTH):
            if query_id in indexes:
                known = values[indexes[query_id]]
                for doc_id in doc_ids:
                    if doc_id not in known:
                        known[doc_id] = qrels.top_grade + 1 + len(keys)
                        keys.append((query_id, doc_id))
    return keys, np.array([indexes[query_id] for query_id, _ in keys], dtype=np.int64), list(values)


def list_pairs(run_count: int, baseline: int | None = None) -> Integers:
    """Return every pair of run indexes, or each other run paired with `baseline`."""
    if baseline is None:
        return np.stack(np.triu_indices(run_count, 1), axis=1)
    others = np.delete(np.arange(run_count), baseline)
    return np.stack([others, np.full_like(others, baseline)], axis=1)


def run_pair_tests(
    evaluation: Evaluation, pairs: Integers, *, test: str = "t", unjudged_not_relevant: bool = False
) -> PairTests:
    """Test each of `pairs` by each measure, as one family under Holm's correction.

    A verdict is withheld if grades for the holes could reverse a significant difference, or could make
    another one significant by the t-test. `test` is "t" or "randomisation".
    """
    indexes = [index for index, measure in enumerate(evaluation.measures) if measure.is_tested]
    shape = len(indexes), len(pairs)
    estimates = np.empty((4, *shape))
    for row, scores in enumerate(evaluation.scores[indexes]):
        deltas = scores[pairs[:, 0]] - scores[pairs[:, 1]]
        estimates[:, row] = estimate_means(deltas)
        if test == "randomisation":
            estimates[3, row] = run_randomisation_tests(deltas, estimates[3].size)
    differences = MeanEstimates(*estimates)
    p_holm = adjust_holm(differences.p.ravel()).reshape(shape)
    is_significant = p_holm < SIGNIFICANCE_LEVEL
    minimum, maximum = differences.mean.copy(), differences.mean.copy()
    is_undecided = np.zeros(shape, dtype=bool)
    is_decisive = np.zeros(len(evaluation.holes.keys), dtype=bool)
    if evaluation.holes.keys and not unjudged_not_relevant:
        next_level = SIGNIFICANCE_LEVEL / max(int((~is_significant).sum()), 1)  # Holm's next step
        for row, index in enumerate(indexes):
            scorer = Scorer(evaluation.measures[index], evaluation.qrels)
            effects = HoleEffects(scorer, evaluation.holes, evaluation.runs, evaluation.scores[index])
            for run in np.unique(pairs[:, 0]):
                cells = row, np.flatnonzero(pairs[:, 0] == run)
                bounds = effects.bound_deltas(int(run), pairs[cells[1], 1])
                low, high = estimate_means(bounds.low), estimate_means(bounds.high)
                minimum[cells], maximum[cells] = low.mean, high.mean
                is_undecided[cells] = _could_change(is_significant[cells], low, high, next_level)
                is_decisive[bounds.holes[is_undecided[cells][bounds.others]]] = True
    conditions = [np.isnan(p_holm), is_undecided, ~is_significant, differences.mean > 0]
    verdicts = np.select(conditions, [UNTESTED, UNDECIDED, NOT_SIGNIFICANT, BETTER], WORSE)
    measures = [evaluation.measures[index] for index in indexes]
    return PairTests(
        measures, pairs, differences, p_holm, minimum, maximum, verdicts, np.flatnonzero(is_decisive)
    )


def _could_change(
    is_significant: Booleans, low: MeanEstimates, high: MeanEstimates, level: float
) -> Booleans:
    """Return whether each verdict could change between the extremes `low` and `high` of its difference."""
    can_reverse = np.sign(low.mean) != np.sign(high.mean)
    can_become_significant = (np.minimum(low.p, high.p) < level) & (low.mean < high.mean)
    return np.where(is_significant | np.isnan(low.p), can_reverse, can_become_significant)
