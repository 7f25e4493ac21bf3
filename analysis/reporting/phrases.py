"""Formatting of estimates and p-values for report sentences."""

from typing import Any

import pandas as pd

from analysis.reporting.tables import format_interval, format_value
from analysis.stats.significance import MIN_QUERIES, Estimate
from annotation.formats.errors import format_count

TOO_FEW_QUERIES = f"An interval or a test needs {MIN_QUERIES} queries that differ."
NO_VERDICT = "Too little data for a verdict"


def format_estimate(row: Any, key: str, format_spec: str) -> str:
    """Format `row[key]`, followed by its interval if it has one."""
    interval = format_interval(row, key, format_spec)
    return format_value(row[key], format_spec) + (f" ({interval})" if interval else "")


def format_with_interval(estimate: Estimate, format_spec: str) -> str:
    """Format an `Estimate` as `format_estimate` formats a row."""
    return format_estimate(estimate.to_columns("value"), "value", format_spec)


def format_points(estimate: Estimate) -> str:
    """Format a difference of two shares in percentage points."""
    return format_with_interval(Estimate(*(100 * value for value in estimate[:3])), "+.1f") + " points"


def format_p_value(p: float) -> str:
    """Return "p = 0.012" or "p < 0.001"."""
    return f"p {format_value(p, 'p')}" if p < 0.001 else f"p = {format_value(p, 'p')}"


def describe_small_sample(rows: pd.DataFrame, unit: str) -> str:
    """Return a sentence to append if `rows` come from fewer than MIN_QUERIES queries, or else ""."""
    if (query_count := rows["query_id"].nunique()) >= MIN_QUERIES:
        return ""
    sample = f"{format_count(len(rows), unit)} of {format_count(query_count, 'query')}"
    return f" This rests on only {sample}, so it has no interval."
