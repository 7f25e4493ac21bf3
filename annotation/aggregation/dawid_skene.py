"""Dawid and Skene's model of assessors (1979), with priors that follow the order of the grades.

Each assessor has a confusion matrix, indexed by true grade and then by label. Its Dirichlet prior is the
pool's matrix, rescaled by how often that assessor errs by each distance and gives each label. So a few labels
estimate only an assessor's precision and leniency, and many labels estimate the whole matrix.

In a small study even that overfits. So the result is averaged with a fixed model in which all assessors
are alike, whose mode is the median. Its weight falls as pairs with overlap accumulate.
"""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indexes = NDArray[np.intp]

# docs/aggregation.md says on which data these values were selected.
_ERROR_DECAY = 0.3  # in the ordinal matrix, the ratio of the probabilities of errors of d + 1 and d grades
_POOL_PRIOR_COUNT = 30  # pseudo-labels from the ordinal matrix in each row of the pool's matrix
_POOL_WEIGHT = 0.8  # of the pool's matrix, in its mixture with the ordinal matrix
_ASSESSOR_PRIOR_COUNT = 50  # pseudo-labels from the prior in each row of an assessor's matrix
_MARGIN_PRIOR_COUNT = 2  # pseudo-labels in each margin that rescales an assessor's prior
_PREVALENCE_PRIOR_COUNT = 40  # pseudo-pairs of each grade
_FIXED_MODEL_PAIR_COUNT = 100  # with this many pairs with overlap, the two models have equal weight
# EM starts from the vote shares. Run to convergence, its classes drift away from the grades that they name.
_ITERATION_COUNT = 10


def fit_posteriors(pairs: Indexes, assessors: Indexes, grades: Indexes, counts: Indexes) -> Floats:
    """Fit the model by EM, and return the probability of each true grade, with a row for each pair.

    `pairs`, `assessors` and `grades` have an element for each label. `counts` has each pair's number of
    labels of each grade.
    """
    pair_count, grade_count = counts.shape
    cells, cell_count = assessors * grade_count + grades, (assessors.max() + 1) * grade_count
    posteriors: Floats = counts.T / counts.sum(axis=1)
    for _ in range(_ITERATION_COUNT):
        expected_counts = np.stack([np.bincount(cells, row.take(pairs), cell_count) for row in posteriors])
        confusions = _estimate_confusions(
            expected_counts.reshape(grade_count, -1, grade_count).swapaxes(0, 1)
        )
        log_confusions = np.log(confusions).swapaxes(0, 1).reshape(grade_count, cell_count)
        scores = np.stack([np.bincount(pairs, row.take(cells), pair_count) for row in log_confusions])
        posteriors = _softmax(
            scores + np.log(posteriors.sum(axis=1, keepdims=True) + _PREVALENCE_PRIOR_COUNT)
        )
    fixed_posteriors = _softmax(np.log(_ERROR_DECAY) * _build_distances(grade_count) @ counts.T)
    fixed_weight = _FIXED_MODEL_PAIR_COUNT / (_FIXED_MODEL_PAIR_COUNT + int((counts.sum(axis=1) > 1).sum()))
    return (fixed_weight * fixed_posteriors + (1 - fixed_weight) * posteriors).T


def _estimate_confusions(counts: Floats) -> Floats:
    """Return each assessor's posterior mean matrix, from `counts` by assessor, true grade and label."""
    distances = _build_distances(counts.shape[1])
    ordinal = _normalise(_ERROR_DECAY**distances)
    pool = _normalise(counts.sum(axis=0) + _POOL_PRIOR_COUNT * ordinal)
    priors = _POOL_WEIGHT * pool + (1 - _POOL_WEIGHT) * ordinal
    row_totals = counts.sum(axis=2, keepdims=True)
    # One step of iterative proportional fitting for each margin.
    by_distance = np.eye(len(distances))[distances]
    observed, expected = (np.tensordot(table, by_distance) for table in (counts, row_totals * priors))
    priors = _normalise(priors * _compute_smoothed_ratio(observed, expected)[:, distances])
    observed, expected = (table.sum(axis=1, keepdims=True) for table in (counts, row_totals * priors))
    priors = _normalise(priors * _compute_smoothed_ratio(observed, expected))
    return _normalise(counts + _ASSESSOR_PRIOR_COUNT * priors)


def _build_distances(grade_count: int) -> Indexes:
    scale = np.arange(grade_count)
    distances: Indexes = np.abs(scale[:, None] - scale)
    return distances


def _compute_smoothed_ratio(observed: Floats, expected: Floats) -> Floats:
    return (observed + _MARGIN_PRIOR_COUNT) / (expected + _MARGIN_PRIOR_COUNT)


def _softmax(scores: Floats) -> Floats:
    return _normalise(np.exp(scores - scores.max(axis=0)), axis=0)


def _normalise(weights: Floats, axis: int = -1) -> Floats:
    probabilities: Floats = weights / weights.sum(axis=axis, keepdims=True)
    return probabilities
