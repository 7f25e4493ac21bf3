"""Ranking a table of scores, and measuring every query of a ranking."""

from collections.abc import Hashable

import pandas as pd

from analysis.stats import PAIR
from analysis.stats.measures import compute_ndcg, compute_rbp_weight


def rank_by_score(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` sorted, with a `position` from 1. As in trec_eval, the greater doc_id wins a tie."""
    order = scores.sort_values(["query_id", "score", "doc_id"], ascending=[True, False, False])
    return order.assign(position=order.groupby("query_id", sort=False).cumcount() + 1)


def measure_ranking(
    ranking: pd.DataFrame, gains: pd.DataFrame, *, k: int, persistence: float = 0.8
) -> pd.DataFrame:
    """Return each query's `rbp` and `residual`, from 0 to 100, and its `ndcg`.

    `gains` has a `gain` for each labelled pair: its grade over the top grade. The residual is the most
    that unjudged results, and all ranks past k or past the ranking's end, could add.
    """
    top = ranking.loc[ranking["position"] <= k, [*PAIR, "position"]]
    top = top.merge(gains[[*PAIR, "gain"]], how="left", on=PAIR)
    weight = compute_rbp_weight(top["position"], persistence)
    terms = pd.DataFrame({"rbp": weight * top["gain"], "known": weight * top["gain"].notna()})
    sums = terms.groupby(top["query_id"]).sum()
    ranked, judged = _group_gains(top.sort_values("position")), _group_gains(gains)
    ndcg = [compute_ndcg(ranked[query_id], judged.get(query_id, []), k) for query_id in sums.index]
    return sums[["rbp"]].assign(residual=100 - sums["known"], ndcg=ndcg)


def _group_gains(rows: pd.DataFrame) -> dict[Hashable, list[float]]:
    """Return each query's gains in row order, with 0 for an unjudged result."""
    gains = rows["gain"].fillna(0).to_numpy()
    return {query_id: gains[group].tolist() for query_id, group in rows.groupby("query_id").indices.items()}
