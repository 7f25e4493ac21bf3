"""Report blocks on individual models: scores and baselines, scores by layer, and data sizes."""

from collections.abc import Iterator

import pandas as pd

from analysis.reporting import charts
from analysis.reporting.blocks import COUNT_FORMAT, ReportBlock
from analysis.reporting.phrases import format_estimate
from analysis.reporting.tables import ResultTable
from annotation.formats.errors import format_count, join_with_and
from ranking.probing.change_blocks import SCORE_FORMAT
from ranking.probing.comparison import ProbeComparison
from ranking.probing.config import RANDOM_MODEL
from ranking.probing.results import LEFT

_MAX_RANKERS_PER_FIGURE = 3  # rankers in one figure, beside the base
_BASELINES = {  # the heading and the description of each column
    "majority": ("Majority", "always gives one label"),
    "by_word": ("Per-word majority", "gives each word its commonest label"),
    "random": ("Random weights", "is the same probe on an untrained encoder"),
    "control": ("Control", "is its score on random word labels, which it can only memorise"),
    "selectivity": ("Selectivity", "is the score minus the control score"),
}


def build_score_blocks(comparison: ProbeComparison) -> Iterator[tuple[str, ReportBlock]]:
    """Yield the title and block of each section."""
    yield "Scores and baselines", _build_baselines_block(comparison)
    yield "Layer by layer", _build_layers_block(comparison)
    yield "Data and settings", _build_data_block(comparison)


def _select_main_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["side"] == LEFT) & (rows["model"] != RANDOM_MODEL)]


def _get_task_columns(comparison: ProbeComparison) -> dict[str, tuple[str, str]]:
    filtered = {"vocabulary": ("Vocabulary", "")} if any(comparison.data["vocabulary"]) else {}
    return {"task_name": ("Task", "")} | filtered


def _build_baselines_block(comparison: ProbeComparison) -> ReportBlock:
    all_rows, base = _select_main_rows(comparison.scores), comparison.base.name
    rows = all_rows[all_rows["model"] == base]
    if len(rows) == 1:
        row = rows.iloc[0]
        score = format_estimate(row, "score", SCORE_FORMAT)
        text = f"On {row['task_name']}, the {row['measure']} of {base} is {score}, in layer {row['layer']}."
    else:
        win_count = int((rows["score"] > rows["majority"]).sum())
        text = f"{base} beats the majority baseline in {win_count} of {format_count(len(rows), 'probe')}."
    if len(unconverged := all_rows["task_name"][~all_rows["settled"]].unique()):
        text += f" Dev was still improving on {join_with_and(unconverged)}: more epochs may score higher."
    columns = _get_task_columns(comparison) | {"model": ("Model", ""), "measure": ("Measure", "")}
    columns |= {"layer": ("Layer", COUNT_FORMAT), "score": ("Score", SCORE_FORMAT)}
    caption = "Scores run from 0 to 100, with 95% intervals."
    for name, (heading, description) in _BASELINES.items():
        if rows[name].notna().any():
            columns[name] = (heading, SCORE_FORMAT)
            caption += f" {heading} {description}."
    ordered = pd.concat([rows, all_rows[all_rows["model"] != base]])
    return ReportBlock(text, ResultTable("scores", ordered, columns, max(len(rows), 16)), caption=caption)


def _build_layers_block(comparison: ProbeComparison) -> ReportBlock:
    rows, figures = _select_main_rows(comparison.layers), dict[str, charts.ChartSpec]()
    for key, task_rows in rows.groupby(["task", "vocabulary", "measure"], sort=False):
        task, vocabulary, measure = map(str, key)
        base, *rankers = task_rows["model"].unique()
        for start in range(0, len(rankers) or 1, _MAX_RANKERS_PER_FIGURE):
            name = f"{task.lower().replace(' ', '_')}_layers"
            name += f"_{len(figures) + 1}" * (name in figures)
            title = f"{task_rows['task_name'].iloc[0]}, {measure}{f' ({vocabulary})' if vocabulary else ''}"
            models = [base, *rankers[start : start + _MAX_RANKERS_PER_FIGURE]]
            figures[name] = charts.build_layer_chart(
                task_rows[task_rows["model"].isin(models)], "model", title
            )
    columns = _get_task_columns(comparison) | {"model": ("Model", ""), "layer": ("Layer", COUNT_FORMAT)}
    columns |= {"dev": ("Dev", SCORE_FORMAT), "score": ("Test", SCORE_FORMAT), "chosen": ("Chosen", "")}
    # A long table is only offered as a file, since the figures show the same values.
    is_short = len(comparison.layers) == len(rows) <= 25
    columns |= {} if is_short else {"side": ("Input", "")}
    return ReportBlock(
        "",
        ResultTable("layers", comparison.layers, columns, 25 * is_short),
        figures,
        "The score on test in each layer, from the embeddings (0) up. The dot is the layer that dev chose.",
        folded=len(figures) > 6,
    )


def _build_data_block(comparison: ProbeComparison) -> ReportBlock:
    suite, rows = comparison.suite, comparison.data
    settings = suite.settings
    probe = f"An MLP of {settings.hidden:,} units" if settings.hidden else "A linear probe"
    text = (
        f"{probe} on each layer, with {format_count(suite.seed_count, 'seed')}: Adam at {settings.rate:g}, "
        f"batches of {settings.batch:,} sentences, at most {format_count(settings.epochs, 'epoch')}, "
        f"patience {settings.patience}. The encoder's precision is {settings.precision}."
    )
    if len(cosine_tasks := rows["task_name"][rows["train_texts"] == 0].unique()):
        text += (
            f" Without training data, a cosine threshold replaces the probe on {join_with_and(cosine_tasks)}."
        )
    headings = {"train_texts": "Train", "dev_texts": "Dev", "test_texts": "Test"}
    headings |= {"test_targets": "Test targets", "labels": "Labels", "duplicates": "Duplicates"}
    columns = _get_task_columns(comparison) | {
        name: (title, COUNT_FORMAT) for name, title in headings.items()
    }
    caption = (
        "Texts with a label, after any cap and filter. Duplicates are the texts that were removed from "
        "train or dev, before any cap, because a later split has them too."
    )
    return ReportBlock(text, ResultTable("data", rows, columns), caption=caption)
