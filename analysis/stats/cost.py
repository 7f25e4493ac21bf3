"""The cost of reading pages, in assessor time and ranker tokens, against its effect."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.features import FEATURES, QUERY_FEATURES
from analysis.stats import PAIR, SEED, Lacking, rankers, significance
from analysis.stats.benefit import BENEFITS
from analysis.stats.data import TIME_COLUMNS, Data, Run
from analysis.stats.ebm import FOLD_COUNT, assign_query_folds
from analysis.stats.holes import can_reverse, compute_rbp_weights
from analysis.stats.rankers import VIEWS, ReportConfig, RunComparison
from analysis.stats.rankings import measure_ranking
from analysis.stats.significance import ClusteredSample, Estimate, Floats, run_paired_t_test

SNIPPET_FEATURES = [name for name in FEATURES if "body" not in name]
MIN_SELECTOR_QUERIES = 20  # to fit the model that selects queries
MAX_STEP_SECONDS = 300  # a longer step is a break, and counts as this much
_RERANK_DEPTHS = (2, 3, 5, 10)
_QUERY_SHARES = np.linspace(0, 1, 11)
_RIDGE_PENALTY = 0.1  # for each query, on standardised features


def summarise_times(changes: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the mean seconds per step by benefit, and totals: the page's share and seconds per revision."""
    rows = changes.dropna(subset=TIME_COLUMNS)
    if not rows[TIME_COLUMNS].any(axis=None):
        raise Lacking("This needs the time of each step, which Qrelab records for judgments made in it.")
    sample = ClusteredSample.weight_by_pair(rows)
    snippet, page = ((rows[column] / 1000).clip(upper=MAX_STEP_SECONDS) for column in TIME_COLUMNS)
    groups = {name: rows["benefit"] == benefit for benefit, name in BENEFITS.items()}
    table = pd.DataFrame(
        {"name": name, "judgments": int(mask.sum())}
        | sample.estimate_mean(snippet, mask).to_columns("snippet_seconds")
        | sample.estimate_mean(page, mask).to_columns("page_seconds")
        for name, mask in ({"All": pd.Series(True, rows.index)} | groups).items()
        if mask.any()
    )
    return table, (
        {"page_hours": page.sum() / 3600}
        | sample.estimate_ratio(page, snippet + page).to_columns("page_share")
        | sample.estimate_ratio(page, rows["change"] != 0).to_columns("seconds_per_revision")
    )


def _sum_tokens(comparison: RunComparison, rows: pd.DataFrame) -> pd.Series[float]:
    return rows.groupby("query_id")["tokens"].sum().reindex(comparison.by_query.index, fill_value=0)


def _compute_token_costs(comparison: RunComparison) -> pd.DataFrame:
    """Return each query's RBP in both views, its UTS `tokens`, and the `extra` tokens of UTSB."""
    if not comparison.names.is_page_effect:
        raise Lacking(f"The cost of reading needs the two views of one ranking. {comparison.names.mismatch}")
    rankings = [comparison.uts.ranking, comparison.utsb.ranking]
    if any(ranking["tokens"].isna().any() for ranking in rankings):
        raise Lacking("This needs runs that count their tokens. Qrelab's rankers do; imported runs do not.")
    before, after = (_sum_tokens(comparison, ranking) for ranking in rankings)
    return comparison.by_query.assign(tokens=before, extra=after - before)


def compare_reading_policies(comparison: RunComparison) -> pd.DataFrame:
    """Return tokens per query and RBP with no bodies, with the UTS ranker's top few, and with all."""
    queries = _compute_token_costs(comparison)
    policies = {"Snippets only": (queries["tokens"], queries["uts"])}
    first = comparison.uts.ranking[[*PAIR, "position"]]
    both = first.merge(comparison.utsb.ranking[[*PAIR, "tokens", "position"]], how="left", on=PAIR)
    for depth in [depth for depth in _RERANK_DEPTHS if depth < first["position"].max()]:
        is_read = both["position_x"] <= depth
        order = both["position_y"].where(is_read).groupby(both["query_id"]).rank().fillna(both["position_x"])
        settings = comparison.settings
        rbp = measure_ranking(
            both.assign(position=order), comparison.gains["utsb"], k=settings.depth, persistence=settings.p
        )
        tokens = queries["tokens"] + _sum_tokens(comparison, both[is_read])
        policies[f"Top {depth}"] = tokens, rbp["rbp"].reindex(queries.index)
    policies["All bodies"] = queries["tokens"] + queries["extra"], queries["utsb"]
    return pd.DataFrame(
        {"policy": name, "tokens": tokens.mean(), "rbp": rbp.mean()}
        | (run_paired_t_test(rbp, queries["uts"]) if index else Estimate()).to_columns("delta")
        for index, (name, (tokens, rbp)) in enumerate(policies.items())
    )


def evaluate_query_selection(comparison: RunComparison) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the curves of reading bodies for a share of queries: by a model, at random or by oracle.

    The model is a ridge regression of the RBP gain on SNIPPET_FEATURES. The second value has its `advantage`
    over random selection, averaged along the curve, and the permutation test's `p`.
    """
    queries = _compute_token_costs(comparison)
    if comparison.summary["withheld"] not in ("", "seed_noise"):
        raise Lacking("A model that picks queries needs those results judged.")
    if len(queries) < MIN_SELECTOR_QUERIES:
        raise Lacking(f"A model that picks queries needs {MIN_SELECTOR_QUERIES} compared queries.")
    gain, extra = queries["delta"].to_numpy(), queries["extra"].to_numpy()
    if np.ptp(gain) == 0:
        raise Lacking("The page changes every query's RBP alike, so there is nothing to choose between.")
    # A query's own features are not averaged: the sum of large given values would overflow.
    aggregations = {name: "first" if name in QUERY_FEATURES else "mean" for name in SNIPPET_FEATURES}
    features = comparison.data.pairs.groupby("query_id").agg(aggregations).loc[queries.index]
    rng = np.random.default_rng(SEED)
    gains = np.array([gain] + [rng.permutation(gain) for _ in range(significance.REPLICATE_COUNT - 1)])
    ranks = features.rank(pct=True).fillna(0.5).to_numpy()
    priority = _predict_priorities(ranks, gains, assign_query_folds(queries.index))
    advantages = ((0.5 - priority) * gains).mean(axis=1)

    oracle_ranks = pd.Series(-gain / np.maximum(extra, 1)).rank(method="first").to_numpy()
    oracle_priority = (oracle_ranks - 0.5) / len(gain)
    rows = []
    for share in _QUERY_SHARES:
        selections = {"Model": priority[0] < share, "Random": share, "Oracle": oracle_priority < share}
        for selector, is_read in selections.items():
            tokens, rbp = queries["tokens"] + is_read * extra, queries["uts"] + is_read * gain
            rows.append((selector, round(share, 1), tokens.mean(), rbp.mean()))
    curves = pd.DataFrame(rows, columns=["chooser", "share", "tokens", "rbp"])
    return curves, {"advantage": advantages[0], "p": (advantages >= advantages[0]).mean()}


def _predict_priorities(features: Floats, gains: Floats, fold: Floats) -> Floats:
    """Return, for each row of `gains`, each query's rank within its fold, scaled from 0 (read first) to 1.

    Predictions are not comparable across folds: holding out high gains lowers the training mean.
    """
    priority = np.empty_like(gains)
    for is_test in (fold == k for k in range(FOLD_COUNT)):
        deviations = features[~is_test].std(axis=0)
        deviations[deviations <= 1e-9] = np.inf
        scaled = (features - features[~is_test].mean(axis=0)) / deviations
        train = scaled[~is_test]
        penalty = _RIDGE_PENALTY * len(train) * np.eye(train.shape[1])
        coefficients = np.linalg.solve(train.T @ train + penalty, (gains[:, ~is_test] @ train).T)
        order = np.argsort(-(scaled[is_test] @ coefficients).T.round(9), axis=1, kind="stable")
        priority[:, is_test] = (order.argsort(axis=1) + 0.5) / is_test.sum()
    return priority


class SystemOrder(NamedTuple):
    table: pd.DataFrame  # each system's RBP under UTS and UTSB labels
    tau: Estimate  # Kendall's, between the two orders
    swaps: pd.DataFrame  # pairs of systems that the two labels order differently, whatever the holes' grades
    queries: pd.Index[str]
    undecided_count: int  # pairs of systems whose order holes could reverse, under either label
    hole_count: int


def compare_system_orders(data: Data, settings: ReportConfig) -> SystemOrder:
    """Compare the order of all systems under UTS labels with their order under UTSB labels."""
    candidates: list[Run | None] = [rankers.build_engine_run(data.pairs), data.uts, data.utsb, *data.systems]
    runs = [run for run in dict.fromkeys(candidates) if run is not None]
    if len(runs) < 2:
        raise Lacking("This needs two or more systems. Pool TREC runs into the study, or score it.")
    # Both views cover the same pairs, so that only the labels differ.
    gains = {"uts": data.compute_gains("uts", reference=False)}
    gains["utsb"] = data.compute_gains("utsb", reference=False).merge(gains["uts"][PAIR])
    queries = rankers.select_judged_queries(data, gains["uts"], runs, settings, reference=False)
    if queries.empty:
        raise Lacking("This needs queries that every system ranks and that are judged in both views.")
    measure = partial(measure_ranking, k=settings.depth, persistence=settings.p)
    measured = [[measure(run.ranking, gains[view]).loc[queries] for run in runs] for view in VIEWS]
    rbp = np.array([[scores["rbp"] for scores in view] for view in measured])  # view, system, query
    table = pd.DataFrame({"system": [run.name for run in runs], "queries": len(queries)})
    for view, means in zip(VIEWS, rbp.mean(axis=2), strict=True):
        table[view] = means
        table[f"{view}_place"] = table[view].round(9).rank(ascending=False, method="min").astype(int)
    table["residual"] = [scores["residual"].mean() for scores in measured[1]]

    holes = rankers.find_open_holes(runs, gains["uts"], queries, settings, settings.depth)
    hole_weights = compute_rbp_weights(holes, settings.p) / len(queries)
    swaps, undecided_count = [], 0
    for first, second in combinations(range(len(runs)), 2):
        deltas = rbp[:, first] - rbp[:, second]
        changes = hole_weights[:, first] - hole_weights[:, second]
        max_loss, max_gain = changes[changes < 0].sum(), changes[changes > 0].sum()
        if any(can_reverse(delta, delta + max_loss, delta + max_gain) for delta in deltas.mean(axis=1)):
            undecided_count += 1
        elif deltas.mean(axis=1).round(9).prod() < 0:
            is_significant = all(
                run_paired_t_test(delta, 0).p < significance.SIGNIFICANCE_LEVEL for delta in deltas
            )
            swaps.append((runs[first].name, runs[second].name, is_significant))
    tau = significance.bootstrap_queries(rbp.transpose(2, 0, 1), _compute_kendall_tau)
    swapped = pd.DataFrame(swaps, columns=["first", "second", "clear"])
    table = table.sort_values("utsb_place", kind="stable")
    return SystemOrder(table, tau, swapped, queries, undecided_count, len(holes))


def _compute_kendall_tau(totals: Floats) -> Floats:
    """Return tau-b between the two views, for a stack of totals by view and system."""
    signs = np.sign((totals[..., :, None] - totals[..., None, :]).round(6))
    concordance = (signs[:, 0] * signs[:, 1]).sum(axis=(1, 2))
    return np.asarray(concordance / np.sqrt(np.abs(signs).sum(axis=(2, 3)).prod(1)))
