"""The `assessors` section: when seeing the page changed or confirmed a label."""

import pandas as pd

from analysis.reporting import charts, phrases
from analysis.reporting.blocks import COUNT_FORMAT, JUDGMENT_COLUMN, SHARE_FORMAT, ReportBlock
from analysis.reporting.phrases import TOO_FEW_QUERIES, format_p_value
from analysis.reporting.tables import ResultTable
from analysis.stats import benefit
from analysis.stats.benefit import DIRECTIONS
from analysis.stats.significance import SIGNIFICANCE_LEVEL, ClusteredSample
from analysis.study_report.feature_tests import build_feature_test_block
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count, join_with_and

QUESTION = ReportQuestion(
    "assessors",
    "Page benefit",
    "When do assessors need the page?",
    defaults={"overestimated": 0, "underestimated": 0, "features": []},
)
_SHARE_COLUMNS = JUDGMENT_COLUMN | {"share": ("Share", SHARE_FORMAT)}
_DIRECTIONS = {"over": "Overestimated", "under": "Underestimated"}


@QUESTION.register("What the page did")
def build_benefit_block(context: ReportContext) -> ReportBlock:
    """Report the share of judgments in which the page helped."""
    changes = context.data.changes
    rows = benefit.benefit_shares(changes)
    is_helped = changes["benefit"].isin(["revised", "confirmed"])
    helped = ClusteredSample.weight_by_pair(changes).estimate_share(is_helped)
    share = rows.set_index("benefit")["share"]
    unknown_count = int((changes["benefit"] == "").sum())
    amount = f"{phrases.format_with_interval(helped, '.0%')} of judgments"
    text = f"The page changed the label in {amount}."
    if "confirmed" in share:
        text = f"The page helped in {'at least ' if unknown_count else ''}{amount}: it revised the label in "
        text += f"{share['revised']:.0%} and confirmed it in {share['confirmed']:.0%}."
    if unknown_count:
        labels = format_count(unknown_count, "unchanged label")
        text += f" For {labels} the import did not say whether it was needed."
    if one_step_count := len(context.data.judgments) - len(changes):
        text += f" This leaves out {format_count(one_step_count, 'judgment')} without a UTS label."
    text += phrases.describe_small_sample(changes, "judgment")
    rows["link"] = "benefit=" + rows["benefit"]
    counts = {f"{key}estimated": int(changes["change"].eq(sign).sum()) for key, sign in DIRECTIONS.items()}
    return ReportBlock(
        text,
        ResultTable("benefit", rows, {"name": ("Benefit", "")} | _SHARE_COLUMNS),
        {"benefit": charts.build_bar_chart(rows, "name", "Share of judgments")},
        "Each pair weighs the same, however many judged it. Lines and ranges are 95% intervals. "
        "In the paper the page helped in 48%.",
        {"Queries where the page helped": "benefit=helped"},
        {"helped": helped.to_columns("share")} | counts,
    )


@QUESTION.register("How labels changed")
def build_label_changes_block(context: ReportContext) -> ReportBlock:
    """Report the transitions from UTS label to UTSB label."""
    names = context.data.grades
    if len(set(names)) < len(names):
        names = [f"{grade} {name}" for grade, name in enumerate(names)]
    cells = benefit.count_label_changes(context.data.changes, len(names))
    cells["before"], cells["after"] = ([names[n] for n in cells[key]] for key in ["uts_label", "utsb_label"])
    top = cells.query("uts_label != utsb_label and judgments > 0").nlargest(3, "share").to_dict("records")
    links = {f"{r['before']} to {r['after']}": f"change={r['uts_label']}-{r['utsb_label']}" for r in top}
    text = "No label changed."
    if top:
        unchanged = cells.query("uts_label == utsb_label")["share"].sum()
        text = f"The label stayed in {unchanged:.0%} of judgments. The most common change was from "
        text += f"{top[0]['before']} to {top[0]['after']} ({top[0]['share']:.1%})."
    matrix = cells.pivot(index="uts_label", columns="utsb_label", values="judgments").add_prefix("utsb_")
    columns = {"name": ("UTS label, by UTSB label", "")}
    columns |= {f"utsb_{grade}": (name, COUNT_FORMAT) for grade, name in enumerate(names)}
    chart = charts.build_heatmap(cells, ("before", "From the snippet"), ("after", "After the page"))
    return ReportBlock(
        text,
        ResultTable("label_changes", matrix.reset_index().assign(name=names), columns),
        {"label_changes": chart},
        "Above the diagonal the page raised the label, and below it lowered it. The table counts judgments.",
        links,
    )


@QUESTION.register("Overestimates and underestimates")
def build_directions_block(context: ReportContext) -> ReportBlock:
    """Report the shares of over- and underestimates."""
    rows, test = benefit.compare_directions(context.data.changes)
    rows = rows.assign(name=rows["direction"].map(_DIRECTIONS), link="direction=" + rows["direction"])
    verdict = "Neither direction is significantly more common"
    if test.p < SIGNIFICANCE_LEVEL:
        verdict = f"Snippets more often led to an {'under' if test.value > 0 else 'over'}estimate"
    return ReportBlock(
        f"Of the revised labels, {phrases.format_estimate(rows.iloc[0], 'share', '.0%')} had been too high "
        f"and {rows['share'][1]:.0%} too low. "
        + (TOO_FEW_QUERIES if pd.isna(test.p) else f"{verdict} ({format_p_value(test.p)})."),
        ResultTable("directions", rows, {"name": ("From the snippet", "")} | _SHARE_COLUMNS),
        {"directions": charts.build_bar_chart(rows, "name", "Share of revised labels")},
        "An overestimate is a UTS label above the UTSB label. In the paper they were 54% of revisions.",
        values={"directions_p": test.p},
    )


@QUESTION.register("Reasons, where nothing could be highlighted")
def build_reasons_block(context: ReportContext) -> ReportBlock:
    """Report the reasons that were given in place of a highlight."""
    changes = context.data.changes
    rows = benefit.tabulate_reasons(changes)
    directions = _DIRECTIONS | {"same": "Confirmed"}
    names = {key: name for key, name in directions.items() if rows[key].notna().any()}
    modes = join_with_and(
        f"“{rows['name'].iloc[rows[key].argmax()]}” for {name.lower()} results ({rows[key].max():.0%})"
        for key, name in names.items()
    )
    shares = benefit.compute_reason_shares(changes)
    share_phrases = [f"{share:.0%} of {key}estimates" for key, share in shares.items() if pd.notna(share)]
    columns = {"name": ("Reason", "")} | JUDGMENT_COLUMN | {key: (names[key], SHARE_FORMAT) for key in names}
    plotted = charts.stack_series(rows, names, scale=100)
    return ReportBlock(
        f"A reason stands in place of a highlight in {format_count(rows['judgments'].sum(), 'judgment')}"
        f"{f': {join_with_and(share_phrases)}' if share_phrases else ''}. The most common is {modes}."
        + phrases.describe_small_sample(changes[changes["reason"] != ""], "judgment"),
        ResultTable("reasons", rows.assign(link="reason=" + rows["reason"]), columns),
        {"reasons": charts.build_dot_plot(plotted, "name", "value", "Per cent of reasons", series="series")},
        "Each direction's shares add up to 100%. In the paper a missing term explained 76% of such "
        "overestimates.",
        values={"reason_shares": shares},
    )


@QUESTION.register("Benefit by position")
def build_position_block(context: ReportContext) -> ReportBlock:
    """Report the benefit by position within an assessor's work on a query."""
    judgments, stated = benefit.select_known_benefits(context.data.changes)
    rows, trend = benefit.estimate_position_trend(judgments)
    verb = "helped" if stated else "changed the label"
    text = f"No trend can be tested yet. {TOO_FEW_QUERIES}"
    if pd.notna(trend.p):
        verdict = "no significant trend"
        if trend.p < SIGNIFICANCE_LEVEL:
            verdict = f"a significant {'rise' if trend.value > 0 else 'fall'}"
        text = (
            f"As an assessor works through a query, there is {verdict} in how often the page {verb}: "
            f"{phrases.format_points(trend)} with each doubling of the position, {format_p_value(trend.p)}."
        )
    chart = charts.build_bar_chart(rows, "position", f"The page {verb}", along="Position within the query")
    positioned = judgments.dropna(subset="position")
    return ReportBlock(
        text,
        ResultTable("position", rows, {"position": ("Position", "")} | _SHARE_COLUMNS),
        {"position": chart},
        "Position 1 is an assessor's first result for a query. A fall means that earlier pages taught them.",
        context.create_link("positioned", "Judgments in this figure", positioned, "judgment"),
        {"position_trend": trend._asdict()},
    )


@QUESTION.register("Features, where the page helped")
def build_features_block(context: ReportContext) -> ReportBlock:
    """Report the features of the judgments in which the page helped."""
    judgments, stated = benefit.select_known_benefits(context.data.changes)
    groups = ("Helped", "Not needed") if stated else ("Revised", "Unchanged")
    prefix = f"The page {'helps' if stated else 'changes the label'} more often for"
    block = build_feature_test_block(
        context.data, benefit.compare_benefit_features(judgments), groups, prefix
    )
    if not stated:
        block.text += " No judgment states a benefit, so this compares revised labels with unchanged ones."
    elif omitted_count := len(context.data.changes) - len(judgments):
        block.text += (
            f" This omits {format_count(omitted_count, 'imported judgment')} with no stated benefit."
        )
    block.values = {"compared": list(groups)}
    for key, group, is_helped in [("helped", groups[0], True), ("not_helped", groups[1], False)]:
        rows = judgments[judgments["helped"] == is_helped]
        block.links |= context.create_link(key, f"“{group}” in this test", rows, "judgment")
    return block
