"""Score a whole run on integer qrels, for all queries at once, as trec_eval does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from analysis.stats.measure_specs import Measure

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
RankedDocuments = Iterable[tuple[str, Sequence[str]]]  # each query's id, and its documents, best first


@dataclass(frozen=True)
class RankedValues:
    """The results of a run that have a value, such as a grade, ordered by query and then by rank."""

    queries: Integers  # indexes into `Qrels.query_ids`
    ranks: Integers  # from 1
    values: Integers
    sizes: Integers  # the run's number of results for each query, with or without a value

    @classmethod
    def look_up(
        cls, ranking: RankedDocuments, query_ids: Sequence[str], values: Sequence[Mapping[str, int]]
    ) -> RankedValues:
        """Find the documents of `ranking` in `values`, which has a mapping for each of `query_ids`."""
        indexes = {query_id: index for index, query_id in enumerate(query_ids)}
        rows: list[list[int]] = [[] for _ in query_ids]
        for query_id, doc_ids in ranking:
            if (index := indexes.get(query_id)) is not None:
                rows[index] = list(map(values[index].get, doc_ids, repeat(-1)))
        sizes = np.array([len(row) for row in rows], dtype=np.int64)
        flat = np.concatenate([np.array(row, dtype=np.int64) for row in rows])
        positions = np.flatnonzero(flat >= 0)
        ends = sizes.cumsum()
        queries = np.searchsorted(ends, positions, side="right")
        return cls(queries, positions - (ends - sizes)[queries] + 1, flat[positions], sizes)

    def select(self, mask: NDArray[np.bool_]) -> RankedValues:
        """Return the results in `mask`."""
        return RankedValues(self.queries[mask], self.ranks[mask], self.values[mask], self.sizes)

    def sum_by_query(self, terms: Floats) -> Floats:
        """Return each query's sum of `terms`, which has a number for each result."""
        return np.bincount(self.queries, terms, len(self.sizes)).astype(float)

    def accumulate_by_query(self, terms: Floats) -> Floats:
        """Return for each result the sum of `terms` over its query's results down to it, inclusive."""
        totals = np.concatenate([[0], terms.cumsum()])
        return np.asarray(totals[1:] - totals[np.searchsorted(self.queries, self.queries)])


class Qrels:
    """The grades of the queries that runs are scored on."""

    def __init__(self, grades: Mapping[str, Mapping[str, int]], grade_count: int) -> None:
        """`grades` holds each query's grades by document id, from 0 to `grade_count` - 1."""
        self.query_ids, self.grades = list(grades), list(grades.values())
        self.top_grade = grade_count - 1

    @cached_property
    def ideal_run(self) -> RankedValues:
        """Every label, with each query's highest grades first."""
        ranking = [(key, sorted(row, key=row.__getitem__, reverse=True)) for key, row in self._iter_rows()]
        return RankedValues.look_up(ranking, self.query_ids, self.grades)

    @cached_property
    def counts_by_min_grade(self) -> list[Integers]:
        """For each grade from 1, each query's number of labels with at least that grade."""
        ideal = self.ideal_run
        return [
            np.bincount(ideal.queries[ideal.values >= grade], minlength=len(self.query_ids))
            for grade in range(1, self.top_grade + 1)
        ]

    def _iter_rows(self) -> Iterable[tuple[str, Mapping[str, int]]]:
        return zip(self.query_ids, self.grades, strict=True)

    def compute_normalisers(self, measure: Measure, added_count: int = 0) -> Floats:
        """Return what each query's sum is divided by, with `added_count` more labels of the top grade."""
        ideal = self.ideal_run
        gains = measure.compute_gains(ideal.values, self.top_grade)
        if measure.family in ("AP", "R", "Bpref"):
            return ideal.sum_by_query(gains) + added_count
        if measure.family != "nDCG":
            return np.ones(len(self.query_ids))
        top_gain = measure.compute_gains(self.top_grade, self.top_grade)
        added = top_gain * measure.compute_rank_weights(np.arange(1, added_count + 1)).sum()
        return np.asarray(
            ideal.sum_by_query(gains * measure.compute_rank_weights(ideal.ranks + added_count)) + added
        )


class Scorer:
    """Computes one measure on one set of qrels."""

    def __init__(self, measure: Measure, qrels: Qrels) -> None:
        self.measure, self.qrels = measure, qrels
        self.normalisers = qrels.compute_normalisers(measure)

    def score_run(self, run: RankedValues) -> Floats:
        """Return each query's score, from the grades of `run`. A query without results scores 0."""
        measure = self.measure
        weights = measure.compute_rank_weights(run.ranks)
        if measure.family == "Judged":
            return divide_or_zero(
                run.sum_by_query(weights), np.minimum(run.sizes, measure.cutoff or run.sizes)
            )
        gains = measure.compute_gains(run.values, self.qrels.top_grade)
        match measure.family:
            case "AP":
                weights = weights * run.accumulate_by_query(gains)
            case "RR":
                weights = weights * (run.accumulate_by_query(gains) == 1)
            case "Bpref":
                weights = weights * self._compute_bpref_terms(run.queries, run.accumulate_by_query(1 - gains))
        return divide_or_zero(run.sum_by_query(gains * weights), self.normalisers)

    def _compute_bpref_terms(self, queries: Integers, non_relevant_above: Floats) -> Floats:
        """Return what a relevant result adds to Bpref's sum, below `non_relevant_above` judged results."""
        relevant_counts = self.normalisers[queries]
        non_relevant_counts = self.qrels.ideal_run.sizes[queries] - relevant_counts
        penalties = np.minimum(non_relevant_above, relevant_counts)
        return 1 - divide_or_zero(penalties, np.minimum(relevant_counts, non_relevant_counts))


def divide_or_zero(numerators: Floats, denominators: Floats | Integers) -> Floats:
    """Return the quotients, with 0 where the denominator is 0."""
    return np.divide(numerators, denominators, out=np.zeros(numerators.shape), where=denominators != 0)
