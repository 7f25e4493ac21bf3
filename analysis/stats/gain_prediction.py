"""Predict every pair's gain from a sample of labels, by ridge regression with effects within each query.

The predictions only lower the variance of an estimate. A sampled pair is predicted with its own label left
out, so no choice of features or penalties here can bias it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from analysis.stats.sample_design import Floats, Integers

# Prior variances of the effects, relative to the noise. Each is the inverse of a ridge penalty.
_INTERCEPT, _CATEGORY, _SLOPE, _IMPORTANCE, _RUN = 100.0, 0.4, 1.2, 0.1, 1.2
_QUERY, _QUERY_CATEGORY, _QUERY_SLOPE, _QUERY_RUN, _QUERY_TEXT = 0.4, 0.25, 0.1, 0.7, 4.0
_MIN_DISCOUNT = 0.1  # for a sampled pair that none of the compared runs ranks
_WORD = re.compile(r"\w+")


class ModelOutput(NamedTuple):
    """One source of predictions, with an entry for each pair."""

    values: Floats  # a grade or a ranker's score; NaN where missing
    categories: Integers  # from 0: the grade or the score's quantile, and a further one for missing values


class GainPredictor:
    """Kernel ridge regression, whose kernel is of low rank across queries and dense within each."""

    def __init__(
        self, query_indexes: Integers, discounts: Floats, output: ModelOutput | None, texts: Sequence[str]
    ) -> None:
        """Build the features.

        Args:
            query_indexes: Each pair's query, from 0.
            discounts: For each run and pair, 1 / log2(rank + 1), or 0 if the run lacks the pair.
            output: A model's predictions, if there are any.
            texts: Each pair's title and snippet. Similar results of a query tend to have similar grades.
        """
        ones = np.ones((len(query_indexes), 1))
        norms = np.sqrt(np.square(discounts).sum(axis=0)).clip(min=_MIN_DISCOUNT)
        categories = _encode_one_hot(output.categories) if output else ones[:, :0]
        slopes = _standardise(output.values)[:, None] if output else ones[:, :0]
        self._shared = _stack_features(
            (_INTERCEPT, ones),
            (_CATEGORY, categories),
            (_SLOPE, slopes),
            (_IMPORTANCE, _standardise(np.log(norms))[:, None]),
            (_RUN / np.square(norms).mean(), discounts.T),
        )
        local = _stack_features(
            (_QUERY, ones),
            (_QUERY_CATEGORY, categories),
            (_QUERY_SLOPE, slopes),
            (_QUERY_RUN, (discounts / norms).T),
        )
        order = np.argsort(query_indexes, kind="stable")
        self._queries = np.split(order, np.flatnonzero(np.diff(query_indexes[order])) + 1)
        self._kernels = [
            local[pairs] @ local[pairs].T
            + _QUERY_TEXT * _compute_similarity([texts[index] for index in pairs])
            for pairs in self._queries
        ]

    def predict_gains(self, gains: Floats, top_gain: float) -> Floats:
        """Return a prediction of each gain, from the other pairs' `gains` (NaN where unknown)."""
        is_known = ~np.isnan(gains)
        # Columns: the shared features, then the gains. Woodbury's identity avoids an n by n inverse.
        columns = np.column_stack([self._shared, np.nan_to_num(gains)])
        solved, precision = np.zeros_like(columns), np.zeros(len(gains))
        for pairs, kernel in zip(self._queries, self._kernels, strict=True):
            known = np.flatnonzero(is_known[pairs])
            inverse = np.linalg.inv(kernel[known[:, None], known] + np.eye(len(known)))
            solved[pairs[known]] = inverse @ columns[pairs[known]]
            precision[pairs[known]] = inverse.diagonal()
        features, solved_features = self._shared[is_known], solved[is_known, :-1]
        covariance = np.linalg.inv(np.eye(features.shape[1]) + features.T @ solved_features)
        coefficients = covariance @ (features.T @ solved[is_known, -1])
        dual = solved[:, -1] - solved[:, :-1] @ coefficients
        predictions = self._shared @ coefficients
        for pairs, kernel in zip(self._queries, self._kernels, strict=True):
            predictions[pairs] += kernel @ dual[pairs]
        # The closed form of leave-one-out prediction (Rasmussen and Williams, 2006, equation 5.12).
        precision[is_known] -= ((solved_features @ covariance) * solved_features).sum(axis=1)
        predictions[is_known] = gains[is_known] - dual[is_known] / precision[is_known]
        return np.asarray(np.clip(predictions, 0, top_gain))


def _stack_features(*blocks: tuple[float, Floats]) -> Floats:
    return np.hstack([np.sqrt(variance) * features for variance, features in blocks])


def _encode_one_hot(categories: Integers) -> Floats:
    return (categories[:, None] == np.unique(categories)).astype(np.float64)


def _standardise(values: Floats) -> Floats:
    """Return z-scores, with 0 for NaN and for a constant."""
    present = values[~np.isnan(values)]
    if not len(present) or np.ptp(present) < 1e-12:
        return np.zeros(len(values))
    return np.nan_to_num((values - present.mean()) / present.std())


def _compute_similarity(texts: Sequence[str]) -> Floats:
    """Return the cosine similarity of the texts' sets of words, weighted by inverse document frequency."""
    vocabulary: dict[str, int] = {}
    word_ids = [
        {vocabulary.setdefault(word, len(vocabulary)) for word in _WORD.findall(text.casefold())}
        for text in texts
    ]
    rows = np.repeat(np.arange(len(texts)), [len(ids) for ids in word_ids])
    columns = np.array([word_id for ids in word_ids for word_id in ids], dtype=np.int64)
    values = 1 + np.log((1 + len(texts)) / (1 + np.bincount(columns)[columns]))
    values /= np.sqrt(np.bincount(rows, np.square(values)))[rows]
    matrix = sparse.csr_array((values, (rows, columns)), shape=(len(texts), len(vocabulary)))
    similarity: Floats = (matrix @ matrix.T).toarray()
    return similarity
