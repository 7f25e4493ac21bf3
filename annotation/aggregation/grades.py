"""One integer grade and a confidence for each pair, by any of the aggregation methods."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from annotation.aggregation import DEFAULT_METHOD, METHODS
from annotation.aggregation.dawid_skene import Floats, Indexes, fit_posteriors

type PairKey = tuple[str, str]  # query_key, doc_key

_TIE_TOLERANCE = 1e-9
_MIN_LEVEL = 0.05
_JITTER = 1e-6  # orders pairs with equal posteriors by their hashes


class AggregatedGrade(NamedTuple):
    grade: int
    confidence: float  # in [0, 1]


@dataclass(frozen=True)
class Votes:
    """Assessors' labels as parallel arrays, sorted so that the input order cannot affect a result."""

    pair_keys: list[PairKey]
    assessor_keys: list[str]
    pairs: Indexes  # indexes into `pair_keys`
    assessors: Indexes  # indexes into `assessor_keys`
    grades: Indexes
    grade_count: int

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[str, str, str, int]], grade_count: int) -> Self:
        """Index rows of (query_key, doc_key, assessor, grade). Raise ValueError for a grade off the scale."""
        # `rows` is read once, and only the first copy of each key is kept.
        pair_ids: dict[PairKey, int] = {}
        assessor_ids: dict[str, int] = {}
        pair_column, assessor_column, grade_column = [], [], []
        for query_key, doc_key, assessor, grade in rows:
            pair_column.append(pair_ids.setdefault((query_key, doc_key), len(pair_ids)))
            assessor_column.append(assessor_ids.setdefault(assessor, len(assessor_ids)))
            grade_column.append(grade)
        pair_keys, pairs = _sort_keys(pair_ids, pair_column)
        assessor_keys, assessors = _sort_keys(assessor_ids, assessor_column)
        grades = np.array(grade_column)
        if len(invalid := grades[~np.isin(grades, np.arange(grade_count))]):
            raise ValueError(f"Grades must be integers from 0 to {grade_count - 1}; got {invalid[0]}.")
        order = np.lexsort((grades, assessors, pairs))
        sorted_grades = grades[order].astype(np.intp)
        return cls(pair_keys, assessor_keys, pairs[order], assessors[order], sorted_grades, grade_count)

    @cached_property
    def counts(self) -> Indexes:
        """The number of labels of each grade, with a row for each pair."""
        size = len(self.pair_keys) * self.grade_count
        cells = np.bincount(self.pairs * self.grade_count + self.grades, minlength=size)
        return cells.reshape(-1, self.grade_count)


def aggregate_votes(votes: Votes, method: str = DEFAULT_METHOD) -> dict[PairKey, AggregatedGrade]:
    """Return each pair's grade by `method`, in the order of the keys.

    The confidence is the grade's posterior probability under `dawid-skene`. Under the other methods it is the
    share of the pair's labels that equal the grade.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    if not votes.pair_keys:
        return {}
    counts = votes.counts
    if method == "dawid-skene":
        confidences = fit_posteriors(votes.pairs, votes.assessors, votes.grades, counts)
        grades = _select_model_grades(confidences, votes)
    else:
        confidences = counts / counts.sum(axis=1, keepdims=True)
        grades = _select_grades(_compute_vote_losses(counts, method), votes.pair_keys)
    selected = confidences[np.arange(len(grades)), grades]
    results = map(AggregatedGrade, grades.tolist(), selected.tolist(), strict=True)
    return dict(zip(votes.pair_keys, results, strict=True))


def _compute_vote_losses(counts: Indexes, method: str) -> Floats:
    """Return the loss of each grade of each pair under `mean`, `median` or `majority`."""
    scale, totals = np.arange(counts.shape[1]), counts.sum(axis=1, keepdims=True)
    if method == "median":
        doubled_ranks = 2 * counts.cumsum(axis=1)
        centres = ((doubled_ranks < totals).sum(axis=1) + (doubled_ranks <= totals).sum(axis=1)) / 2
    else:
        centres = counts @ scale / totals[:, 0]
    is_candidate = (counts == counts.max(axis=1, keepdims=True)) | (method != "majority")
    return np.where(is_candidate, np.abs(scale - centres[:, None]), np.inf)


def _select_model_grades(posteriors: Floats, votes: Votes) -> Indexes:
    """Return each pair's most probable grade within the range of its labels, but balance the even splits."""
    counts, scale = votes.counts, np.arange(votes.grade_count)
    lowest, highest = (counts > 0).argmax(axis=1), scale[-1] - (counts[:, ::-1] > 0).argmax(axis=1)
    is_in_range = (scale >= lowest[:, None]) & (scale <= highest[:, None])
    grades = _select_grades(np.where(is_in_range, -posteriors, np.inf), votes.pair_keys)
    is_half = 2 * counts == counts.sum(axis=1, keepdims=True)
    splits = np.flatnonzero(is_half.sum(axis=1) == 2)
    for low, high in np.unique(np.stack([lowest[splits], highest[splits]], axis=1), axis=0):
        rows = splits[(lowest[splits] == low) & (highest[splits] == high)]
        hashes = np.array([_hash_pair(votes.pair_keys[index]) for index in rows.tolist()])
        cumulative = posteriors[rows].cumsum(axis=1)[:, low:high]
        grades[rows] = low + _balance_quantiles(cumulative + _JITTER * (hashes[:, None] / 2**32 - 0.5))
    return grades


def _balance_quantiles(cumulative: Floats) -> Indexes:
    """Return the same quantile of each row of cumulative probabilities, as an offset from the lower grade.

    The rows are the pairs whose labels split evenly between the same two grades. Their posterior medians
    would lean towards the more common grade. So the level moves from 0.5 until the mean offset is the
    midpoint, to within one pair; the model still decides which pairs go up. Unless the grades are adjacent,
    the level stays _MIN_LEVEL away from 0 and 1, so that a spammer's label cannot displace a certain grade.
    """
    row_count, width = cumulative.shape
    # The sum of the offsets is the number of cumulative probabilities below the level.
    levels = np.concatenate([[-np.inf], np.sort(cumulative, axis=None), [np.inf]])
    min_sum, max_sum = row_count // 2 * width, (row_count + 1) // 2 * width
    level = np.clip(0.5, np.nextafter(levels[min_sum], np.inf), levels[max_sum + 1])
    if width > 1:
        level = np.clip(level, _MIN_LEVEL, 1 - _MIN_LEVEL)
    offsets: Indexes = (cumulative < level).sum(axis=1)
    return offsets


def _select_grades(losses: Floats, pair_keys: list[PairKey]) -> Indexes:
    """Return each row's grade of least loss. A hash of the pair's keys selects uniformly among ties."""
    is_best = losses <= losses.min(axis=1, keepdims=True) + _TIE_TOLERANCE
    tie_sizes = is_best.sum(axis=1)
    tied = np.flatnonzero(tie_sizes > 1)
    choices = np.zeros(len(losses), np.intp)
    choices[tied] = [_hash_pair(pair_keys[index]) for index in tied.tolist()]
    grades: Indexes = (is_best.cumsum(axis=1) <= (choices % tie_sizes)[:, None]).sum(axis=1)
    return grades


def _hash_pair(key: PairKey) -> int:
    """Return a stable 32-bit hash. CRC-32 would not do: it is linear, so similar ids get correlated bits."""
    return int.from_bytes(hashlib.sha256("\t".join(key).encode()).digest()[:4])


def _sort_keys[Key: (str, PairKey)](ids: dict[Key, int], column: list[int]) -> tuple[list[Key], Indexes]:
    """Return the sorted keys of `ids`, and each id in `column` as an index among them."""
    keys = sorted(ids)
    return keys, np.argsort([ids[key] for key in keys])[column]
