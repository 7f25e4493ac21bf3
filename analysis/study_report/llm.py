"""The `llm` section: an LLM as a third judge, beside the assessors and the ranker."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from analysis.reporting import charts
from analysis.reporting.blocks import COUNT_FORMAT, SHARE_FORMAT, ReportBlock
from analysis.reporting.phrases import (
    NO_VERDICT,
    TOO_FEW_QUERIES,
    describe_small_sample,
    format_estimate,
    format_p_value,
    format_points,
    format_with_interval,
)
from analysis.reporting.tables import ResultTable
from analysis.stats import PAIR, Lacking, ebm
from analysis.stats.llm_judge import summarise_changes
from analysis.stats.significance import MIN_QUERIES, SIGNIFICANCE_LEVEL, ClusteredSample, Estimate
from analysis.study_report import reactions
from analysis.study_report.agreement import MIN_PAIRS
from analysis.study_report.feature_tests import describe_feature, format_footnotes
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count, join_with_and

QUESTION = ReportQuestion("llm", "LLM", "How does an LLM judge, compared with assessors?")
_PAIR_COLUMN = {"pairs": ("Pairs", COUNT_FORMAT)}
_COMPARISON_NAMES = {
    "all": "LLM and an assessor, all pairs",
    "llm": "LLM and an assessor",
    "people": "Two assessors",
    "difference": "Difference",
}
_IMPORTANCE_NOTE = "Importance is a feature's mean absolute effect on the sign of the change, in an EBM."
# What each table's numbers are, for its LaTeX caption.
_TABLE_NOTES = {
    "benefit": "Shares of the LLM's pairs whose label, or rank for the ranker, changed after the page.",
    "directions": "Shares of the changes. An overestimate is a label or rank that fell after the page.",
    "agreement": "Cohen's kappa between single labels, plain and with quadratic weights.",
    "quotes": "Overlap between quotes and highlights, as the F1 over a page's characters.",
    "importances": _IMPORTANCE_NOTE,
    "adjusted_importances": f"{_IMPORTANCE_NOTE} The starting label or rank is allowed for.",
    "shapes": "Each feature's effect on the sign of the change, from the given value up to the next row's.",
}


def _describe_judge(context: ReportContext) -> str:
    """Return the sentence that names the label set, for a caption."""
    judge = context.judge_comparison.judge
    return f"LLM: the model-labelled set “{judge.name}”{f', by {judge.model}' if judge.model else ''}."


def _name_label_set(context: ReportContext, table: ResultTable) -> ResultTable:
    """Name the label set in the table's CSV and LaTeX files, which are read without the report."""
    title = f"{context.judge_comparison.judge.name} (model-labelled)"
    note = f"{_TABLE_NOTES[table.name]} {_describe_judge(context)}"
    return replace(table, rows=table.rows.assign(llm_labels=title), note=note)


def _link_changes(context: ReportContext) -> dict[str, str]:
    changes = context.judge_comparison.changes
    return context.create_link("llm_labelled", "Pairs with both of the LLM's labels", changes, "pair")


def _get_sign(estimate: Estimate) -> int:
    """Return the sign of a significant estimate, or else 0."""
    return (1 if estimate.value > 0 else -1) if estimate.p < SIGNIFICANCE_LEVEL else 0


def _tabulate_judges(context: ReportContext) -> pd.DataFrame:
    """Return `summarise_changes` of the LLM and, on the pairs that it judged, of the other judges."""
    changes, human = context.judge_comparison.changes, context.judge_comparison.human_changes
    groups = {("llm", "LLM"): changes}
    if 0 < len(shared := changes.merge(human[PAIR].drop_duplicates())) < len(changes):
        groups["llm_shared", "LLM, on the assessors' pairs"] = shared
    groups["people", "Assessors"] = human
    with suppress(Lacking):
        if context.comparison.names.is_page_effect:
            moves = context.comparison.rank_changes.merge(changes[PAIR])
            groups["ranker", "Ranker"] = moves.assign(change=moves["move"])
    return pd.DataFrame(
        {"judge": key, "name": name} | summarise_changes(rows)
        for (key, name), rows in groups.items()
        if len(rows)
    )


@QUESTION.register("How often it needs the page", needs_both_views=True)
def build_benefit_block(context: ReportContext) -> ReportBlock:
    """Report how often the page changed or confirmed the LLM's label."""
    comparison, rows = context.judge_comparison, _tabulate_judges(context)
    llm, human = rows.iloc[0], comparison.human_changes
    text = (
        f"The page changed the label of “{comparison.judge.name}” (model-labelled) in "
        f"{format_estimate(llm, 'changed', '.0%')} of {format_count(llm['pairs'], 'pair')}"
    )
    if pd.notna(llm["helped"]):
        text += f", and changed or confirmed it in {'at least ' * bool(llm['unknown'])}{llm['helped']:.0%}"
    text += f".{describe_small_sample(comparison.changes, 'pair')}"
    difference = Estimate()
    if len(human):
        excess = human["llm_change"].abs() - human["change"].abs()
        difference = ClusteredSample.weight_by_pair(human).estimate_mean(excess)
    if pd.notna(difference.p):
        verdict = ["less often than", "neither significantly more nor less often than", "more often than"]
        text += (
            f" On the same pairs it changes its label {verdict[_get_sign(difference) + 1]} assessors do: "
            f"{format_points(difference)}, {format_p_value(difference.p)}."
        )
    if truncated_count := int(comparison.changes["truncated"].sum()):
        text += f" It was sent only the start of {format_count(truncated_count, 'long page')}."
    measures = {"changed": "Changed", "helped": "Changed or confirmed"}
    columns = (
        {"name": ("Judge", "")} | _PAIR_COLUMN | {key: (name, SHARE_FORMAT) for key, name in measures.items()}
    )
    plotted = charts.stack_series(rows, measures, scale=100).dropna(subset="value")
    return ReportBlock(
        text,
        _name_label_set(
            context, ResultTable("benefit", rows.filter(regex="^(?!over|under|directions)"), columns)
        ),
        {"benefit": charts.build_dot_plot(plotted, "name", "value", "Per cent of pairs", series="series")},
        "Only pairs that the LLM judged are counted, each with the same weight. For the ranker, a change is "
        "a change of rank. “Confirmed” is the judge's own statement; an unchanged label without one counts "
        f"as unconfirmed. Lines are 95% intervals. {_describe_judge(context)}",
        _link_changes(context),
        {"changed_difference": difference._asdict(), "truncated": truncated_count},
    )


@QUESTION.register("Its overestimates and underestimates", needs_both_views=True)
def build_directions_block(context: ReportContext) -> ReportBlock:
    """Report the direction of each judge's changes."""
    changes, rows = context.judge_comparison.changes, _tabulate_judges(context)
    llm = rows.iloc[0]
    if pd.isna(llm["over"]):
        raise Lacking("The LLM changed no label after reading the page.")
    verdict = "Neither direction is significantly more common"
    if llm["directions_p"] < SIGNIFICANCE_LEVEL:
        verdict = f"Snippets more often led it to an {'over' if llm['over'] > 0.5 else 'under'}estimate"
    test = (
        TOO_FEW_QUERIES
        if pd.isna(llm["directions_p"])
        else f"{verdict} ({format_p_value(llm['directions_p'])})."
    )
    directions = {"over": "Overestimated", "under": "Underestimated"}
    rows = rows.dropna(subset="over").filter(regex="^(?!changed|helped|unknown)")
    columns = {"name": ("Judge", "")} | {key: (name, SHARE_FORMAT) for key, name in directions.items()}
    links: dict[str, str] = {}
    for key, mask in [("over", changes["change"] < 0), ("under", changes["change"] > 0)]:
        links |= context.create_link(f"llm_{key}", f"The LLM's {key}estimates", changes[mask], "pair")
    chart = charts.build_bar_chart(
        rows.rename(columns=lambda name: name.replace("over", "share")),
        "name",
        "Overestimates, of all changes",
    )
    return ReportBlock(
        f"Of the labels that the LLM changed, {format_estimate(llm, 'over', '.0%')} had been too high and "
        f"{llm['under']:.0%} too low. {test}",
        _name_label_set(context, ResultTable("directions", rows, columns)),
        {"directions": chart},
        "An overestimate is a label or, for the ranker, a rank that falls after the page. "
        + _describe_judge(context),
        links,
        {
            f"{key}estimated": int((changes["change"] == sign).sum())
            for key, sign in [("over", -1), ("under", 1)]
        },
    )


def _describe_agreement(rows: pd.DataFrame, name: str) -> str:
    """Return the sentence on the UTSB rows of `compare_agreement`, which are indexed by `comparison`."""
    by_comparison = rows.to_dict("index")
    overall = by_comparison["all"]
    if pd.isna(overall["weighted"]):
        return f"“{name}” (model-labelled) and the assessors always gave one grade, so kappa is undefined."
    text = (
        f"“{name}” (model-labelled) gives an assessor's grade in {overall['equal']:.0%} of "
        f"{format_count(overall['pairs'], 'pair')}; weighted kappa is "
        f"{format_estimate(overall, 'weighted', '.2f')}."
    )
    if "difference" not in rows.index:
        return f"{text} Comparing that with agreement between assessors needs an overlap of 2 or more."
    llm, people, difference = (by_comparison[key] for key in ["llm", "people", "difference"])
    if difference["pairs"] < MIN_PAIRS or pd.isna(difference["weighted_low"]):
        return (
            f"{text} {NO_VERDICT} against agreement between assessors: that needs {MIN_PAIRS} pairs with "
            f"overlap, from {MIN_QUERIES} queries that differ."
        )
    verdict = "neither significantly more nor less"
    if difference["weighted_low"] > 0 or difference["weighted_high"] < 0:
        verdict = "more" if difference["weighted"] > 0 else "less"
    return (
        f"By weighted kappa, “{name}” (model-labelled) agrees with assessors {verdict} than they agree with "
        f"each other: {llm['weighted']:z.2f} against {people['weighted']:z.2f} on "
        f"{format_count(difference['pairs'], 'pair')} with overlap, a difference of "
        f"{format_estimate(difference, 'weighted', '+.2f')}."
    )


@QUESTION.register("Its agreement with assessors")
def build_agreement_block(context: ReportContext) -> ReportBlock:
    """Report the LLM's agreement with assessors, against their agreement with each other."""
    comparison = context.judge_comparison
    rows = pd.concat([comparison.compare_agreement(view) for view in ["utsb", "uts"]], ignore_index=True)
    if rows.empty:
        raise Lacking(
            "This needs pairs that both the LLM and an assessor judged. The Systems page compares a model's "
            "labels with imported qrels."
        )
    prefixes = "" if context.is_one_step else rows["view"].str.upper() + ": "
    rows["name"] = prefixes + rows["comparison"].map(_COMPARISON_NAMES)
    columns = {"name": ("Judges", "")} | _PAIR_COLUMN | {"equal": ("Same grade", SHARE_FORMAT)}
    columns |= {"kappa": ("Kappa", ".2f"), "weighted": ("Weighted kappa", ".2f")}
    text = _describe_agreement(rows[rows["view"] == "utsb"].set_index("comparison"), comparison.judge.name)
    repeats_all = rows["pairs"] == rows.groupby("view")["pairs"].transform("max")
    rows = rows[~(repeats_all & (rows["comparison"] == "llm"))]
    plotted = rows[rows["comparison"] != "difference"].dropna(subset="weighted")
    shared = comparison.judgments.merge(context.data.judgments[PAIR].drop_duplicates())
    return ReportBlock(
        text,
        _name_label_set(context, ResultTable("agreement", rows, columns)),
        {"agreement": charts.build_dot_plot(plotted, "name", "weighted", "Weighted kappa")}
        if len(plotted)
        else {},
        ("" if context.is_one_step else "The sentence is about the labels after the page (UTSB). ")
        + "Each label is compared with one assessor's, not with an aggregate. Except for “all pairs”, the "
        "rows share the pairs with overlap. Weights are quadratic, and lines are 95% intervals. High "
        "agreement does not make a model's labels a safe substitute for scoring systems. "
        + _describe_judge(context),
        context.create_link("llm_shared", "Pairs that the LLM and assessors judged", shared, "pair"),
        {"labels": comparison.judge.name, "model": comparison.judge.model},
        summary=text,
    )


def _describe_quotes(overlaps: pd.DataFrame, llm: Any, difference: Estimate) -> str:
    text = (
        f"On {format_count(len(overlaps), 'page')} with both quotes and highlights, the LLM quotes part of "
        f"an assessor's highlights in {format_estimate(llm, 'touching', '.0%')} of cases. Their overlap is "
        f"{format_estimate(llm, 'overlap', '.0%')}, against {llm['chance']:.0%} by chance."
    )
    if pd.notna(difference.p):
        verdict = ["less than", "not significantly different from", "more than"][_get_sign(difference) + 1]
        text += (
            f" Where two assessors highlighted, it is {verdict} their overlap with each other: "
            f"{format_points(difference)}."
        )
    return text


@QUESTION.register("Its quotes and their highlights")
def build_quotes_block(context: ReportContext) -> ReportBlock:
    """Report whether the LLM quotes what assessors highlight."""
    comparison = context.judge_comparison
    overlaps = comparison.quote_overlaps
    comarked = overlaps.dropna(subset="people_overlap")
    groups = [("all", overlaps, ""), ("llm", comarked, ""), ("people", comarked, "people_")]
    table = []
    for key, pairs, prefix in groups if len(comarked) else groups[:1]:
        row = {"comparison": key, "name": _COMPARISON_NAMES[key], "pairs": len(pairs)}
        for measure in ["touching", "overlap"]:
            row |= ClusteredSample(pairs).estimate_share(pairs[prefix + measure]).to_columns(measure)
        table.append(row | {"chance": pairs[f"{prefix}chance"].mean()})
    rows = pd.DataFrame(table)
    difference = ClusteredSample(overlaps).estimate_mean(overlaps["overlap"] - overlaps["people_overlap"])
    text = _describe_quotes(overlaps, table[0], difference)
    if unmatched_count := int(comparison.judgments["unmatched_quotes"].sum()):
        text += f" This leaves out {format_count(unmatched_count, 'quote')} that the pages do not contain."
    columns = {"name": ("Judges", "")} | _PAIR_COLUMN | {"touching": ("Any overlap", SHARE_FORMAT)}
    columns |= {"overlap": ("Overlap (F1)", SHARE_FORMAT), "chance": ("By chance", SHARE_FORMAT)}
    plotted = rows.rename(columns=lambda name: name.replace("overlap", "share"))
    return ReportBlock(
        text,
        _name_label_set(context, ResultTable("quotes", rows, columns)),
        {"quotes": charts.build_bar_chart(plotted, "name", "Overlap (F1)")},
        "Overlap is the F1 over a page's characters. Diamonds mark chance: as many characters, at random. "
        "Except for “all pairs”, the rows share the pairs that two assessors highlighted. "
        f"{_describe_judge(context)}",
        context.create_link("llm_quoted", "Pairs with quotes and highlights", overlaps, "pair"),
        {"unmatched_quotes": unmatched_count, "overlap_difference": difference._asdict()},
    )


def _fit_models(context: ReportContext, adjusted: bool) -> dict[str, ebm.FittedEbm]:
    """Return the LLM's EBM, after those that the `reactions` section has fitted."""
    if adjusted not in context.llm_models:
        targets = ebm.build_label_targets(context.judge_comparison.changes, adjusted=adjusted)
        context.llm_models[adjusted] = ebm.fit_ebm(targets, context.data.pairs)
    return context.models.get(adjusted, ({}, ""))[0] | {"LLM": context.llm_models[adjusted]}


@QUESTION.register("What explains its changes", needs_both_views=True)
def build_importances_block(context: ReportContext, *, adjusted: bool = False) -> ReportBlock:
    """Report each feature's importance for the LLM's changes, beside the other judges'."""
    models, prefix = _fit_models(context, adjusted), "adjusted_" * adjusted
    fit, finding = models["LLM"].fit, "has no significant association with any feature"
    if significant := reactions.list_significant_features(models["LLM"]):
        finding = f"is associated with {join_with_and(map(describe_feature, significant), max_count=3)}"
    share = format_with_interval(fit, ".1%") if fit.low > 0 else "no significant share"
    table, figures = reactions.present_importances(context, models, prefix)
    caption = (
        "A top label can only fall, so these models explain only what the starting label or rank does not."
        if adjusted
        else "An explainable boosting machine (EBM) for each judge, on all of that judge's pairs. A "
        "significant feature exceeds the noise floor and also helps on held-out "
        f"queries.{format_footnotes(context.data)}"
    )
    return ReportBlock(
        f"How the LLM's labels change {finding}. On held-out queries the features explain {share} of it.",
        _name_label_set(context, table),
        figures,
        f"{caption} {_describe_judge(context)}",
        _link_changes(context),
        {f"{prefix}fit": fit.to_columns("r2") | {"pairs": models["LLM"].pairs}},
    )


@QUESTION.register("Each feature's shape", needs_both_views=True)
def build_shapes_block(context: ReportContext) -> ReportBlock:
    """Report each feature's shape function for the LLM, beside the other judges'."""
    table, figures = reactions.present_shapes(context, _fit_models(context, False), "")
    return ReportBlock(
        "Above zero, a judge's label or rank rises more for such results than on average; below zero, less.",
        _name_label_set(context, table),
        figures,
        "Bands show the variation between five fits, and grey bars where the data lie. "
        f"{_describe_judge(context)}",
        _link_changes(context),
        folded=True,
    )


QUESTION.register("Adjusted for the starting label", needs_both_views=True)(
    partial(build_importances_block, adjusted=True)
)
