"""The summary, tables and figures of an experiment, which has one result for each retrieval task."""

from typing import Any

import pandas as pd

from analysis.reporting import charts
from analysis.reporting.blocks import COUNT_FORMAT, SHARE_FORMAT, SIGNIFICANCE_COLUMNS, ReportBlock
from analysis.reporting.phrases import TOO_FEW_QUERIES
from analysis.reporting.tables import ResultTable, format_value
from analysis.stats.seeds import ONE_SEED_NOTE
from annotation.formats.errors import format_count, join_with_and
from ranking.interventions.config import METHODS, PLAIN
from ranking.labellers import FACTORS

Result = dict[str, Any]

_UNTAGGED = {"O", "no", "(none)"}
_EXCLUSION_REASONS = {
    "left_out": "Test queries left out, since their texts have one label or the model had seen them",
    "left_for_test": "Training queries left out, since the test data have them too",
}
_VALUE_FORMAT, _DELTA_FORMAT = ".3f", "+.3f"


def build_blocks(tasks: list[tuple[Result, pd.DataFrame]]) -> dict[str, ReportBlock]:
    """Return the blocks by title, given each task's result and effects."""
    blocks = {
        f"Every intervention on {result['task']} retrieval": _build_task_block(result, rows)
        for result, rows in tasks
    }
    results, rows = [result for result, _ in tasks], pd.concat([rows for _, rows in tasks], ignore_index=True)
    # The paper's choices, where they were run.
    factor = next(name for name in ["Keyword", *FACTORS.values()] if name in set(rows["factor"]))
    method = next(name for name in ["parameter", *METHODS] if name in set(rows["method"]))
    method_rows, factor_rows = (
        rows[rows["factor"].isin(["", factor])],
        rows[rows["method"].isin([PLAIN, method])],
    )
    return blocks | {
        f"The methods, with {factor}": _build_summary_block(method_rows, "method", 3),
        f"The factors, by {method}": _build_summary_block(factor_rows, "factor", 4),
        "The labellers": _build_labellers_block(results),
        "What was run": ReportBlock(" ".join(map(_describe_training, results))),
    }


def describe_effects(result: Result, rows: pd.DataFrame) -> str:
    """Return sentences on a task's significant effects and on the detectable effect size."""
    plain, tested = rows.iloc[0], rows.iloc[1:]
    text = f"On {result['task']} retrieval, the plain ranker has {plain['measure']} {plain['value']:.3f}. "
    if tested["p"].isna().all():
        reason = ONE_SEED_NOTE if result["plan"]["seeds"] == 1 else TOO_FEW_QUERIES
        return f"{text}Nothing can be tested. {reason}"
    for verb, sign in [("help", 1), ("harm", -1)]:
        significant = tested[tested["significant"] & (sign * tested["difference"] > 0)]
        largest = significant.sort_values("difference", key=abs, ascending=False).to_dict("records")
        if names := [
            f"{_format_name(row)} ({format_value(row['difference'], _DELTA_FORMAT)})" for row in largest
        ]:
            text += f"{join_with_and(names, max_count=3)} significantly {verb}{'' if names[1:] else 's'}. "
    if not tested["significant"].any():
        text += "No intervention significantly changes that. "
    if len(detectable := tested.loc[~tested["significant"], "detectable"].dropna()):
        bounds = dict.fromkeys(format_value(end, _VALUE_FORMAT) for end in detectable.agg(["min", "max"]))
        text += f"Where none is significant, an effect below {' to '.join(bounds)} may have been missed."
    return text.strip()


def _format_name(row: Any) -> str:
    return f"{row['factor']} by {row['method']}" if row["factor"] else "Plain"


def _build_task_block(result: Result, rows: pd.DataFrame) -> ReportBlock:
    measure, seeds = result["measure"], result["plan"]["seeds"]
    tested = rows["factor"] != ""
    verdicts = rows["significant"].where(rows["p"].notna(), None)
    named = rows.assign(name=rows.apply(_format_name, axis=1), significant=verdicts)
    columns = {"name": ("Ranker", ""), "value": (measure, _VALUE_FORMAT)}
    columns["difference"] = ("Difference", _DELTA_FORMAT)
    columns |= SIGNIFICANCE_COLUMNS | {"detectable": ("Detectable", _VALUE_FORMAT)}
    figure = charts.build_dot_plot(
        rows[tested], "factor", "difference", f"Difference in {measure}", series="method"
    )
    method = (
        "Lines are 95% intervals, not corrected. The test is paired by query and seed, with Holm's "
        "correction. The detectable difference is the one found with 80% power."
    )
    return ReportBlock(
        "",
        ResultTable(result["task"], named, columns),
        {result["task"]: figure},
        f"Right of zero, an intervention scored higher. Values are means over "
        f"{format_count(result['queries'], 'query')} and {format_count(seeds, 'seed')}. "
        f"{ONE_SEED_NOTE if seeds == 1 else method}",
    )


def _build_summary_block(rows: pd.DataFrame, row_key: str, table_number: int) -> ReportBlock:
    """Return a table with a row for each value of `row_key`, and columns for each task."""
    rows = rows.assign(name=[name[0].upper() + name[1:] for name in rows[row_key].replace("", PLAIN)])
    parts, columns = [], {"name": (row_key.capitalize(), "")}
    for task, task_rows in rows.groupby("task", sort=False):
        task_columns = {
            "value": (f"{task_rows['measure'].iloc[0]}, {task}", _VALUE_FORMAT),
            "change": ("Change", "+.1%"),
            "p_holm": SIGNIFICANCE_COLUMNS["p_holm"],
            "detectable_change": ("Detectable", SHARE_FORMAT),
        }
        parts.append(task_rows.set_index("name")[list(task_columns)].add_prefix(f"{task}_"))
        columns |= {f"{task}_{name}": column for name, column in task_columns.items()}
    return ReportBlock(
        "",
        ResultTable(f"table-{table_number}", pd.concat(parts, axis=1).reset_index(), columns),
        caption=f"Table {table_number} of Fan and others (2021). The change, and the smallest change "
        "detectable with 80% power, are relative to the plain ranker's value. Each p-value is corrected for "
        "all interventions on its task.",
    )


def _build_labellers_block(results: list[Result]) -> ReportBlock:
    rows = pd.DataFrame(
        {"factor": FACTORS[labeller["factor"]], "task": result["task"]}
        | {name: labeller.get(name) for name in ("name", "words", "measure", "score")}
        | {"tagged": _compute_tagged_share(labeller["tags"])}
        for result in results
        for labeller in result["labellers"]
    )
    columns = {"factor": ("Factor", "")} | ({"task": ("Task", "")} if results[1:] else {})
    columns |= {"name": ("Labeller", ""), "words": ("Training words", COUNT_FORMAT)}
    columns |= {"measure": ("Measure", ""), "score": ("On dev", ".1f")}
    columns["tagged"] = ("Words tagged", SHARE_FORMAT)
    text = "The retrieval data are model-labelled, so an intervention is only as good as its labeller."
    if len(unused := rows.loc[rows["tagged"] == 0, "factor"].unique()):
        text += f" No word was tagged for {join_with_and(unused)}, so those results are uninformative."
    return ReportBlock(
        text,
        ResultTable("labellers", rows, columns),
        caption="Dev is the factor's own data, which also chose the checkpoint. The last column is the share "
        "of words in the test pairs that got a tag.",
    )


def _compute_tagged_share(counts: dict[str, int]) -> float:
    return sum(count for tag, count in counts.items() if tag not in _UNTAGGED) / max(1, sum(counts.values()))


def _describe_training(result: Result) -> str:
    settings, plan, pairs = result["settings"], result["plan"], result["pairs"]
    text = (
        f"Each {result['task']} ranker started from {result['base']} and had "
        f"{format_count(settings['epochs'], 'epoch')} of {result['epoch_pairs']:,} pairs, from "
        f"the {pairs:,} of {result['source']}, in batches of {settings['batch']}, with the "
        f"{settings['loss']} loss at a rate of {settings['rate']:g}."
    )
    if any(trial["method"] == "parameter" for trial in result["trials"]):
        count, rate = min(plan["factor_samples"] or pairs, pairs), plan["factor_rate"]
        text += f" A parameter intervention first learnt the tags of {count:,} pairs at {rate:g}."
    return text + "".join(
        f" {reason}: {result[name]:,}." for name, reason in _EXCLUSION_REASONS.items() if result[name]
    )
