"""Agreement between two label sets: on the pairs' grades, and on the conclusions about systems."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from analysis.stats import PAIR, Lacking
from analysis.stats.agreement import alpha, compute_kappas
from analysis.stats.run_scores import Floats
from analysis.stats.significance import Estimate
from analysis.stats.system_comparison import BETTER, NOT_SIGNIFICANT, WORSE

Grades = Mapping[tuple[str, str], int]  # by query id and document id

TOP_SYSTEM_COUNT = 10
CHANGES = ("kept", "lost", "gained", "reversed", "undecided")


def compare_grades(first: Grades, second: Grades, grade_counts: tuple[int, int]) -> dict[str, Any]:
    """Return the agreement on the pairs that both sets have. On different scales, only `confusion` is given.

    `confusion[i][j]` counts the pairs with grade i in `first` and grade j in `second`.
    """
    shared = sorted(first.keys() & second.keys())
    grades = np.array([[labels[key] for key in shared] for labels in (first, second)], dtype=int)
    confusion = np.zeros(grade_counts, dtype=int)
    np.add.at(confusion, tuple(grades), 1)
    figures = dict.fromkeys(["accuracy", "kappa", "weighted_kappa"], np.nan) | Estimate().to_columns("alpha")
    if shared and grade_counts[0] == grade_counts[1]:
        rows = pd.DataFrame(shared * 2, columns=PAIR)
        rows = rows.assign(assessor=np.repeat([0, 1], len(shared)), label=grades.ravel())
        kappas = compute_kappas(rows, "label", shared=1).iloc[0]
        figures |= {"accuracy": confusion.trace() / len(shared)}
        figures |= {"kappa": kappas["kappa"], "weighted_kappa": kappas["weighted"]}
        with suppress(Lacking):
            figures |= alpha(rows, "label").to_columns("alpha")
    return {"pairs": len(shared), **figures, "confusion": confusion.tolist()}


def compute_tau(first: Floats, second: Floats) -> float:
    """Return Kendall's tau-b between two lists of scores, or NaN if either is constant."""
    signs = [np.sign(np.subtract.outer(scores, scores).round(12)) for scores in (first, second)]
    scale = np.sqrt(np.abs(signs[0]).sum() * np.abs(signs[1]).sum())
    return float((signs[0] * signs[1]).sum() / scale) if scale else np.nan


def compute_top_tau(first: Floats, second: Floats) -> float:
    """Return tau among the TOP_SYSTEM_COUNT systems that are best by `first`."""
    top = np.argsort(-first, kind="stable")[:TOP_SYSTEM_COUNT]
    return compute_tau(first[top], second[top])


def classify_change(first: str, second: str) -> str:
    """Return which of CHANGES leads from the verdict `first` to `second`, or "" if neither is significant."""
    is_significant = first in (BETTER, WORSE), second in (BETTER, WORSE)
    if all(is_significant):
        return "kept" if first == second else "reversed"
    if not any(is_significant):
        return ""
    if NOT_SIGNIFICANT not in (first, second):
        return "undecided"
    return "lost" if is_significant[0] else "gained"
