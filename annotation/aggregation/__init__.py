"""Aggregation of assessors' grades into one label per pair.

`grades` and `dawid_skene` are the numpy core, and `study` reads the database. This module imports neither
numpy nor Django, so that commands can list the methods at start-up.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

METHODS = ("mean", "median", "majority", "dawid-skene")
DEFAULT_METHOD = "dawid-skene"


def aggregate_labels[Pair: Hashable](
    grades: Iterable[tuple[Pair, float]], rulings: Iterable[tuple[Pair, float]] = ()
) -> dict[Pair, float]:
    """Return each pair's mean grade, or its ruling. Adjudicators see the page: pass rulings for UTSB only."""
    by_pair = defaultdict(list)
    for pair, grade in grades:
        by_pair[pair].append(grade)
    return {pair: sum(values) / len(values) for pair, values in by_pair.items()} | dict(rulings)
