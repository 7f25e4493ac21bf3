"""The scores of each search configuration over time, on today's labels."""

from collections.abc import Sequence
from datetime import datetime
from itertools import cycle
from typing import Any

import numpy as np
lazy from matplotlib import dates
lazy from matplotlib.axes import Axes

from analysis.reporting import charts
from analysis.reporting.svg import wrap_label
from analysis.stats.system_comparison import evaluate_runs
from analysis.systems.comparison import add_score_columns, build_qrels
from analysis.systems.config import ComparisonOptions
from analysis.systems.runs import System
from annotation.formats.errors import format_list, quote_value
from annotation.label_sets.loading import load_labels
from annotation.models import Study
from annotation.sampling.waves import find_unlabelled_pairs
from annotation.search.engines.results import list_configurations, list_engine_runs
from jobs.errors import InputError

DEFAULT_RUN_LIMIT = 52  # for each configuration: a year of weekly searches
_STYLES = [(charts.BLUE, "o-"), (charts.ORANGE, "s--"), (charts.GREY, "D:"), (charts.GREEN, "^-.")]


def compute_history(
    study: Study, options: ComparisonOptions, run_limit: int = DEFAULT_RUN_LIMIT
) -> dict[str, Any]:
    """Score the newest `run_limit` runs of each configuration in `options.runs`, or of all, oldest first.

    Only the queries that all those runs sent are scored, so a growing query set cannot look like a trend.
    """
    systems = _select_runs(study, options.runs, run_limit)
    labels = load_labels(study, options.labels, view=options.view, aggregate=options.aggregate)
    if find_unlabelled_pairs(study, labels):
        raise InputError(
            f"The labels in {labels.title} are only a sample, so scores over time would be too low. Compare "
            "the runs for estimates, or choose other labels."
        )
    labelled = {query_key for query_key, _ in labels.grades}
    answered = [labelled.intersection(system.list_query_keys()) for system in systems]
    if not (query_keys := set.intersection(*answered)):
        cause = (
            "The runs have no labelled query in common"
            if any(answered)
            else "No query of the runs has a label yet"
        )
        raise InputError(f"{cause} in the label set {labels.title}.")
    measures = options.parse_measures()
    evaluation = evaluate_runs(
        [system.iter_doc_keys for system in systems], build_qrels(labels, query_keys), measures
    )
    rows: list[dict[str, Any]] = [
        {"configuration": run.configuration, "run": run.name, "created_at": run.created_at.isoformat()}
        for run in filter(None, (system.run for system in systems))
    ]
    add_score_columns(rows, evaluation)
    omitted_count = len(set.union(*answered)) - len(query_keys)
    notes = [f"Labelled queries left out because only some runs sent them: {omitted_count:,}."] * bool(
        omitted_count
    )
    return {
        "labels": labels.title,
        "label_names": list(labels.names),
        "measures": [measure.name for measure in measures],
        "query_count": len(query_keys),
        "runs": rows,
        "notes": notes,
    }


def _select_runs(study: Study, names: Sequence[str], run_limit: int) -> list[System]:
    known = list_configurations(study)
    if not known:
        raise InputError(f"Study {study.slug} has no runs of a search engine yet.")
    if run_limit < 1:
        raise InputError(f"--last must be >= 1; got {run_limit}.")
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"There is no configuration {quote_value(unknown[0])}. The study has {format_list(known)}."
        )
    engine_runs = list_engine_runs(study)
    runs = {run for name in names or known for run in engine_runs.filter(configuration=name)[:run_limit]}
    return [System(run.name, run) for run in sorted(runs, key=lambda run: (run.created_at, run.pk))]


def render_history_chart(history: dict[str, Any]) -> str:
    """Return SVG of the first measure over time, with a line and 95% intervals for each configuration."""
    measure, rows = history["measures"][0], history["runs"]
    names = list(dict.fromkeys(row["configuration"] for row in rows))

    def plot(axes: Axes) -> None:
        handles = []
        for name, (colour, style) in zip(names, cycle(_STYLES)):
            points = [row for row in rows if row["configuration"] == name]
            times = dates.date2num([datetime.fromisoformat(row["created_at"]) for row in points])
            mean, low, high = (
                np.array([row[measure + end] for row in points], float) for end in ("", "_low", "_high")
            )
            axes.vlines(times, low, high, color=colour, alpha=0.35, linewidth=2)
            handles += axes.plot(times, mean, style, color=colour, linewidth=2, markersize=6)
        start, end = axes.dataLim.intervalx
        margin = max(0.05 * (end - start), 1 / 24)  # days
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        axes.set(
            xlim=(start - margin, end + margin),
            xlabel="Time of the search (UTC)",
            ylabel=wrap_label(measure, 30),
        )
        axes.grid(axis="y")
        axes.figure.legend(
            handles, [wrap_label(name, 20) for name in names], loc="outside upper left", ncols=2
        )

    return charts.render_chart(
        charts.ChartSpec(plot, 250 + 15 * len(names)), wrap_label(f"Labels: {history['labels']}", 60)
    )
