"""Report blocks that compare rankers with their base: Table 2 and Figure 2 of Fan and others (2021)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.reporting import charts
from analysis.reporting.blocks import ReportBlock
from analysis.reporting.tables import ResultTable
from analysis.stats.seeds import ONE_SEED_NOTE
from analysis.stats.significance import MIN_QUERIES
from annotation.formats.errors import format_count, join_with_and
from ranking.probing.comparison import ProbeComparison

SCORE_FORMAT, CHANGE_FORMAT = ".2f", "+.2f"
_AXIS_TITLE = "Relative change (%)"


def build_change_blocks(comparison: ProbeComparison) -> Iterator[tuple[str, ReportBlock]]:
    """Yield the title and block of each comparison."""
    test_count = int(comparison.changes["p"].count()) if comparison.rankers else 0
    if comparison.rankers[1:]:
        yield "All rankers against the base", _build_overview_block(comparison)
    for number, (name, rows) in enumerate(_group_by_model(comparison.changes), 1):
        yield f"{name} against the base", _build_comparison_block(rows, f"ranker{number}", test_count)
    if len(rows := comparison.between):
        title = f"{rows['model'][0]} against {rows['against'][0]}"
        yield title, _build_comparison_block(rows, "between", int(rows["p"].count()))
    if len(comparison.sides):
        yield "The left and the right input", _build_sides_block(comparison)


def describe_changes(rows: pd.DataFrame) -> str:
    """Return a sentence on the significant changes of one model against another."""
    name, other = rows.iloc[0][["model", "against"]]
    if rows["p"].isna().all():
        return f"{name} cannot be tested against {other}. {_explain_untested(rows)}"
    significant = rows[rows["significant"]]
    clauses = [
        f"significantly {word} on {join_with_and(tasks)}"
        for word, sign in (("higher", 1), ("lower", -1))
        if len(tasks := significant["task_name"][sign * significant["change"] > 0])
    ]
    untested = rows["task_name"][rows["p"].isna()]
    note = (
        f" There is no test on {join_with_and(untested)}. {_explain_untested(rows)}" if len(untested) else ""
    )
    if not clauses:
        return f"{name} shows no significant change from {other}.{note}"
    return f"{name} differs from {other}: it is {', and '.join(clauses)}.{note}"


def _explain_untested(rows: pd.DataFrame) -> str:
    too_few = f"A test needs {MIN_QUERIES} test texts that differ."
    return ONE_SEED_NOTE if rows["single_seed"].any() else too_few


def _group_by_model(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(str(name), part) for name, part in rows.groupby("model", sort=False)] if len(rows) else []


def _build_overview_block(comparison: ProbeComparison) -> ReportBlock:
    table, columns, vocabulary = pd.DataFrame(), {"task_name": ("Task", "")}, None
    changes = comparison.changes
    for ranker, (name, model_rows) in zip(comparison.rankers, _group_by_model(changes), strict=True):
        rows = model_rows.reset_index(drop=True)
        table["task"], table["task_name"] = rows["task"], rows["task_name"]
        if ranker.vocabulary != vocabulary:  # Each vocabulary gives the base other data.
            table[f"{name}: base"], vocabulary = rows["before"], ranker.vocabulary
            columns[f"{name}: base"] = ("Base", SCORE_FORMAT)
        for column in ("score", "relative", "relative_low", "relative_high"):
            table[f"{name}: {column}"] = rows[column]
        table[f"{name}: clear"] = pd.Series(np.where(rows["change"] > 0, "rise", "fall")).where(
            rows["significant"]
        )
        columns |= {f"{name}: score": (name, SCORE_FORMAT), f"{name}: relative": ("Δ %", CHANGE_FORMAT)}
        columns[f"{name}: clear"] = ("Significant", "")
    count, test_count = int(changes["significant"].sum()), int(changes["p"].count())
    summary = (
        f"Of {format_count(test_count, 'tested comparison')} with {comparison.base.name}, "
        f"{count or 'none'} {'show' if count > 1 else 'shows'} a significant change."
    )
    return ReportBlock(
        summary if test_count else f"No comparison can be tested. {_explain_untested(changes)}",
        ResultTable("changes", table, columns),
        caption="Each score is on test, in the layer that did best on dev. Δ is in per cent of the base's "
        "score, with its 95% interval. Significant means a Bonferroni-corrected p-value below 0.05.",
    )


def _build_comparison_block(rows: pd.DataFrame, name: str, test_count: int) -> ReportBlock:
    other, model = rows.iloc[0][["against", "model"]]
    before, after = (other, model) if name == "between" else ("Base", "Ranker")
    columns = {"task_name": ("Task", ""), "before": (before, SCORE_FORMAT), "score": (after, SCORE_FORMAT)}
    columns |= {"relative": ("Δ %", CHANGE_FORMAT), "p_bonferroni": ("Corrected p-value", "p")}
    columns["significant"] = ("Significant", "")
    verdicts = rows["significant"].where(rows["p"].notna(), None)
    method = (
        " Lines are 95% intervals over test texts and the probes' seeds. Only the p-value is corrected, "
        f"by Bonferroni for {format_count(test_count, 'test')}."
    )
    return ReportBlock(
        describe_changes(rows),
        ResultTable(name, rows.assign(significant=verdicts), columns),
        {name: charts.build_dot_plot(rows, "task_name", "relative", _AXIS_TITLE)},
        f"Right of zero, the probe scores higher on {model} than on {other}.{method if test_count else ''}",
    )


def _build_sides_block(comparison: ProbeComparison) -> ReportBlock:
    trends = _group_by_model(comparison.trends)
    counts = [f"{rows['reverse'].sum()} for {name}" for name, rows in trends]
    significant_count = int(comparison.trends["clear"].sum())
    columns = {"task_name": ("Task", "")}
    table = trends[0][1][["task", "task_name"]].reset_index(drop=True)
    for name, rows in trends:
        for column in ("left", "right", "reverse", "clear"):
            table[f"{name}: {column}"] = rows[column].to_numpy()
        columns |= {f"{name}: {side}": (f"{name}, {side}", CHANGE_FORMAT) for side in ("left", "right")}
        columns[f"{name}: reverse"] = ("Reverse", "")
    figures = {
        f"sides{number}": charts.build_dot_plot(
            rows, "task_name", "relative", f"{name}: {_AXIS_TITLE.lower()}", series="side"
        )
        for number, (name, rows) in enumerate(_group_by_model(comparison.sides), 1)
    }
    return ReportBlock(
        f"Reverse trends among {format_count(len(table), 'single-text task')}: {join_with_and(counts)}. "
        f"In {significant_count or 'none'} of them are both changes significant.",
        ResultTable("sides", table, columns),
        figures,
        "The change against the base, in per cent, when a text is the query (left) and when it is the result "
        "(right). A trend is reverse where the signs differ. Noise alone reverses half of all trends.",
    )
