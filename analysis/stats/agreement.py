"""Krippendorff's alpha, Cohen's kappa and disagreement, from query_id, doc_id, assessor and labels."""

from typing import Literal

import krippendorff
import numpy as np
import pandas as pd
from scipy import sparse

from analysis.stats import PAIR, Lacking
from analysis.stats.significance import Estimate, Floats, bootstrap_queries

MeasurementLevel = Literal["ordinal", "nominal", "interval"]
MEASUREMENT_LEVELS: tuple[MeasurementLevel, ...] = ("ordinal", "nominal", "interval")
MIN_SHARED_PAIRS = 10  # pairs that two assessors both judged, for a kappa


def _tabulate_labels(judgments: pd.DataFrame, column: str) -> tuple[Floats, Floats]:
    """Return the value counts of each pair with overlap, and the coincidence matrix of each query.

    The domain is every integer from the lowest label to the highest, used or not.
    """
    rows = judgments.loc[judgments[column].notna(), [*PAIR, column]]
    rows = rows[rows.duplicated(PAIR, keep=False)]
    if rows.empty:
        raise Lacking("No pair has this label from two assessors. Agreement needs an overlap of 2 or more.")
    values = (rows[column] - rows[column].min()).to_numpy(dtype=int)
    if not values.any():
        raise Lacking("Every label is the same, so agreement cannot be told from chance.")
    units = rows.groupby(PAIR).ngroup().to_numpy()
    counts = sparse.coo_array((np.ones(len(rows)), (units, values))).toarray()
    queries = np.empty(len(counts), dtype=int)
    queries[units] = pd.factorize(rows["query_id"], sort=True)[0]
    to_query = sparse.csr_array((1 / (counts.sum(axis=1) - 1), (queries, np.arange(len(counts)))))
    identity = np.eye(counts.shape[1])
    matrix_rows = [to_query @ (counts[:, [value]] * (counts - row)) for value, row in enumerate(identity)]
    return counts, np.stack(matrix_rows, axis=1)


def _compute_alpha(counts: Floats, level: MeasurementLevel = "ordinal") -> float:
    domain = np.arange(counts.shape[1])
    return float(krippendorff.alpha(value_counts=counts, value_domain=domain, level_of_measurement=level))


def compute_resampled_alphas(matrices: Floats, level: MeasurementLevel = "ordinal") -> Floats:
    """Return alpha for a stack of coincidence matrices, which the `krippendorff` package does not accept."""
    totals = matrices.sum(axis=-1)
    positions = totals.cumsum(axis=-1) - totals / 2 if level == "ordinal" else np.arange(totals.shape[-1])
    distance = (positions[..., :, None] - positions[..., None, :]) ** 2
    if level == "nominal":
        distance = distance > 0
    observed = (matrices * distance).sum(axis=(-2, -1))
    expected = (totals[..., :, None] * totals[..., None, :] * distance).sum(axis=(-2, -1))
    return np.asarray(1 - (totals.sum(axis=-1) - 1) * observed / expected)


def alpha(judgments: pd.DataFrame, column: str, level: MeasurementLevel = "ordinal") -> Estimate:
    """Return the `krippendorff` package's alpha of `column`, with a bootstrap interval over queries."""
    counts, matrices = _tabulate_labels(judgments, column)
    estimate = bootstrap_queries(matrices, lambda totals: compute_resampled_alphas(totals, level))
    return estimate._replace(value=_compute_alpha(counts, level))


def compute_alphas(judgments: pd.DataFrame, column: str) -> dict[str, float]:
    """Return ordinal `alpha` with its bounds, and the `nominal` and `interval` alphas."""
    counts, _ = _tabulate_labels(judgments, column)
    others: dict[str, float] = {level: _compute_alpha(counts, level) for level in MEASUREMENT_LEVELS[1:]}
    return alpha(judgments, column).to_columns("alpha") | others


def estimate_alpha_difference(judgments: pd.DataFrame) -> Estimate:
    """Return the UTSB labels' alpha minus the UTS labels', on the judgments that have both."""
    both = judgments.dropna(subset=["uts_label", "utsb_label"])
    counts, matrices = zip(
        *(_tabulate_labels(both, f"{view}_label") for view in ["uts", "utsb"]), strict=True
    )
    size = max(matrix.shape[1] for matrix in matrices)
    padded = np.stack([np.pad(m, [(0, 0), *[(0, size - m.shape[1])] * 2]) for m in matrices], axis=1)
    estimate = bootstrap_queries(padded, lambda totals: np.diff(compute_resampled_alphas(totals))[:, 0])
    return estimate._replace(value=_compute_alpha(counts[1]) - _compute_alpha(counts[0]))


def compute_kappas(judgments: pd.DataFrame, column: str, *, shared: int = MIN_SHARED_PAIRS) -> pd.DataFrame:
    """Return Cohen's kappa, plain and quadratically weighted, for assessors with `shared` pairs in common.

    It is NaN where both assessors always gave the same single label.
    """
    rows = judgments[judgments[column].notna()]
    if rows.empty:
        return pd.DataFrame(columns=["first", "second", "pairs", "kappa", "weighted"])
    assessor_codes, names = pd.factorize(rows["assessor"], sort=True)
    labels = rows[column].to_numpy(dtype=int)
    size = labels.max() + 1
    cells = rows.groupby(PAIR).ngroup(), assessor_codes * size + labels
    indicators = sparse.csr_array((np.ones(len(rows)), cells))
    joint = (indicators.T @ indicators).tocoo()
    (first, label), (second, other_label) = (np.divmod(at.astype(int), size) for at in joint.coords)
    pair_codes, pair_index = np.unique(first * len(names) + second, return_inverse=True)
    first, second = np.divmod(pair_codes, len(names))
    is_eligible = (np.bincount(pair_index, joint.data) >= shared) & (first < second)
    kept = is_eligible[pair_index]
    tables = np.zeros((is_eligible.sum(), size, size))
    tables[(is_eligible.cumsum() - 1)[pair_index[kept]], label[kept], other_label[kept]] = joint.data[kept]

    pairs = tables.sum(axis=(1, 2))
    expected = tables.sum(axis=2)[:, :, None] * tables.sum(axis=1)[:, None, :] / pairs[:, None, None]
    distances = np.subtract.outer(np.arange(size), np.arange(size)) ** 2
    with np.errstate(invalid="ignore"):
        plain, weighted = (
            1 - (tables * w).sum((1, 2)) / (expected * w).sum((1, 2)) for w in (distances > 0, distances)
        )
    name_columns = {"first": names[first[is_eligible]], "second": names[second[is_eligible]]}
    return pd.DataFrame(name_columns | {"pairs": pairs.astype(int), "kappa": plain, "weighted": weighted})


def compute_disagreement(judgments: pd.DataFrame, keys: list[str]) -> pd.Series[float]:
    """Return the mean absolute difference between two of a pair's UTSB labels; NaN if it has only one."""
    labels = judgments[keys].assign(label=judgments["utsb_label"].astype(float)).sort_values("label")
    by_pair = labels.groupby(keys, observed=True)["label"]
    size = by_pair.transform("size")
    # In sorted order, a label is the larger in each gap to those before it, and the smaller in the rest.
    gaps = labels["label"] * (2 * by_pair.cumcount() - size + 1)
    labels["gap"] = gaps / (size * (size - 1) / 2)
    return labels.groupby(keys, observed=True)["gap"].sum(min_count=1)
