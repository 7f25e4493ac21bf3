"""The report of an intervention experiment: its JSON, page blocks and files."""

from typing import Any

import pandas as pd

from analysis.reporting.tables import ResultTable
from jobs.progress import Progress
from ranking.interventions.blocks import Result, build_blocks, describe_effects
from ranking.interventions.effects import build_query_table, compute_effects
from ranking.reports import RenderedReport, render_report


def build_intervention_report(results: list[Result], progress: Progress) -> RenderedReport:
    """Return the report on `results`, which has one result for each retrieval task."""
    tasks = [(result, compute_effects(result)) for result in results]
    content: dict[str, Any] = {"answer": " ".join(describe_effects(*task) for task in tasks), "tasks": {}}
    for result, rows in tasks:
        metadata = {name: value for name, value in result.items() if name != "trials"}
        rankers = rows.drop(columns=["task", "measure"]).to_dict("records")
        content["tasks"][result["task"]] = metadata | {"rankers": rankers}
    report = render_report("interventions", content, list(build_blocks(tasks).items()), progress)
    values = pd.concat(map(build_query_table, results))
    report.files.append(("queries.csv", ResultTable("queries", values, {}).to_csv()))
    return report
