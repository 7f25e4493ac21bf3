"""The `rankers` section: the comparison of the UTS run with the UTSB run."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.reporting import charts, phrases
from analysis.reporting.blocks import COUNT_FORMAT, SIGNIFICANCE_COLUMNS, ReportBlock
from analysis.reporting.phrases import NO_VERDICT, TOO_FEW_QUERIES, format_estimate
from analysis.reporting.tables import ResultTable
from analysis.stats import PAIR
from analysis.stats.data import Data
from analysis.stats.holes import HOLE_DEPTH
from analysis.stats.run_names import RunNames
from analysis.study_report.feature_tests import build_feature_test_block
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count, join_with_and

QUESTION = ReportQuestion(
    "rankers",
    "Run comparison",
    "When does the ranker need the page?",
    defaults={"rbp": [], "features": []},
    comparison_text="How does “{second}” compare with “{first}”?",
)
OUTCOME_LINKS = {"Improved queries": "outcome=improved&sort=gain"}
OUTCOME_LINKS["Degraded queries"] = "outcome=degraded&sort=loss"
_SHARE_COLUMNS = {"improved": ("Improved", ".0%"), "degraded": ("Degraded", ".0%")}
TRAINING_NOISE = (
    "Each view's ranker was trained separately, so the difference includes the variation between seeds "
    "and is not evidence about the page alone."
)
_NDCG_NOTE = "The gain of nDCG is the grade."
_COLUMN_NOTE = (
    "Differences are tested by a paired t-test over queries. Improved and Degraded are shares of the queries."
)
_HOLE_EFFECTS = {
    "reversible": "cancel or reverse the difference",
    "underestimated": "make the difference significant",
}


def describe_design(data: Data) -> str:
    """Return a sentence that identifies the two rankers."""
    assert data.uts and data.utsb
    if not data.run_names.is_page_effect:
        return f"{data.run_names.mismatch} Their difference says nothing about the page."
    if not (data.uts.model and data.utsb.model):
        return f"The run “{data.uts.name}” stands for UTS, and “{data.utsb.name}” for UTSB."
    if data.uts.model == data.utsb.model:
        return f"This is one model, {data.uts.model}, given two inputs; the paper trained one for each view."
    return f"Each view has a ranker of its own: {data.uts.model} and {data.utsb.model}."


def describe_label_set(data: Data) -> str:
    """Return the sentence that names the label set on which the runs are scored."""
    if data.reference.empty:
        return (
            f"Label set: {data.human_title}, as each pair's unrounded mean grade or its ruling, so scores "
            "can differ from those on whole grades."
        )
    return f"Label set: {data.reference_title}, graded 0 to {data.reference_grades - 1}."


def describe_runs(data: Data) -> str:
    """Return the sentence that names the two runs, for a table that is read without the report."""
    assert data.uts and data.utsb
    if not data.run_names.is_page_effect:
        return f"The difference is “{data.run_names.second}” minus “{data.run_names.first}”."
    models = " and ".join(dict.fromkeys(filter(None, [data.uts.model, data.utsb.model])))
    name = data.uts.ranking_name or f"“{data.uts.name}” and “{data.utsb.name}”"
    source = f" ({models})" if models and models != name else ""
    views = "the URL, title and snippet (UTS) or also the body (UTSB)"
    return f"Runs: {name}{source}, reading {views}."


def _describe_rbp(context: ReportContext) -> str:
    return f"RBP is out of 100, with persistence {context.settings.p:g}."


def describe_withheld_verdict(row: Any) -> str:
    """Return the sentence for a row of a comparison whose `withheld` is set."""
    if row["withheld"] == "seed_noise":
        return "No verdict: training the UTS ranker with another seed makes as large a difference."
    holes = format_count(row["unjudged"], "unjudged result")
    return f"No verdict: judging {holes} could {_HOLE_EFFECTS[row['withheld']]}."


def _describe_holes(context: ReportContext, k: int) -> str:
    """Say which run has the holes at cut-off `k`, and what the user can do about them."""
    comparison, depth = context.comparison, min(k, HOLE_DEPTH)
    holes, names = comparison.find_holes(k=k), comparison.names
    first, second = (holes <= depth).sum() / len(comparison.queries["utsb"])
    text = (
        f"On average {first:.2g} of the top {depth} of “{names.first}” and {second:.2g} of the top {depth} "
        f"of “{names.second}” are unjudged."
    )
    if unpooled_count := int((~holes.index.isin(context.data.pairs.set_index(PAIR).index)).sum()):
        text += f" To be judged, {format_count(unpooled_count, 'result')} must first be imported as pairs."
    return f"{text} If unjudged means not relevant, as in sparse qrels, state that in the report options."


def _build_columns(names: RunNames, format_spec: str) -> dict[str, tuple[str, str]]:
    columns = {"uts": (names.first, format_spec), "utsb": (names.second, format_spec)}
    return columns | {"delta": ("Difference", f"+{format_spec}")} | SIGNIFICANCE_COLUMNS | _SHARE_COLUMNS


def describe_assumptions(context: ReportContext, withheld: Iterable[str]) -> str:
    """Return the note of a table that compares the runs, given its rows' `withheld` values."""
    causes, prefix = set(withheld), "Unjudged results count as not relevant"
    sentences = {
        describe_label_set(context.data): True,
        f"{prefix}.": context.settings.unjudged_not_relevant,
        f"{prefix}, and a difference that they could change has no verdict.": causes & _HOLE_EFFECTS.keys(),
        TRAINING_NOISE: context.comparison.names.is_trained_per_view,
        "A difference no larger than a second seed's has no verdict.": "seed_noise" in causes,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _build_table(
    name: str,
    rows: pd.DataFrame,
    columns: dict[str, tuple[str, str]],
    context: ReportContext,
    measure_note: str,
) -> ResultTable:
    """Add the count of holes if there are any and, for the CSV file, the label set and separate runs."""
    names = context.comparison.names
    if rows["unjudged"].any():
        columns = columns | {"unjudged": ("Unjudged", COUNT_FORMAT)}
    if not names.is_page_effect:
        rows = rows.assign(uts_run=names.first, utsb_run=names.second)
    sentences = [describe_runs(context.data), _COLUMN_NOTE, describe_assumptions(context, rows["withheld"])]
    note = " ".join([measure_note, *sentences])
    return ResultTable(name, rows.assign(labels=context.data.label_title), columns, note=note)


def name_label_set(chart: charts.ChartSpec, data: Data) -> charts.ChartSpec:
    """Return `chart` with the name of the runs' label set in its corner."""
    return replace(chart, note=f"Label set: {'human' if data.reference.empty else data.reference_title}")


def _plot_deltas(rows: pd.DataFrame, title: str, data: Data) -> charts.ChartSpec:
    labels = rows["name"].mask(rows["withheld"] != "", rows["name"] + " (no verdict)")
    return name_label_set(charts.build_dot_plot(rows.assign(name=labels), "name", "delta", title), data)


def _describe_verdict(row: Any, measure: str, format_spec: str, names: RunNames) -> str:
    measure = f"{measure}@{row['k']}"
    before, after = f"{row['uts']:{format_spec}}", f"{row['utsb']:{format_spec}}"
    change = f"{measure} goes from {before} to {after}"
    values = f"{measure} is {before} for “{names.first}” and {after} for “{names.second}”"
    if row["withheld"]:
        assumption = "With them counted as not relevant, " * (row["withheld"] in _HOLE_EFFECTS)
        return f"{describe_withheld_verdict(row)} {assumption}{values}."
    if not row["improved"] and not row["degraded"]:
        if names.is_page_only:
            return f"The page changes no query's {measure}, which is {before}."
        return f"No query's {measure} changes {names.transition}. It is {before}."
    if pd.isna(row["p"]):
        return f"{NO_VERDICT}: {values}. {TOO_FEW_QUERIES}"
    delta = format_estimate(row, "delta", f"+{format_spec}")
    test = f"{delta}, corrected {phrases.format_p_value(row['p_holm'])}"
    sign = int(np.sign(row["delta"])) if row["significant"] else 0
    if names.is_page_only:
        verdict = {1: "helps", -1: "hurts", 0: "makes no significant difference to"}[sign]
        return f"The page {verdict} the ranker: {change}, or {test}."
    verdict = ["scores lower than", "does not differ significantly from", "scores higher than"][sign + 1]
    if names.is_trained_per_view:
        text = f"The UTSB ranker {verdict} the UTS ranker: {change}, or {test}."
        return f"{text} {TRAINING_NOISE}" if sign else text
    return f"“{names.second}” {verdict} “{names.first}”: {values}, a difference of {test}."


def _build_measure_block(
    context: ReportContext, key: str, name: str, format_spec: str
) -> tuple[ReportBlock, Any]:
    """Return a measure's block, and the row that its sentence describes."""
    rows, names = context.comparison.compare_measure(key), context.comparison.names
    label_names = rows["truth"].str.upper() if context.data.reference.empty else context.data.reference_title
    rows["name"] = f"{name}@" + rows["k"].astype(str) + ", " + label_names + " labels"
    columns = {"name": ("Measure and labels", ""), "queries": ("Queries", COUNT_FORMAT)}
    columns |= {"engine": ("Engine", format_spec)} if rows["engine"].notna().any() else {}
    columns |= _build_columns(names, format_spec)
    if key == "rbp":
        columns["uts_residual"] = (f"Residual, {names.first}", ".1f")
        columns["utsb_residual"] = (f"Residual, {names.second}", ".1f")
    last = rows.iloc[-1]
    return ReportBlock(
        _describe_verdict(last, name, format_spec, names),
        _build_table(key, rows, columns, context, _describe_rbp(context) if key == "rbp" else _NDCG_NOTE),
        {key: _plot_deltas(rows, f"{name}, {names.difference}", context.data)},
        links={title: link + f"&measure={key}" * (key != "rbp") for title, link in OUTCOME_LINKS.items()},
        values={"labels": context.data.label_title},
    ), last


@QUESTION.register("Rank-biased precision")
def build_rbp_block(context: ReportContext) -> ReportBlock:
    """Report the difference in RBP, with what the comparison omits."""
    block, row = _build_measure_block(context, "rbp", "RBP", ".2f")
    data, comparison = context.data, context.comparison
    if row["withheld"] in _HOLE_EFFECTS:
        block.text += f" {_describe_holes(context, row['k'])}"
    else:
        queries = format_count(row["queries"], "query")
        block.text += f" Of {queries}, {row['improved']:.0%} improved and {row['degraded']:.0%} degraded."
    gains = comparison.gains["utsb"].merge(comparison.pairs[PAIR])
    left_out = {"queries": data.pairs["query_id"].nunique() - row["queries"]}
    left_out["pairs"] = len(data.pairs) - len(comparison.pairs)
    if left_out["queries"]:
        reason = "unjudged" if context.settings.includes_partly_judged else "not fully judged"
        omitted = format_count(left_out["queries"], "query")
        block.text += f" The comparison leaves out {omitted}, {reason} or not in both runs."
    notes = [describe_design(data)]
    if context.settings.unjudged_not_relevant:
        notes.append("Unjudged results are stated to be not relevant.")
    elif context.settings.partly_judged:
        notes.append("Partly judged queries are included, so check the residuals.")
    if left_out["pairs"]:
        notes.append(f"Left out for lack of a page or a score: {format_count(left_out['pairs'], 'pair')}.")
    notes.append(describe_label_set(data))
    if data.reference.empty and comparison.queries["uts"].empty:
        notes.append("Scores under UTS labels need queries whose results all have one.")
    direction = "the page helps" if comparison.names.is_page_only else f"“{comparison.names.second}” is ahead"
    block.caption = (
        f"Right of zero, {direction}. RBP is out of 100, with persistence {context.settings.p:g}. The "
        "residual is the most that unjudged results and ranks past k could add. Lines are 95% intervals. "
        f"{' '.join(notes)}"
    )
    reference_count = 0 if data.reference.empty else len(gains)
    block.values |= {"design": notes[0], "left_out": left_out, "reference_labels": reference_count}
    block.values["page_effect"] = comparison.names.is_page_effect
    block.values["trained_per_view"] = comparison.names.is_trained_per_view
    return block


@QUESTION.register("nDCG")
def build_ndcg_block(context: ReportContext) -> ReportBlock:
    """Report the difference in nDCG."""
    block, _ = _build_measure_block(context, "ndcg", "nDCG", ".3f")
    block.caption = (
        "The same comparison by nDCG, with the grade as the gain, as trec_eval has it. "
        f"{describe_label_set(context.data)}"
    )
    return block


def _list_segments(rows: pd.DataFrame) -> str:
    return f"{join_with_and(rows['name'].str.lower())} queries"


def _describe_segments(rows: pd.DataFrame, names: RunNames) -> str:
    significant = rows[rows["significant"]]
    verbs = ("helps", "hurts") if names.is_page_only else ("higher", "lower")
    sides = {verbs[0]: significant.query("delta > 0"), verbs[1]: significant.query("delta < 0")}
    findings = ", and ".join(f"{verb} on {_list_segments(side)}" for verb, side in sides.items() if len(side))
    sentences = []
    withheld = rows[rows["withheld"] != ""]
    if findings and names.is_page_only:
        sentences.append(f"The page significantly {findings}.")
    elif findings:
        sentences.append(f"Compared with “{names.first}”, “{names.second}” scores {findings}.")
    elif rows["p"].notna().any():
        sentences.append(f"No {'tested ' * (not withheld.empty)}segment shows a significant difference.")
    elif withheld.empty:
        sentences.append(f"No segment can be tested yet. {TOO_FEW_QUERIES}")
    causes = {False: "unjudged results could change it", True: "another seed makes as large a difference"}
    for is_seed_noise, group in withheld.groupby(withheld["withheld"] == "seed_noise"):
        sentences.append(f"No verdict on {_list_segments(group)}: {causes[bool(is_seed_noise)]}.")
    return " ".join(sentences)


@QUESTION.register("By segment")
def build_segments_block(context: ReportContext) -> ReportBlock:
    """Report the difference in RBP for each segment of queries."""
    rows, names = context.comparison.compare_segments(), context.comparison.names
    rows = rows.assign(link="segment=" + rows["segment"] + "&outcome=compared")
    columns = {"name": ("Segment", ""), "queries": ("Queries", COUNT_FORMAT)}
    title = f"RBP@{context.settings.depth}, {names.difference}"
    measure_note = f"Scores are RBP@{context.settings.depth} under UTSB labels. {_describe_rbp(context)}"
    return ReportBlock(
        _describe_segments(rows, names),
        _build_table("segments", rows, columns | _build_columns(names, ".2f"), context, measure_note),
        {"segments": _plot_deltas(rows[rows["queries"] > 0], title, context.data)},
        "Under UTSB labels. Long queries have more characters than this study's median. That one segment "
        "is significant and another is not does not show that they differ: the features below test that. "
        + describe_label_set(context.data),
        values={"labels": context.data.label_title},
    )


@QUESTION.register("Features of improved and degraded queries")
def build_features_block(context: ReportContext) -> ReportBlock:
    """Report the features of improved queries against degraded ones."""
    comparison = context.comparison
    scope = "" if comparison.names.is_page_effect else f" {comparison.names.transition}"
    prefix = f"Against queries that degraded{scope}, improved ones lean towards"
    groups = ("Improved", "Degraded")
    block = build_feature_test_block(context.data, comparison.compare_features(), groups, prefix)
    block.values["labels"] = context.data.label_title
    block.caption += f" {describe_label_set(context.data)}"
    block.figures = {name: name_label_set(chart, context.data) for name, chart in block.figures.items()}
    assert block.table
    scope_note = f"Queries are grouped by their change of RBP@{context.settings.depth}."
    note = f"{scope_note} {describe_runs(context.data)} {describe_label_set(context.data)}"
    block.table = replace(
        block.table, rows=block.table.rows.assign(labels=context.data.label_title), note=note
    )
    decided = comparison.decided_queries.reset_index()
    if undecided_count := int((comparison.by_query["delta"] != 0).sum()) - len(decided):
        omitted = format_count(undecided_count, "query")
        block.text += f" This leaves out {omitted} whose outcome depends on unjudged results."
    for outcome, rows in [("improved", decided.query("delta > 0")), ("degraded", decided.query("delta < 0"))]:
        block.links |= context.create_link(outcome, f"{outcome.capitalize()} queries in this test", rows)
    return block


def link_ranked_pairs(context: ReportContext) -> dict[str, str]:
    """Return the link to the pairs that both runs rank."""
    return context.create_link("ranked", "Pairs that both runs rank", context.comparison.rank_changes, "pair")


@QUESTION.register("Against another seed")
def build_seeds_block(context: ReportContext) -> ReportBlock:
    """Report the rank changes of the UTSB ranker against those due to a second seed."""
    rows = context.comparison.compare_seeds()
    page, seed = rows.iloc[0], rows.iloc[1]
    columns = {"change": ("Change", ""), "moved": ("Results moved", ".0%"), "places": ("Mean shift", ".2f")}
    columns["delta"] = (f"Change of RBP@{context.settings.depth}", "+.2f")
    note = f"{describe_runs(context.data)} {describe_label_set(context.data)}"
    return ReportBlock(
        f"The UTSB ranker moves {page['moved']:.0%} of results, by {page['places']:.2f} ranks on average. "
        f"Training the UTS ranker again with another seed moves {seed['moved']:.0%}, by "
        f"{seed['places']:.2f}." + phrases.describe_small_sample(context.comparison.rank_changes, "pair"),
        ResultTable("seeds", rows.assign(labels=context.data.label_title), columns, note=note),
        {"seeds": charts.build_dot_plot(rows, "change", "places", "Mean shift in rank")},
        "One further seed shows the rough size of the variation between seeds, but gives no test of it. "
        + describe_label_set(context.data),
        link_ranked_pairs(context),
    )
