"""The effect of each intervention, with a test that takes both the queries and the seeds as samples."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.stats.seeds import compare_over_seeds, estimate_detectable_effect
from analysis.stats.significance import SIGNIFICANCE_LEVEL, Floats, add_significance, run_paired_t_test
from ranking.interventions.config import PLAIN
from ranking.labellers import FACTORS


def estimate_effect(differences: Floats, family: int = 1) -> dict[str, float]:
    """Test `differences`, of shape (queries, seeds).

    `p_queries` is the paired t-test over queries, which ignores the variance between seeds.
    `detectable` is what the test would find with 80% power, as the strictest of `family` tests by Holm.
    """
    estimate = compare_over_seeds(differences)
    return estimate.to_columns("difference") | {
        "p": estimate.p,
        "p_queries": run_paired_t_test(differences.mean(1), np.zeros(len(differences))).p,
        "detectable": estimate_detectable_effect(differences, SIGNIFICANCE_LEVEL / family),
    }


def compute_effects(result: dict[str, Any]) -> pd.DataFrame:
    """Return a row for the plain ranker and one for each intervention, tested as one family."""
    rankers: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for trial in result["trials"]:
        rankers.setdefault((FACTORS.get(trial["factor"], ""), trial["method"]), []).append(trial)
    plain, rows = _pivot_by_seed(rankers["", PLAIN]), []
    for (factor, method), trials in rankers.items():
        values = _pivot_by_seed(trials).loc[plain.index, plain.columns]
        row = {"task": result["task"], "measure": result["measure"], "factor": factor, "method": method}
        row |= {"value": values.to_numpy().mean(), "seed_deviation": values.mean().std()}
        row["ranking_weight"] = np.array([trial["weight"] for trial in trials], dtype=float).mean()
        rows.append(row | (estimate_effect((values - plain).to_numpy(), len(rankers) - 1) if factor else {}))
    table = add_significance(pd.DataFrame(rows))
    base = plain.to_numpy().mean() or np.nan
    return table.assign(change=table["difference"] / base, detectable_change=table["detectable"] / base)


def build_query_table(result: dict[str, Any]) -> pd.DataFrame:
    """Return the measure for each ranker, seed and query."""
    rows = [
        (result["task"], FACTORS.get(trial["factor"], ""), trial["method"], trial["seed"], query, value)
        for trial in result["trials"]
        for query, value in trial["values"].items()
    ]
    return pd.DataFrame(rows, columns=["task", "factor", "method", "seed", "query_id", "value"])


def _pivot_by_seed(trials: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame({trial["seed"]: trial["values"] for trial in trials})
