"""Effectiveness measures, as trec_eval computes them but for fractional grades too.

`ranked` holds one query's labels in rank order, and `judged` all its labels. Model code imports this module
on GPU hosts, so it keeps to Python 3.12 and the standard library.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

Labels = Sequence[float]


def compute_rbp_weight(rank: Any, persistence: float) -> Any:
    """Return the RBP (Moffat and Zobel, 2008), out of 100, of a gain of 1 at `rank`, a number or an array."""
    return 100 * (1 - persistence) * persistence ** (rank - 1)


def _compute_dcg(labels: Labels, depth: int) -> float:
    return sum(label / math.log2(rank + 1) for rank, label in enumerate(labels[:depth], 1))


def compute_ndcg(ranked: Labels, judged: Labels, depth: int) -> float:
    """Return nDCG (Järvelin and Kekäläinen, 2002) with the label as the gain; 0 if nothing is relevant."""
    ideal = _compute_dcg(sorted(judged, reverse=True), depth)
    return _compute_dcg(ranked, depth) / ideal if ideal else 0.0


def compute_mrr_at_10(ranked: Labels, judged: Labels) -> float:
    """Return the reciprocal rank of the first relevant result in the top 10, or 0."""
    return next((1 / rank for rank, label in enumerate(ranked[:10], 1) if label > 0), 0.0)


def compute_recall(ranked: Labels, judged: Labels, depth: int) -> float:
    """Return the share of relevant results that are ranked within `depth`."""
    return sum(label > 0 for label in ranked[:depth]) / sum(label > 0 for label in judged)


def compute_ap_at_100(ranked: Labels, judged: Labels) -> float:
    """Return the average precision of the top 100."""
    ranks = [rank for rank, label in enumerate(ranked[:100], 1) if label > 0]
    return sum(hits / rank for hits, rank in enumerate(ranks, 1)) / sum(label > 0 for label in judged)


MEASURES: dict[str, Callable[[Labels, Labels], float]] = {
    "nDCG@10": partial(compute_ndcg, depth=10),
    "nDCG@20": partial(compute_ndcg, depth=20),
    "MAP@100": compute_ap_at_100,
    "MRR@10": compute_mrr_at_10,
    "R@1": partial(compute_recall, depth=1),
    "R@100": partial(compute_recall, depth=100),
}
