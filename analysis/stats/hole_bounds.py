"""How far the holes of two runs could move their difference, for any measure and many pairs of runs.

The holes that favour one run most get the top grade first, which gives the exact extremes for DCG, P, R, RBP
and RR. For nDCG a search of the intermediate grades follows, and makes them exact. For AP the order is
greedy. Bpref is in `bpref_bounds`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.stats.bpref_bounds import BprefGrader
from analysis.stats.holes import HOLE_DEPTH
from analysis.stats.run_scores import Floats, Integers, RankedValues, Scorer, divide_or_zero

_EPSILON = 1e-12


@dataclass(frozen=True)
class Holes:
    """The pairs without a label that any run ranks within HOLE_DEPTH. Index -1 stands for no hole."""

    keys: list[tuple[str, str]]  # query id and document id
    queries: Integers  # each hole's index into `Qrels.query_ids`
    ranks: NDArray[np.int32]  # by run and hole, at any depth; 0 if absent, and in a last column for -1
    top: Integers  # by run, query and rank up to HOLE_DEPTH: the index of the hole there


class DeltaBounds(NamedTuple):
    """The extremes of one run's score minus each other run's, by other run and query."""

    low: Floats
    high: Floats
    others: Integers  # with `holes`: each hole whose grade can move the difference from that other run
    holes: Integers


class HoleEffects:
    """What each hole would add to each run's score by one measure."""

    def __init__(self, scorer: Scorer, holes: Holes, runs: Sequence[RankedValues], scores: Floats) -> None:
        """`runs` holds each run's grades, and `scores` its score for each query."""
        measure, top_grade = scorer.measure, scorer.qrels.top_grade
        self._scorer, self._holes, self._scores = scorer, holes, scores
        self._depth = min(measure.cutoff or HOLE_DEPTH, HOLE_DEPTH)
        self._bpref = BprefGrader(scorer, runs, holes.ranks) if measure.family == "Bpref" else None
        added_counts = range(2 * self._depth + 1)
        normalisers = [scorer.qrels.compute_normalisers(measure, count) for count in added_counts]
        self._normalisers = np.stack(normalisers, axis=1)
        self._weights = np.zeros(holes.ranks.shape)
        self._terms = np.zeros(holes.ranks.shape)  # added to the query's sum if this hole alone is relevant
        for index, run in enumerate(runs):
            ranked = np.flatnonzero(holes.ranks[index])
            queries, ranks = holes.queries[ranked], holes.ranks[index, ranked].astype(np.int64)
            weights = measure.compute_rank_weights(ranks) * measure.compute_gains(top_grade, top_grade)
            self._weights[index, ranked] = weights
            self._terms[index, ranked] = self._compute_terms(run, queries, ranks, weights)

    def _compute_terms(
        self, run: RankedValues, queries: Integers, ranks: Integers, weights: Floats
    ) -> Floats:
        measure = self._scorer.measure
        if measure.family != "AP":
            return weights
        gains = measure.compute_gains(run.values, self._scorer.qrels.top_grade)
        start, end = np.searchsorted(run.queries, queries), np.searchsorted(run.queries, queries, "right")
        position = np.searchsorted(run.queries << 32 | run.ranks, queries << 32 | ranks)
        relevant_counts = np.concatenate([[0], gains.cumsum()])
        relevant_above = relevant_counts[position] - relevant_counts[start]
        # A relevant hole also raises the precision at each relevant result below it.
        precisions = np.concatenate([[0], (gains * measure.compute_rank_weights(run.ranks)).cumsum()])
        return np.asarray(weights * (relevant_above + 1) + precisions[end] - precisions[position])

    def bound_deltas(self, run: int, others: Integers) -> DeltaBounds:
        """Bound the score of `run` minus that of each of `others`, over the grades of both runs' holes."""
        deltas = self._scores[run] - self._scores[others]
        low, high = deltas.copy(), deltas.copy()
        top = self._holes.top[:, :, : self._depth]
        has_holes = (top[run] >= 0).any(axis=1) | (top[others] >= 0).any(axis=2)
        rows, queries = np.nonzero(has_holes)
        if not len(rows):
            return DeltaBounds(low, high, rows, rows)
        second = others[rows]
        second_holes = top[second, queries]
        ranks_in_first = self._holes.ranks[run, second_holes]
        second_holes[(ranks_in_first > 0) & (ranks_in_first <= self._depth)] = -1
        holes = -np.sort(-np.concatenate([top[run, queries], second_holes], axis=1), axis=1)
        holes = holes[:, : (holes >= 0).sum(axis=1).max()]
        arguments = run, second[:, None], queries[:, None], holes
        if self._bpref:
            candidates, can_matter = self._bpref.bound_deltas(*arguments), holes >= 0
        elif self._scorer.measure.family == "RR":
            candidates, can_matter = self._bound_reciprocal_ranks(*arguments)
        else:
            candidates, can_matter = self._bound_sums(*arguments)
        low[rows, queries] = np.minimum(candidates.min(axis=1), deltas[rows, queries])
        high[rows, queries] = np.maximum(candidates.max(axis=1), deltas[rows, queries])
        can_matter &= (holes >= 0) & ((high - low)[rows, queries] > _EPSILON)[:, None]
        return DeltaBounds(low, high, rows[np.nonzero(can_matter)[0]], holes[can_matter])

    def _bound_reciprocal_ranks(
        self, first: int, second: Integers, queries: Integers, holes: Integers
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the difference if each hole alone is relevant, and whether it raises either score."""
        first_scores, second_scores = self._scores[first, queries], self._scores[second, queries]
        first_raised = np.maximum(self._terms[first, holes], first_scores)
        second_raised = np.maximum(self._terms[second, holes], second_scores)
        return first_raised - second_raised, (first_raised > first_scores) | (second_raised > second_scores)

    def _bound_sums(
        self, first: int, second: Integers, queries: Integers, holes: Integers
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the differences as holes become relevant in each order, and which holes can move them."""
        measure, normalisers = self._scorer.measure, self._normalisers
        changes = self._terms[first, holes] - self._terms[second, holes]
        sums = (self._scores[first, queries] - self._scores[second, queries]) * normalisers[queries, 0]
        candidates = []
        for sign in (1, -1):
            order = np.argsort(np.where(holes >= 0, sign * changes, np.inf), axis=1, kind="stable")
            ordered, steps = np.take_along_axis(holes, order, 1), np.take_along_axis(changes, order, 1)
            if measure.family == "AP":
                steps += _sum_pair_minima(self._weights[first, ordered])
                steps -= _sum_pair_minima(self._weights[second, ordered])
            added_counts = (ordered >= 0).cumsum(axis=1)
            candidates.append(divide_or_zero(sums + steps.cumsum(axis=1), normalisers[queries, added_counts]))
            if measure.family == "nDCG":
                ratios = np.maximum((-sign * candidates[-1]).max(axis=1), 0)
                maxima = self._maximise_ndcg(ratios, -sign * sums[:, 0], -sign * steps, ordered, queries)
                candidates.append(
                    np.where(maxima[:, None] > 0, -sign * maxima[:, None], candidates[-1][:, :1])
                )
        # Where a relevant hole changes the normaliser, it matters even at the same rank in both runs.
        return np.concatenate(candidates, axis=1), (np.abs(changes) > _EPSILON) | (
            not measure.is_weighted_sum
        )

    def _maximise_ndcg(
        self, ratios: Floats, sums: Floats, steps: Floats, holes: Integers, queries: Integers
    ) -> Floats:
        """Raise each positive difference in `ratios` to its maximum over all grades, by Dinkelbach's method.

        An intermediate grade can add to the difference in DCG, `sums`, and leave the ideal DCG as it is.
        Both are sums over the grades g of a term that depends only on the holes with at least grade g, so
        each g takes its own best prefix of `holes`. `steps` is what the top grade adds to `sums` for each.
        """
        measure, qrels = self._scorer.measure, self._scorer.qrels
        gains = measure.compute_gains(np.arange(qrels.top_grade + 1), qrels.top_grade)
        prefix_sums = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0))) / gains[-1]
        prefix_sizes = np.pad((holes >= 0).cumsum(axis=1), ((0, 0), (1, 0)))
        ranks = np.arange(1, qrels.ideal_run.sizes.max() + holes.shape[1] + 1)
        ideal_sums = np.pad(measure.compute_rank_weights(ranks).cumsum(), (1, 0))
        ratios, rows = ratios.copy(), np.flatnonzero(ratios > _EPSILON)
        while len(rows):
            numerators, denominators = sums[rows], np.zeros(len(rows))
            for increment, label_counts in zip(np.diff(gains), qrels.counts_by_min_grade, strict=True):
                ideals = ideal_sums[label_counts[queries[rows]] + prefix_sizes[rows]]
                best = (prefix_sums[rows] - ratios[rows, None] * ideals).argmax(axis=1)
                numerators += increment * prefix_sums[rows, best]
                denominators += increment * ideals[np.arange(len(rows)), best]
            quotients = divide_or_zero(numerators, denominators)
            is_higher = quotients > ratios[rows] + _EPSILON
            rows = rows[is_higher]
            ratios[rows] = quotients[is_higher]
        return ratios


def _sum_pair_minima(weights: Floats) -> Floats:
    """Return for each column its sum of minima with the earlier columns.

    Two relevant holes add 1 / rank of the lower one to AP's sum, beyond what each adds alone.
    """
    columns = np.ascontiguousarray(weights.T)
    return np.stack(
        [np.minimum(columns[:index], column).sum(axis=0) for index, column in enumerate(columns)], 1
    )
