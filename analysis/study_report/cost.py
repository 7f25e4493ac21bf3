"""The `cost` section: assessor time, ranker tokens, and the order of systems."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from analysis.reporting import charts, phrases
from analysis.reporting.blocks import COUNT_FORMAT, JUDGMENT_COLUMN, ReportBlock
from analysis.reporting.phrases import NO_VERDICT, TOO_FEW_QUERIES, format_estimate
from analysis.reporting.tables import ResultTable, format_value
from analysis.stats import Lacking, cost
from analysis.stats.data import TIME_COLUMNS
from analysis.stats.rankers import VIEWS
from analysis.stats.significance import MIN_QUERIES, SIGNIFICANCE_LEVEL
from analysis.study_report import rankers
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count, join_with_and

QUESTION = ReportQuestion("cost", "Cost", "Is the page worth its cost?")
_TOKEN_AXIS = ("tokens", "Tokens per query")


@QUESTION.register("The assessors' time")
def build_time_block(context: ReportContext) -> ReportBlock:
    """Report the time spent on snippets and on pages."""
    rows, totals = cost.summarise_times(context.data.changes)
    text = f"Pages took {format_estimate(totals, 'page_share', '.0%')} of the time spent grading"
    if pd.notna(totals["seconds_per_revision"]):
        text += f": {format_estimate(totals, 'seconds_per_revision', ',.0f')} seconds for each changed label."
    else:
        text += ", and changed no label."
    timed = context.data.changes.dropna(subset=TIME_COLUMNS)
    text += phrases.describe_small_sample(timed, "judgment")
    steps = {"snippet_seconds": "Snippet", "page_seconds": "Page"}
    plotted = charts.stack_series(rows, steps)
    columns = {key: (f"{step}, seconds", ".1f") for key, step in steps.items()}
    return ReportBlock(
        text,
        ResultTable("times", rows, {"name": ("Benefit", "")} | JUDGMENT_COLUMN | columns),
        {"times": charts.build_dot_plot(plotted, "name", "value", "Mean seconds per label", series="series")},
        "Time on a page that was not needed had no benefit. Highlighting is not counted, and a step counts "
        f"for at most {cost.MAX_STEP_SECONDS // 60} minutes. Lines are 95% intervals.",
        context.create_link("timed", "Timed judgments", timed, "judgment"),
        totals,
    )


@QUESTION.register("The ranker's tokens")
def build_token_block(context: ReportContext) -> ReportBlock:
    """Report RBP against the tokens read, for each reading policy."""
    rows, rbp = cost.compare_reading_policies(context.comparison), f"RBP@{context.settings.depth}"
    summary = context.comparison.summary
    if summary["withheld"]:
        rows = rows.assign(delta_low=float("nan"), delta_high=float("nan"))
    no_bodies, all_bodies = rows.iloc[0], rows.iloc[-1]
    ratio, delta = all_bodies["tokens"] / no_bodies["tokens"], format_estimate(all_bodies, "delta", "+.2f")
    text = f"Reading every body costs the ranker {ratio:.1f} times the tokens"
    if summary["withheld"]:
        text += f". Its effect on {rbp} is unknown. {rankers.describe_withheld_verdict(summary)}"
    elif summary["queries"] < MIN_QUERIES:
        text += f". {NO_VERDICT} on its effect on {rbp}. {TOO_FEW_QUERIES}"
    elif context.comparison.names.is_trained_per_view:
        text += f". The two rankers' {rbp} differs by {delta}. {rankers.TRAINING_NOISE}"
    else:
        text += f", and changes {rbp} by {delta}."
    summary_text = text
    tags = rows["policy"].replace({"Snippets only": "Snippets", "All bodies": "All"}).str.removeprefix("Top ")
    # Reading the top few again adds to the cost of the snippets, so it is a separate line.
    tagged = rows.assign(tag=tags)
    plotted = [tagged.assign(chooser="Top k").iloc[:-1], tagged.assign(chooser="Random").iloc[[0, -1]]]
    values: dict[str, Any] = {}
    try:
        curves, model = cost.evaluate_query_selection(context.comparison)
    except Lacking as error:
        text += f" {error}"
    else:
        is_better = model["p"] < SIGNIFICANCE_LEVEL and model["advantage"] > 0
        verdict = "does better" if is_better else "does not do significantly better"
        text += (
            f" A model that picks the queries to read {verdict} than chance on held-out queries: "
            f"{format_value(model['advantage'], '+.2f')} on average, {phrases.format_p_value(model['p'])}."
        )
        untagged = curves.assign(tag="")
        plotted[1:1] = [untagged[untagged["chooser"] == "Model"]]
        plotted.append(untagged[untagged["chooser"] == "Oracle"])
        half = curves[curves["share"] == 0.5]
        policy = "Half of the queries: " + half["chooser"].str.lower()
        half = half[["tokens", "rbp"]].assign(policy=policy, delta=half["rbp"] - no_bodies["rbp"])
        rows = pd.concat([rows, half])
        values = {"choosing": model | {"curves": curves.to_dict("records")}}
    columns = {"policy": ("Bodies read", ""), "tokens": (_TOKEN_AXIS[1], COUNT_FORMAT), "rbp": (rbp, ".2f")}
    chart = charts.build_line_chart(pd.concat(plotted), "chooser", _TOKEN_AXIS, ("rbp", rbp))
    assumptions = rankers.describe_assumptions(context, [summary["withheld"]])
    note = f"Scores are {rbp}, out of 100. {rankers.describe_runs(context.data)} {assumptions}"
    rows, values["labels"] = rows.assign(labels=context.data.label_title), context.data.label_title
    return ReportBlock(
        text,
        ResultTable("policies", rows, columns | {"delta": ("Against snippets", "+.2f")}, note=note),
        {"policies": rankers.name_label_set(chart, context.data)},
        "Up and to the left is better. “Top k” reads every snippet, then the bodies of the best k, and "
        "reorders those. The other lines read all bodies for a growing share of queries, picked by a model "
        "that knows only the query, URLs, titles and snippets; at random; or by an oracle that knows the "
        f"outcome and so profits from luck too. {rankers.describe_label_set(context.data)}",
        rankers.OUTCOME_LINKS,
        values,
        summary=summary_text,
    )


def _describe_undecided_pairs(order: cost.SystemOrder) -> str:
    """Return the sentence on the pairs of systems whose order holes could reverse, or "" if none."""
    if not order.undecided_count:
        return ""
    pair_count = math.comb(len(order.table), 2)
    return (
        f"No verdict on {order.undecided_count:,} of {format_count(pair_count, 'pair')} of systems: judging "
        f"{format_count(order.hole_count, 'unjudged result')} could change their order."
    )


def _describe_system_order(order: cost.SystemOrder) -> str:
    system_count, swaps = len(order.table), order.swaps
    if len(order.queries) < MIN_QUERIES:
        return f"{NO_VERDICT} on the order of the {system_count} systems. {TOO_FEW_QUERIES}"
    pair_count = math.comb(system_count, 2)
    sentences, scope = [], f"the {system_count} systems"
    if order.undecided_count:
        sentences.append(_describe_undecided_pairs(order))
        scope = f"the other {format_count(pair_count - order.undecided_count, 'pair')}"
    if len(swaps):
        significant = [f"{first} against {second}" for first, second, _ in swaps[swaps["clear"]].to_numpy()]
        amount = f"{len(swaps):,}" if order.undecided_count else format_count(len(swaps), "pair")
        sentences.append(f"Snippet labels would reverse {amount} of {scope}.")
        if significant:
            sentences.append(f"The reversal is significant for {join_with_and(significant, max_count=3)}.")
        else:
            sentences.append("No reversal is significant under both labels.")
    elif not order.undecided_count:
        sentences.append(f"Snippet labels and page labels put no two of {scope} in opposite orders.")
    elif order.undecided_count < pair_count:
        sentences.append(f"Snippet labels and page labels agree on {scope}.")
    if system_count > 2 and pd.notna(order.tau.value):
        assumption = ", with unjudged results counted as not relevant" * bool(order.undecided_count)
        tau = phrases.format_with_interval(order.tau, ".2f")
        sentences.append(f"Kendall's tau between the orders is {tau}{assumption}.")
    return " ".join(sentences)


@QUESTION.register("The order of systems")
def build_system_order_block(context: ReportContext) -> ReportBlock:
    """Report whether UTS and UTSB labels put the systems in the same order."""
    order = cost.compare_system_orders(context.data, context.settings)
    rows, rbp = order.table, f"RBP@{context.settings.depth}"
    plotted = pd.concat(rows.assign(rbp=rows[view], labels=f"{view.upper()} labels") for view in VIEWS)
    columns = {"system": ("System", "")}
    for view in VIEWS:
        columns |= {view: (f"By {view.upper()} labels", ".2f"), f"{view}_place": ("Rank", COUNT_FORMAT)}
    columns["residual"] = ("Residual", ".1f")
    chart = charts.build_dot_plot(plotted, "system", "rbp", rbp, series="labels", zero=False)
    label_note = f"Label set: {context.data.human_title}, as unrounded mean grades."
    note = f"Scores are {rbp}, out of 100. {label_note} {_describe_undecided_pairs(order)}"
    return ReportBlock(
        _describe_system_order(order),
        ResultTable("systems", rows.assign(labels=context.data.human_title), columns, note=note.strip()),
        {"systems": replace(chart, note="Label set: human")},
        f"{rbp} on the {format_count(len(order.queries), 'query')} that all systems rank and that have both "
        "labels. If the order holds, the cheaper snippet labels would have sufficed for these systems. "
        + label_note,
        context.create_link("systems", "Queries on which the systems are compared", order.queries.to_frame()),
        {"tau": order.tau.to_columns("tau"), "swaps": order.swaps.to_dict("records")}
        | {"undecided_system_pairs": order.undecided_count, "unjudged": order.hole_count},
    )
