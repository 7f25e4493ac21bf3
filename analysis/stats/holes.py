"""How far holes (unjudged results near the top of a run) could move a difference between runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.stats import PAIR
from analysis.stats.data import Run
from analysis.stats.measures import compute_rbp_weight
from analysis.stats.significance import Floats

HOLE_DEPTH = 10  # deeper unjudged results never withhold a verdict


def find_holes(runs: Sequence[Run], gains: pd.DataFrame, queries: pd.Index[str], k: int) -> pd.DataFrame:
    """Return the pairs of `queries` that `gains` lacks and that a run ranks within min(k, HOLE_DEPTH).

    The index is (query_id, doc_id). Column i is the position in `runs[i]`, or infinity beyond `k`.
    """
    top_k_positions = [run.ranking[run.ranking["position"] <= k].set_index(PAIR)["position"] for run in runs]
    positions = pd.concat(top_k_positions, axis=1, keys=range(len(runs))).astype(float)
    is_hole = (
        (positions.min(axis=1) <= HOLE_DEPTH)
        & positions.index.get_level_values("query_id").isin(queries)
        & ~positions.index.isin(pd.MultiIndex.from_frame(gains[PAIR]))
    )
    return positions[is_hole].fillna(np.inf).sort_index()


def compute_rbp_weights(holes: pd.DataFrame, persistence: float) -> Floats:
    """Return what each hole (row) would add to each run's (column) RBP if it had the top grade."""
    return np.asarray(compute_rbp_weight(holes.to_numpy(), persistence))


def bound_rbp_deltas(deltas: pd.Series[float], holes: pd.DataFrame, persistence: float) -> pd.DataFrame:
    """Return the `min` and `max` of each query's delta RBP, second run minus first, over all hole grades."""
    changes = pd.Series(np.diff(compute_rbp_weights(holes, persistence))[:, 0], holes.index)
    extremes = pd.DataFrame({"min": changes.clip(upper=0), "max": changes.clip(lower=0)})
    return extremes.groupby("query_id").sum().reindex(deltas.index, fill_value=0).add(deltas, axis=0)


def bound_ndcg_deltas(
    deltas: pd.Series[float], holes: pd.DataFrame, gains: pd.DataFrame, k: int
) -> pd.DataFrame:
    """Return the `min` and `max` of each query's delta nDCG when each hole gets the top grade or 0.

    The ideal DCG depends only on how many holes are relevant. For each such count, the extreme delta
    comes from the holes whose discounts differ most between the runs.
    """
    bounds = pd.DataFrame({"min": deltas, "max": deltas})
    changes = pd.Series(np.diff(1 / np.log2(holes.to_numpy() + 1))[:, 0], holes.index)
    affected_gains = gains[gains["query_id"].isin(holes.index.get_level_values("query_id"))]
    gains_by_query = {key: values.to_numpy() for key, values in affected_gains.groupby("query_id")["gain"]}
    discounts = 1 / np.log2(np.arange(k) + 2)
    for query_id, query_changes in changes.groupby("query_id"):
        hole_count = len(query_changes)
        known_gains = np.sort(gains_by_query[query_id])[::-1]
        padded_gains = np.concatenate([np.ones(hole_count), known_gains, np.zeros(k)])
        # ideal_dcgs[n] is the ideal DCG with n relevant holes.
        ideal_dcgs = np.correlate(padded_gains[: hole_count + k], discounts)[::-1]
        dcg_delta = deltas.loc[query_id] * ideal_dcgs[0]
        ascending = np.sort(query_changes.to_numpy())
        for column, ordered, select in [("min", ascending, np.min), ("max", ascending[::-1], np.max)]:
            candidates = (dcg_delta + ordered.cumsum()) / ideal_dcgs[1:]
            bounds.loc[query_id, column] = select([deltas.loc[query_id], *candidates])
    return bounds


def can_reverse(delta: float, delta_min: float, delta_max: float) -> bool:
    """Return whether a value in [delta_min, delta_max] has a different sign than `delta`."""
    return len(set(np.sign(np.round([delta, delta_min, delta_max], 9)))) > 1
