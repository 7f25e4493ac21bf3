"""Measure runs per query, and test each run against the first."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.reporting.tables import ResultTable, format_interval, format_value
from analysis.stats.measures import MEASURES
from analysis.stats.significance import ClusteredSample, adjust_holm
from annotation.formats.trec import Ranking

Grades = Mapping[str, Mapping[str, float]]  # for each query's id, the grade of each judged document


def evaluate_runs(
    rankings: Mapping[str, Ranking],
    grades: Grades,
    measures: Sequence[str],
    out: str | None,
    caption: str,
    clusters: pd.DataFrame | None = None,
) -> list[dict[str, Any]]:
    """Return `compare_runs` for `rankings`, and write its tables to the directory `out` if it is given."""
    values = {name: measure_queries(ranking, grades, measures) for name, ranking in rankings.items()}
    rows = compare_runs(values, clusters)
    if out:
        write_tables(Path(out), rows, values, caption)
    return rows


def measure_queries(ranking: Ranking, grades: Grades, measures: Sequence[str]) -> pd.DataFrame:
    """Return each query's `measures`. A query without results scores 0."""
    rows = []
    for query, judged in grades.items():
        ranked = [judged.get(document, 0) for document, _ in ranking.get(query, [])]
        rows.append([MEASURES[measure](ranked, list(judged.values())) for measure in measures])
    return pd.DataFrame(rows, pd.Index(list(grades), name="query_id"), list(measures), dtype=float)


def compare_runs(
    values: Mapping[str, pd.DataFrame], clusters: pd.DataFrame | None = None
) -> list[dict[str, Any]]:
    """Return each run's means, with Holm-corrected paired tests against the first for each measure.

    `clusters` has the cluster columns of each query, if queries are not independent.
    """
    first, *others = values.values()
    sample = ClusteredSample(first.reset_index() if clusters is None else clusters)
    rows: list[dict[str, Any]] = [{"model": name, **table.mean().to_dict()} for name, table in values.items()]  # type: ignore[dict-item]
    for measure in first:
        tests = [sample.estimate_mean(other[measure] - first[measure]) for other in others]
        for row, test, adjusted in zip(rows[1:], tests, adjust_holm([test.p for test in tests]), strict=True):
            statistics = test.to_columns("difference") | {"p": test.p, "p_holm": adjusted}
            row.setdefault("against_first", {})[measure] = {key: float(x) for key, x in statistics.items()}
    return rows


def format_comparison(rows: list[dict[str, Any]], measures: Sequence[str]) -> list[str]:
    """Return the result of `compare_runs` as lines for a terminal."""
    lines = ["".join(f"{measure:<9}" for measure in measures).rstrip()]
    for row in rows:
        lines.append("".join(f"{row[measure]:<9.4f}" for measure in measures) + row["model"])
        for measure, test in row.get("against_first", {}).items():
            bounds = format_interval(test, "difference", "+.4f")
            p_value, difference = format_value(test["p_holm"], "p"), format_value(test["difference"], "+.4f")
            verdict = "too few queries to test" if pd.isna(test["p"]) else f"p {p_value}"
            details = f"95% interval {bounds}, {verdict}" if bounds else verdict
            lines.append(f"  {measure} against the first: {difference} ({details})")
    return lines


def write_tables(
    directory: Path, rows: list[dict[str, Any]], values: Mapping[str, pd.DataFrame], caption: str
) -> None:
    """Write comparison.csv, comparison.tex and queries.csv to `directory`."""
    flat = pd.json_normalize(rows, sep=" ").rename(columns=lambda name: name.removeprefix("against_first "))
    columns = {"model": ("Model", "")}
    for measure in next(iter(values.values())).columns:
        columns[measure] = (measure, ".4f")
        if len(rows) > 1:
            columns |= {f"{measure} difference": ("Δ", "+.4f"), f"{measure} p_holm": ("p, Holm", "p")}
    table = ResultTable("comparison", flat, columns)
    (directory / "comparison.csv").write_bytes(table.to_csv())
    (directory / "comparison.tex").write_text(table.to_latex(caption), encoding="utf-8")
    query_values = pd.concat(values, names=["model"]).reset_index()
    (directory / "queries.csv").write_bytes(ResultTable("queries", query_values, {}).to_csv())
