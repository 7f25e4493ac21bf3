"""Accuracy and F1, each as a ratio of two sums over instances, as a paired test requires."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ranking.words.instances import ACCURACY, SPAN_F1

IntArray = NDArray[np.int64]
_BACKGROUND_LABELS = ("O", "c")  # outside any span; a correct word


def compute_tallies(
    measure: str, labels: Sequence[str], gold: IntArray, predicted: IntArray, sizes: Sequence[int]
) -> IntArray:
    """Return each instance's numerator and denominator of `measure`, with shape (..., 2, instances).

    `gold` and the last axis of `predicted` hold an index into `labels` for each target.
    `sizes` has the number of targets in each instance, which must be >= 1.
    """
    offsets = np.cumsum([0, *sizes[:-1]])
    if measure == ACCURACY:
        numerators, denominators = (predicted == gold).astype(int), np.ones_like(predicted)
    elif measure == SPAN_F1:
        numerators, denominators = _tally_spans(labels, gold, predicted, offsets)
    else:
        marked = ~np.isin(labels, _BACKGROUND_LABELS)
        numerators = 2 * (marked[predicted] & marked[gold])
        denominators = marked[predicted].astype(int) + marked[gold]
    return np.add.reduceat(np.stack([numerators, denominators], -2), offsets, axis=-1, dtype=np.int64)


def compute_percentage(tallies: NDArray[np.int64] | NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the score, from 0 to 100, of the output of `compute_tallies`."""
    numerators, denominators = np.moveaxis(tallies.sum(-1), -1, 0)
    return np.asarray(100 * numerators / np.where(denominators > 0, denominators, 1))


def score_labels(measure: str, gold: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> float:
    """Return the score, from 0 to 100, given each instance's gold and predicted labels."""
    rows = [[label for row in side for label in row] for side in (gold, predicted)]
    labels, label_ids = np.unique(rows, return_inverse=True)
    gold_ids, predicted_ids = label_ids.reshape(2, -1)
    sizes = [len(row) for row in gold if row]
    return float(
        compute_percentage(compute_tallies(measure, labels.tolist(), gold_ids, predicted_ids, sizes))
    )


def _tally_spans(
    labels: Sequence[str], gold: IntArray, predicted: IntArray, offsets: IntArray
) -> tuple[IntArray, IntArray]:
    """Count spans as conlleval does: an I tag that continues no span starts one."""
    _, types = np.unique(["" if label == "O" else f"-{label[2:]}" for label in labels], return_inverse=True)
    inside = np.array([label != "O" for label in labels])
    continues = np.array([label.startswith("I") for label in labels])

    def find_boundaries(tags: IntArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        joined = continues[tags] & (types[tags] == np.roll(types[tags], 1, -1))
        joined[..., offsets] = False
        return inside[tags] & ~joined, inside[tags] & ~np.roll(joined, -1, -1)

    (starts, ends), (predicted_starts, predicted_ends) = find_boundaries(gold), find_boundaries(predicted)
    wrong = (types[predicted] != types[gold]) | (predicted_starts != starts) | (predicted_ends != ends)
    error_counts, numerators = wrong.cumsum(-1), np.zeros_like(predicted)
    numerators[..., starts] = 2 * (error_counts[..., ends] == (error_counts - wrong)[..., starts])
    return numerators, predicted_starts.astype(int) + starts
