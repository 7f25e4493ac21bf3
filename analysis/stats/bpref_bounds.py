"""Bpref for each grading of the holes. It ignores a hole, so grade 0 moves it too."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.stats.run_scores import Floats, Integers, RankedValues, Scorer, divide_or_zero

Booleans = NDArray[np.bool_]

MAX_ENUMERATED_HOLES = 7  # of two runs on one query
_BATCH_ROWS = 500


def _iter_row_batches(counts: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield each distinct value of `counts` with its indexes, at most _BATCH_ROWS at a time."""
    for count in np.unique(counts).tolist():
        rows = np.flatnonzero(counts == count)
        for start in range(0, len(rows), _BATCH_ROWS):
            yield count, rows[start : start + _BATCH_ROWS]


class BprefGrader:
    """Scores runs as if their holes had grades, in time that does not depend on the runs' depth."""

    def __init__(self, scorer: Scorer, runs: Sequence[RankedValues], hole_ranks: NDArray[np.int32]) -> None:
        """`runs` holds each run's grades, and `hole_ranks` is `Holes.ranks`."""
        measure, qrels = scorer.measure, scorer.qrels
        self._hole_ranks, self._cutoff = hole_ranks, measure.cutoff or np.iinfo(np.int32).max
        self._query_count = len(qrels.query_ids)
        self._relevant_counts = scorer.normalisers.astype(np.int64)
        self._label_counts = qrels.ideal_run.sizes
        # Sorted keys: the run and query in the high bits, and a rank or a count in the low bits.
        ranks = np.concatenate([run.ranks for run in runs])
        prefixes = np.concatenate([self._encode_prefix(index, run.queries) for index, run in enumerate(runs)])
        is_relevant = np.concatenate([run.values for run in runs]) >= (measure.threshold or 1)
        self._non_relevant_keys = (prefixes + ranks)[~is_relevant]
        is_counted = is_relevant & (ranks <= self._cutoff)
        prefixes, ranks = prefixes[is_counted], ranks[is_counted]
        penalties = self._count_non_relevant_above(prefixes, ranks)
        self._relevant_keys, self._penalty_keys = prefixes + ranks, prefixes + penalties
        self._penalty_sums = np.concatenate([[0], penalties.cumsum()])

    def _encode_prefix(self, runs: Integers | int, queries: Integers) -> Integers:
        return np.asarray((runs * self._query_count + queries) << 32)

    def _count_non_relevant_above(self, prefixes: Integers, ranks: Integers) -> Integers:
        keys = self._non_relevant_keys
        return np.asarray(keys.searchsorted(prefixes + ranks) - keys.searchsorted(prefixes))

    def bound_deltas(self, first: int, second: Integers, queries: Integers, holes: Integers) -> Floats:
        """Return each row's lowest and highest difference. `second` and `queries` are columns.

        A row of `holes` is padded with -1 at its end.
        Up to MAX_ENUMERATED_HOLES holes, every grading is tried. Above that, the holes become relevant in
        the order of their effects alone.
        """
        extremes, counts = np.empty((len(holes), 2)), (holes >= 0).sum(axis=1)
        for count, rows in _iter_row_batches(counts):
            arguments = first, second[rows], queries[rows], holes[rows, :count]
            if count <= MAX_ENUMERATED_HOLES:
                gradings = (np.arange(2**count)[None, :, None] >> np.arange(count) & 1).astype(bool)
            else:
                effects = self._compute_deltas(*arguments, np.eye(count, dtype=bool)[None])
                positions = effects.argsort(axis=1, kind="stable").argsort(axis=1)
                gradings = positions[:, None] < np.arange(count)[:, None]
                gradings = np.concatenate([gradings, ~gradings], axis=1)
            deltas = self._compute_deltas(*arguments, gradings)
            extremes[rows] = np.stack([deltas.min(axis=1), deltas.max(axis=1)], axis=1)
        return extremes

    def _compute_deltas(
        self, first: int, second: Integers, queries: Integers, holes: Integers, gradings: Booleans
    ) -> Floats:
        first_scores = self._score_gradings(first, queries, holes, gradings)
        return first_scores - self._score_gradings(second, queries, holes, gradings)

    def _score_gradings(
        self, runs: Integers | int, queries: Integers, holes: Integers, gradings: Booleans
    ) -> Floats:
        """Return Bpref by row and grading. `gradings` says by row, grading and hole if it is relevant."""
        ranks = self._hole_ranks[runs, holes].astype(np.int64)
        order = ranks.argsort(axis=1)
        ranks = np.take_along_axis(ranks, order, 1)[:, None]
        is_relevant = np.take_along_axis(gradings, order[:, None], 2)
        is_ranked = (ranks > 0) & (ranks <= self._cutoff)
        is_hit, is_miss = is_ranked & is_relevant, is_ranked & ~is_relevant
        miss_counts = is_miss.cumsum(axis=2)
        prefixes = self._encode_prefix(runs, queries)[:, :, None]
        relevant_counts = self._relevant_counts[queries, None] + is_relevant.sum(axis=2, keepdims=True)
        non_relevant_counts = self._label_counts[queries, None] + holes.shape[1] - relevant_counts

        # A relevant result's penalty is the number of non-relevant ones above it, up to `relevant_counts`.
        keys = self._penalty_keys
        start, end = keys.searchsorted(prefixes), keys.searchsorted(prefixes + (1 << 32))
        capped = keys.searchsorted(prefixes + relevant_counts)
        penalties = self._penalty_sums[capped] - self._penalty_sums[start] + (end - capped) * relevant_counts
        # A non-relevant hole adds 1 for each relevant result below it that is not yet at the cap.
        uncapped = keys.searchsorted(prefixes + relevant_counts - miss_counts, "right")
        added = is_miss * (uncapped - self._relevant_keys.searchsorted(prefixes + ranks)).clip(0)
        above = self._count_non_relevant_above(prefixes, ranks) + miss_counts
        penalties += (added + is_hit * np.minimum(above, relevant_counts)).sum(axis=2, keepdims=True)

        hit_counts = end - start + is_hit.sum(axis=2, keepdims=True)
        sums = hit_counts - divide_or_zero(penalties, np.minimum(relevant_counts, non_relevant_counts))
        return divide_or_zero(sums, relevant_counts)[:, :, 0]
