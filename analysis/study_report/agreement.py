"""The `agreement` section: alpha, kappa, and agreement on highlights."""

import math
from contextlib import suppress
from typing import Any

import pandas as pd

from analysis.reporting import charts, phrases
from analysis.reporting.blocks import COUNT_FORMAT, ReportBlock
from analysis.reporting.phrases import NO_VERDICT, format_estimate
from analysis.reporting.tables import ResultTable, format_value
from analysis.stats import PAIR, Lacking, agreement, evidence
from analysis.stats.significance import MIN_QUERIES, Estimate
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count, join_with_and

QUESTION = ReportQuestion(
    "agreement",
    "Agreement",
    "How well do assessors agree?",
    defaults={"uts": {"alpha": None}, "utsb": {"alpha": None}},
)
_LABEL_NAMES = {"uts": "UTS label", "utsb": "UTSB label", "change": "Change of label"}
_ALPHA_COLUMNS = {"name": ("Label", ""), "alpha": ("Ordinal alpha", ".3f")}
_ALPHA_TITLE = "Krippendorff's alpha, ordinal"
_VERDICTS = {0.8: "well", 2 / 3: "fairly well", 1 / 3: "only in part", -math.inf: "little"}
MIN_PAIRS = 30  # with overlap, for a verdict on agreement


def _get_label_names(context: ReportContext) -> dict[str, str]:
    return {"utsb": "Label"} if context.is_one_step else _LABEL_NAMES


def _describe_utsb(context: ReportContext) -> str:
    """Return the phrase that marks a figure as being about the UTSB labels, if there are others."""
    return "" if context.is_one_step else " after the page"


def _select_overlapping_pairs(judgments: pd.DataFrame) -> pd.DataFrame:
    return judgments[judgments.duplicated(PAIR)].drop_duplicates(PAIR)


def _link_disputes(context: ReportContext) -> dict[str, str]:
    pairs = _select_overlapping_pairs(context.data.judgments)
    links = context.create_link("overlap", "Pairs with overlap, most disputed first", pairs, "pair")
    return {title: f"{link}&sort=disagreement" for title, link in links.items()}


def _describe_agreement(
    judgments: pd.DataFrame, alphas: dict[str, dict[str, float]], *, is_one_step: bool = False
) -> str:
    """Return the sentence on the alphas of the views "uts" and "utsb".

    The verdict follows the interval of the lower alpha, and is withheld if that spans over two categories.
    """
    sources = {"uts": " from the snippet", "utsb": "" if is_one_step else " after the page"}
    values = [f"{format_estimate(alphas[view], 'alpha', '.2f')}{sources[view]}" for view in alphas]
    quoted = join_with_and(values)
    no_verdict = f"{NO_VERDICT} on agreement: alpha is {quoted}."
    for view in alphas:
        pairs = _select_overlapping_pairs(judgments.dropna(subset=f"{view}_label"))
        if len(pairs) < MIN_PAIRS or pairs["query_id"].nunique() < MIN_QUERIES:
            return (
                f"{no_verdict} A verdict needs {MIN_QUERIES} queries and {MIN_PAIRS} pairs with overlap; "
                f"there {'is' if len(pairs) == 1 else 'are'} {format_count(len(pairs), 'pair')} of "
                f"{format_count(pairs['query_id'].nunique(), 'query')}."
            )
    # The bootstrap gives no interval where every query has the same alpha.
    table = pd.DataFrame(alphas.values())
    lows, highs = (table[end].fillna(table["alpha"]) for end in ["alpha_low", "alpha_high"])
    lowest, highest = (sum(bounds.min() < threshold for threshold in _VERDICTS) for bounds in (lows, highs))
    if lowest - highest > 1:
        return f"{no_verdict} The interval is too wide."
    if (lows <= 0).all():
        return f"Assessors do not agree significantly more than by chance: alpha is {quoted}."
    categories = list(_VERDICTS.values())[highest : lowest + 1]
    return f"Assessors agree {' or '.join(reversed(categories))}: alpha is {quoted}."


def _compute_alphas_by_label(judgments: pd.DataFrame) -> tuple[dict[str, Any], str]:
    """Return the alphas of each label that has them, and a sentence on those that do not."""
    rows = judgments.assign(change_label=judgments["utsb_label"] - judgments["uts_label"])
    alphas, errors = {}, {}
    is_one_step = rows["uts_label"].isna().all()
    for key in ["utsb"] if is_one_step else _LABEL_NAMES:
        try:
            alphas[key] = agreement.compute_alphas(rows, f"{key}_label")
        except Lacking as error:
            errors[key] = str(error)
    if not alphas:
        raise Lacking(errors["utsb"])
    notes = "".join(f" {_LABEL_NAMES[key]}: {error[0].lower()}{error[1:]}" for key, error in errors.items())
    return alphas, " No judgment has a UTS label." if is_one_step else notes


@QUESTION.register("Agreement on grades")
def build_alpha_block(context: ReportContext) -> ReportBlock:
    """Report Krippendorff's alpha for each label, and the difference between the views."""
    judgments = context.data.judgments
    if judgments["assessor"].nunique() < 2:
        who = "Only one assessor's judgments count" if len(judgments) else "No judgment counts"
        raise Lacking(f"{who} so far. Agreement needs pairs that two or more have judged.")
    alphas, notes = _compute_alphas_by_label(judgments)
    rows = [{"label": key, "name": _get_label_names(context)[key]} | alphas[key] for key in alphas]
    view_alphas = {view: alphas[view] for view in ["uts", "utsb"] if view in alphas}
    text = _describe_agreement(judgments, view_alphas, is_one_step=context.is_one_step)
    try:
        gain = agreement.estimate_alpha_difference(judgments)
    except Lacking:
        gain = Estimate()
    difference = gain.to_columns("alpha")
    if pd.notna(gain.low) and not text.startswith(NO_VERDICT):
        change = "raises" if gain.low > 0 else "lowers" if gain.high < 0 else "does not significantly change"
        text += f" The page {change} agreement: {format_estimate(difference, 'alpha', '+.2f')}."
    if pd.notna(gain.value):
        rows.append({"label": "difference", "name": "UTSB minus UTS"} | difference)
    columns = _ALPHA_COLUMNS | {"nominal": ("Nominal", ".3f"), "interval": ("Interval", ".3f")}
    two_view_notes = (
        "; the paper had 0.44 and 0.53. “Change of label” is agreement on how far the page moved a grade"
    )
    return ReportBlock(
        text if context.is_one_step else text + notes,
        ResultTable("alphas", pd.DataFrame(rows), columns),
        {"alpha": charts.build_dot_plot(pd.DataFrame(rows), "name", "alpha", _ALPHA_TITLE)},
        "1 is full agreement and 0 is chance. Krippendorff asks for 0.8, or 0.67 for tentative use"
        f"{'' if context.is_one_step else two_view_notes}. Lines are 95% intervals.",
        _link_disputes(context),
        alphas | {"difference": difference},
    )


@QUESTION.register("With and without excluded assessors")
def build_exclusions_block(context: ReportContext) -> ReportBlock:
    """Report alpha with and without the excluded assessors."""
    all_judgments = context.data.with_excluded
    excluded = all_judgments.loc[all_judgments["excluded"], "assessor"].nunique()
    if not excluded:
        return ReportBlock("No assessor is excluded, so there is only one alpha to give.")
    rows = []
    for group, judgments in [("With them", all_judgments), ("Without them", context.data.judgments)]:
        with suppress(Lacking):
            for key, alphas in _compute_alphas_by_label(judgments)[0].items():
                rows.append({"label": key, "name": _get_label_names(context)[key], "group": group} | alphas)
    if not rows:
        raise Lacking("Even with the excluded assessors there is no agreement to measure.")
    table = pd.DataFrame(rows)
    values = [f"{row['alpha']:.2f} {row['group'].lower()}" for row in rows if row["label"] == "utsb"]
    return ReportBlock(
        f"The results leave out {format_count(excluded, 'excluded assessor')}."
        + (f" Alpha{_describe_utsb(context)} is {join_with_and(values)}." if values else ""),
        ResultTable("exclusions", table, _ALPHA_COLUMNS | {"group": ("Excluded assessors", "")}),
        {"exclusions": charts.build_dot_plot(table, "name", "alpha", _ALPHA_TITLE, series="group")},
        "Excluding assessors for disagreeing raises alpha by itself, so publish both figures.",
        _link_disputes(context),
    )


@QUESTION.register("Agreement between two assessors")
def build_kappa_block(context: ReportContext) -> ReportBlock:
    """Report Cohen's kappa for each pair of assessors."""
    both = [agreement.compute_kappas(context.data.judgments, f"{view}_label") for view in ["uts", "utsb"]]
    rows = both[1].merge(both[0], how="left", on=["first", "second"], suffixes=("_utsb", "_uts"))
    if rows.empty:
        raise Lacking(f"This needs two assessors who judged {agreement.MIN_SHARED_PAIRS} of the same pairs.")
    kappas = rows["kappa_utsb"].dropna()
    if kappas.empty:
        raise Lacking("Every label is the same, so agreement cannot be told from chance.")
    columns = {"first": ("Assessor", ""), "second": ("With", ""), "pairs_utsb": ("Pairs", COUNT_FORMAT)}
    suffixes = {"utsb": ""} if context.is_one_step else {"uts": ", UTS", "utsb": ", UTSB"}
    for view, suffix in suffixes.items():
        columns[f"kappa_{view}"] = (f"Kappa{suffix}", ".2f")
        columns[f"weighted_{view}"] = (f"Weighted{suffix}", ".2f")
    rows = rows.sort_values("pairs_utsb", ascending=False, kind="stable")
    minimum, median, maximum = (format_value(value, ".2f") for value in kappas.quantile([0, 0.5, 1]))
    span = f" at the median, and from {minimum} to {maximum} in all, over {len(kappas):,} pairs of assessors"
    finding = f"{median}{span * (len(kappas) > 1)}"
    return ReportBlock(
        f"Between two assessors, Cohen's kappa{_describe_utsb(context)} is {finding}.",
        ResultTable("kappas", rows, columns, max_rows=10),
        caption="Kappa counts only equal grades; the quadratically weighted one gives credit for near ones. "
        "Those who share the most pairs come first.",
        links=_link_disputes(context),
    )


@QUESTION.register("Agreement on highlights")
def build_highlights_block(context: ReportContext) -> ReportBlock:
    """Report agreement on highlighted tokens."""
    token_alpha, overlap = evidence.estimate_token_agreement(context.data)
    pairs = evidence.select_comarked_pairs(context.data)
    chance = evidence.estimate_chance_overlap(context.data)
    estimates = {"Alpha, by token": token_alpha, "Overlap (F1)": overlap, "Overlap by chance": chance}
    rows = pd.DataFrame({"measure": name} | estimates[name].to_columns("value") for name in estimates)
    alpha_clause = f"; alpha by token is {phrases.format_with_interval(token_alpha, '.2f')}"
    return ReportBlock(
        f"Where two assessors both highlighted a page, {phrases.format_with_interval(overlap, '.0%')} of the "
        f"tokens that one marked were marked by the other, against {chance.value:.0%} by chance"
        f"{alpha_clause if pd.notna(token_alpha.value) else ''}. "
        f"That is over {format_count(len(pairs), 'pair')}.",
        ResultTable("highlights", rows, {"measure": ("Measure", ""), "value": ("Agreement", ".3f")}),
        caption="Each token of the page is marked or not. By chance, each assessor marks as many tokens as "
        "they did, at random.",
        links=context.create_link("comarked", "Pairs that two assessors highlighted", pairs, "pair"),
    )
