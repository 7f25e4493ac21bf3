"""Explainable boosting machines (Lou and others, 2013) of the change in labels and ranks with the page."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from interpret.glassbox import ExplainableBoostingRegressor

from analysis.features import QUERY_FEATURES, get_feature_names
from analysis.stats import PAIR, SEED, Lacking, significance
from analysis.stats.significance import SIGNIFICANCE_LEVEL, ClusteredSample, Estimate, Floats

FOLD_COUNT = 5
MIN_QUERIES, MIN_PAIRS = 10, 50
DECOY_COUNT = 3  # random features of each level, query and pair
START = "start"
# Bags share most of their queries, so they differ less than new studies would.
_BAG_INFLATION = np.sqrt((FOLD_COUNT - 2) / 2 * FOLD_COUNT / (FOLD_COUNT - 1))
_T_QUANTILE = special.stdtrit(FOLD_COUNT - 1, 1 - SIGNIFICANCE_LEVEL / 2)
OPTIONS = {
    "interactions": 0,
    "max_bins": 32,
    "learning_rate": 0.1,
    "smoothing_rounds": 15,
    "max_rounds": 100,
    "early_stopping_rounds": 10,
    "min_samples_leaf": 10,
}


@dataclass(frozen=True)
class ShapeFunction:
    """A step function: `scores[i]` holds from `cuts[i - 1]` up to `cuts[i]`."""

    cuts: Floats
    scores: Floats
    errors: Floats  # half the width of a 95% band

    def evaluate(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the scores and errors at `values`."""
        steps = self.cuts.searchsorted(values, side="right")
        return self.scores[steps], self.errors[steps]


@dataclass(frozen=True)
class FittedEbm:
    importances: pd.DataFrame  # feature, importance, floor, trend, p, p_holm, significant
    shapes: dict[str, ShapeFunction]
    fit: Estimate  # R² on held-out queries
    pairs: int


def assign_query_folds(queries: pd.Series[str] | pd.Index[str]) -> Any:
    """Return each row's fold. The rows of one query share a fold."""
    codes, names = pd.factorize(queries, sort=True)
    return (np.random.default_rng(SEED).permutation(len(names)) % FOLD_COUNT)[codes]


def build_label_targets(changes: pd.DataFrame, *, adjusted: bool) -> pd.DataFrame:
    """Return a row for each pair, or each pair and UTS label. Averaging does not change the squared loss."""
    keys = [*PAIR, START] if adjusted else PAIR
    rows = changes.assign(start=changes["uts_label"], weight=ClusteredSample.weight_by_pair(changes).weights)
    return rows.groupby(keys, as_index=False).agg(target=("change", "mean"), weight=("weight", "sum"))


def build_rank_targets(moves: pd.DataFrame, *, adjusted: bool) -> pd.DataFrame:
    """Return a row for each pair, whose `target` is the sign of its rank change."""
    return moves[[*PAIR, START] if adjusted else PAIR].assign(target=moves["move"], weight=1.0)


def fit_ebm(rows: pd.DataFrame, pairs: pd.DataFrame) -> FittedEbm:
    """Regress `target` on the pair's features, after subtracting the mean for its `start` if it has one.

    Each of five bags trains on three folds of queries, stops early on a fourth and is tested on the fifth, so
    one fit gives the model, its bands and its held-out R².
    """
    pair_count = len(rows.drop_duplicates(PAIR))
    if pair_count < MIN_PAIRS or rows["query_id"].nunique() < MIN_QUERIES:
        raise Lacking(f"A model needs at least {MIN_PAIRS} pairs from {MIN_QUERIES} queries.")
    if START in rows:
        # Boosting would spread the effect of the start over correlated features, so it is removed first.
        sums = rows.assign(target=rows["target"] * rows["weight"]).groupby(START)[["target", "weight"]].sum()
        baseline = rows[START].map(sums["target"] / sums["weight"])
        rows = rows.assign(target=(rows["target"] - baseline).round(12))
    if rows["target"].nunique() < 2:
        raise Lacking("The page changed every pair in the same way, so there is nothing to explain.")
    features, decoys = get_feature_names(pairs), _generate_decoys(pairs)
    rows = rows.merge(pd.concat([pairs[[*PAIR, *features]], decoys], axis=1))
    names = [name for name in [*features, START, *decoys] if name in rows and rows[name].nunique() > 1]
    values, target, weights = (rows[columns].to_numpy(dtype=float) for columns in (names, "target", "weight"))

    fold = assign_query_folds(rows["query_id"])
    roles = np.array([0, -1] + [1] * (FOLD_COUNT - 2), dtype=np.int8)  # test, validation, training
    options: dict[str, Any] = OPTIONS | {"outer_bags": FOLD_COUNT, "n_jobs": 1, "random_state": SEED}
    regressor = ExplainableBoostingRegressor(feature_types=["continuous"] * len(names), **options)
    bags = roles[(fold[:, None] - np.arange(FOLD_COUNT)) % FOLD_COUNT]
    regressor.fit(values, target, sample_weight=None if np.allclose(weights, 1) else weights, bags=bags)

    shapes, contributions, held_out = {}, {}, {}
    residual = target - regressor.bagged_intercept_[fold]
    for name, column, (cuts,), scores in zip(
        names, values.T, regressor.bins_, regressor.bagged_scores_, strict=True
    ):
        bins = np.where(np.isnan(column), 0, cuts.searchsorted(column, side="right") + 1)
        residual = residual - scores[fold, bins]
        scores = scores - np.average(scores[:, bins], axis=1, weights=weights)[:, None]
        contributions[name], held_out[name] = scores.mean(axis=0)[bins], scores[fold, bins]
        errors = scores.std(axis=0) * _BAG_INFLATION * _T_QUANTILE
        shapes[name] = ShapeFunction(cuts, scores.mean(axis=0)[1:-1], errors[1:-1])

    sample = ClusteredSample(rows, weights)
    importance = {name: np.average(np.abs(contributions[name]), weights=weights) for name in names}
    table = []
    for name in features:
        level = "query" if name in QUERY_FEATURES else "pair"
        row = {"feature": name, "floor": max(importance[f"{level} decoy {n}"] for n in range(DECOY_COUNT))}
        if name in names:
            held_out_gain = sample.estimate_mean(held_out[name] * (residual + held_out[name]))
            trend = compute_correlation(rows[name].rank(), contributions[name])
            row |= {"importance": importance[name], "trend": trend, "p": _compute_one_sided_p(held_out_gain)}
        table.append(row)
    columns = ["feature", "importance", "floor", "trend", "p"]
    tests = significance.add_significance(pd.DataFrame(table, columns=columns))
    tests["significant"] &= tests["importance"] > tests["floor"]

    means = [np.average(target[fold != k], weights=weights[fold != k]) for k in range(FOLD_COUNT)]
    unexplained = (target - np.take(means, fold)) ** 2
    explained = sample.estimate_ratio(unexplained - residual**2, unexplained)
    shapes = {name: shapes[name] for name in features if name in shapes}
    return FittedEbm(tests, shapes, explained, pair_count)


def compare_label_and_rank_changes(
    changes: pd.DataFrame, moves: pd.DataFrame
) -> tuple[pd.DataFrame, Estimate]:
    """Return the joint shares of delta label and delta rank, and mean delta rank for raised minus lowered."""
    rows = changes[[*PAIR, "assessor", "change"]].merge(moves)
    if rows.empty:
        raise Lacking("This needs pairs that have both labels and a score in both runs.")
    sample = ClusteredSample.weight_by_pair(rows)
    rows["share"] = sample.weights / sample.weights.sum()
    cells = rows.groupby(["change", "move"])["share"].sum()
    full_index = pd.MultiIndex.from_product([[-1, 0, 1]] * 2, names=cells.index.names)
    difference = sample.estimate_difference(rows["move"], rows["change"] > 0, rows["change"] < 0)
    return cells.reindex(full_index, fill_value=0).reset_index(), difference


def compute_correlation(first: Any, second: Any) -> float:
    """Return Pearson's r over the rows where both are known; NaN if either is constant."""
    table = pd.DataFrame({"first": np.asarray(first), "second": np.asarray(second)})
    return float(table.corr().to_numpy()[0, 1])


def _compute_one_sided_p(held_out_gain: Estimate) -> float:
    """Return the p-value that a shape is unrelated to the other features' held-out residuals.

    Each of two folds is used to predict the other, which doubles the variance under the null hypothesis.
    """
    score = -special.ndtri(held_out_gain.p / 2) * np.sign(held_out_gain.value)
    return float(special.ndtr(-score / np.sqrt(2)))


def _generate_decoys(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return random features for the noise floor, at both levels: query features can memorise queries."""
    rng = np.random.default_rng(SEED)
    codes, queries = pd.factorize(pairs["query_id"])
    by_query = {f"query decoy {n}": rng.random(len(queries))[codes] for n in range(DECOY_COUNT)}
    by_pair = {f"pair decoy {n}": rng.random(len(pairs)) for n in range(DECOY_COUNT)}
    return pd.DataFrame(by_query | by_pair, index=pairs.index)
