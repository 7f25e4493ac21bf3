"""The `evidence` section: where highlights lie, evidence in images, and missing query terms."""

from typing import Any

import pandas as pd

from analysis.reporting import charts, phrases
from analysis.reporting.blocks import COUNT_FORMAT, SHARE_FORMAT, SIGNIFICANCE_COLUMNS, ReportBlock
from analysis.reporting.phrases import NO_VERDICT, TOO_FEW_QUERIES, format_estimate, format_p_value
from analysis.reporting.tables import ResultTable
from analysis.stats import evidence
from analysis.stats.significance import SIGNIFICANCE_LEVEL
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count

QUESTION = ReportQuestion("evidence", "Evidence", "Where was the evidence?")
_LOCATION_NAMES = {
    "in_snippet": "In the snippet",
    "beyond": "Truncated by the ranker",
    "unseen": "Truncated, not in snippet",
}
_IMAGE_EVIDENCE_NAMES = {
    "marked_image": "Marked an image",
    "only_images": "Marked only images",
    "no_text": "Only an image or video",
}
_UNTESTED = f" {NO_VERDICT} against chance."
_SHARE_COLUMNS = {"highlights": ("Highlights", COUNT_FORMAT), "share": ("Share", SHARE_FORMAT)}
_SHARE_COLUMNS["chance"] = ("By chance", SHARE_FORMAT)


def _describe_chance(row: Any, p: float) -> str:
    """Return the clause that compares a row's share with its `chance`, where the test gave `p`."""
    baseline = f"the {row['chance']:.0%} expected by chance"
    if pd.isna(p):
        return f"against {baseline}"
    if p >= SIGNIFICANCE_LEVEL:
        return f"not significantly different from {baseline} ({format_p_value(p)})"
    return f"{'more' if row['excess'] > 0 else 'less'} than {baseline} ({format_p_value(p)})"


def _link_highlights(context: ReportContext) -> dict[str, str]:
    return context.create_link("highlights", "All highlights", context.data.highlights, "highlight")


@QUESTION.register("Within reach of the snippet and the ranker")
def build_visibility_block(context: ReportContext) -> ReportBlock:
    """Report the shares of highlights in the snippet and past the ranker's truncation."""
    rows, kinds = evidence.tabulate_visibility(context.data), evidence.classify_highlights(context.data)
    shares = [format_estimate(row, "share", ".0%") for _, row in rows.iterrows()]
    tests = [_describe_chance(row, row["p_holm"]) for _, row in rows.iterrows()]
    total = format_count(len(context.data.highlights), "highlight")
    text = f"Of {total}, {shares[0]} lay in the snippet already, {tests[0]}."
    if len(rows) > 1:
        text += f" The text that the ranker truncated held {shares[1]}, {tests[1]}."
    if rows["p"].isna().all():
        text += _UNTESTED
    if len(rows) == 1:
        text += " To tell how many lay beyond the ranker's 512 tokens, compare the two views of a ranking."
    rows["name"] = rows["where"].map(_LOCATION_NAMES)
    links: dict[str, str] = {}
    for where, (highlights, mask) in kinds.items():
        links |= context.create_link(where, _LOCATION_NAMES[where], highlights[mask], "highlight")
    rows["link"] = rows["name"].map(links)
    return ReportBlock(
        text,
        ResultTable("reach", rows, {"name": ("Where", "")} | _SHARE_COLUMNS | SIGNIFICANCE_COLUMNS),
        {"reach": charts.build_bar_chart(rows, "name", "Share of highlights")},
        "A highlight is in the snippet if half of its word trigrams are. It is truncated if the UTSB "
        "ranker read none of it in the body. Diamonds mark chance: random passages of the same pages and "
        "lengths. Each pair weighs the same; lines are 95% intervals.",
        _link_highlights(context),
    )


@QUESTION.register("Place in the page")
def build_position_block(context: ReportContext) -> ReportBlock:
    """Report the distribution of highlights along the page."""
    rows, first_half = evidence.tabulate_positions(context.data)
    plotted = rows.assign(tenth=range(1, 11))
    return ReportBlock(
        f"The first half of the page holds {format_estimate(first_half, 'share', '.0%')} of highlights, "
        f"{_describe_chance(first_half, first_half['p'])}. The first tenth holds {rows['share'][0]:.0%}, "
        f"against {rows['chance'][0]:.0%}." + _UNTESTED * bool(pd.isna(first_half["p"])),
        ResultTable("places", rows, {"part": ("Part of the page", "")} | _SHARE_COLUMNS),
        {"places": charts.build_bar_chart(plotted, "tenth", "Share of highlights", along="Tenth of page")},
        "A highlight counts where its middle is. Diamonds mark chance: random passages of the same lengths.",
        _link_highlights(context),
        {"first_half": first_half},
    )


@QUESTION.register("Evidence in images")
def build_image_block(context: ReportContext) -> ReportBlock:
    """Report how often the evidence was an image, which a text ranker cannot read."""
    judgments = evidence.select_evidenced(context.data)
    rows = evidence.tabulate_image_evidence(judgments)
    shares = {row["evidence"]: format_estimate(row, "share", ".0%") for _, row in rows.iterrows()}
    total = format_count(len(judgments), "judgment")
    if "marked_image" in shares:
        text = (
            f"Of {total} with evidence on pages shown with their images, {shares['marked_image']} marked an "
            f"image. In {shares['no_text']}, the only evidence was an image or a video, which a text ranker "
            "cannot read."
        )
    else:
        text = (
            f"Of {total} with evidence, {shares['no_text']} gave a video or an image as the reason, which a "
            "text ranker cannot read. No judgment records a view in which images can be marked."
        )
    links: dict[str, str] = {}
    for kind, mask in evidence.classify_image_evidence(judgments).items():
        links |= context.create_link(kind, _IMAGE_EVIDENCE_NAMES[kind], judgments[mask], "judgment")
    rows["name"] = rows["evidence"].map(_IMAGE_EVIDENCE_NAMES)
    rows["link"] = rows["name"].map(links)
    columns = {"name": ("Evidence", ""), "judgments": ("Judgments", COUNT_FORMAT)}
    columns |= {"share": ("Share", SHARE_FORMAT), "underestimates": ("Of underestimates", SHARE_FORMAT)}
    return ReportBlock(
        text + phrases.describe_small_sample(judgments, "judgment"),
        ResultTable("image_evidence", rows, columns),
        {"image_evidence": charts.build_bar_chart(rows, "name", "Share of judgments with evidence")},
        "Evidence is a highlight, a marked image or a reason. The last row adds the reason “Video or image” "
        "to the judgments that marked only images. Each pair weighs the same; lines are 95% intervals.",
        context.create_link("evidenced", "Judgments in this figure", judgments, "judgment"),
        {"judgments_with_evidence": len(judgments)},
    )


@QUESTION.register("Missing query terms")
def build_missing_terms_block(context: ReportContext) -> ReportBlock:
    """Report whether pages that lack a query term are overestimated more often."""
    rows, test = evidence.tabulate_missing_terms(context.data.changes)
    judgments = evidence.select_overestimable(context.data.changes)
    text = f"Whether missing terms go with overestimates cannot be tested yet. {TOO_FEW_QUERIES}"
    if pd.notna(test.p):
        verdict = "not significantly more or less"
        if test.p < SIGNIFICANCE_LEVEL:
            verdict = f"significantly {'more' if test.value > 0 else 'less'}"
        text = f"Overestimates are {verdict} common where the page lacks a query term: "
        text += f"{phrases.format_points(test)}, {format_p_value(test.p)}."
    columns = {"terms": ("Query terms", ""), "judgments": ("Judgments", COUNT_FORMAT)}
    return ReportBlock(
        text,
        ResultTable("missing_terms", rows, columns | {"share": ("Overestimated", SHARE_FORMAT)}),
        {"missing_terms": charts.build_bar_chart(rows, "terms", "Overestimated from the snippet")},
        "By how many of the query's tokens the body lacks. The lowest UTS label is omitted: it cannot fall.",
        context.create_link("missing_terms", "Judgments in this figure", judgments, "judgment")
        | {"“Missing term” as the reason": "reason=missing_term"},
        {"missing_terms_difference": test._asdict()},
    )
