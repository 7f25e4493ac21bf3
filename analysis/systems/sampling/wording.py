"""The sentences about draws and estimates that the page, the terminal and LaTeX share."""

from collections.abc import Mapping
from typing import Any

from analysis.systems.wording import Result, format_score
from annotation.formats.errors import format_count

Design = Mapping[str, Any]  # from `preview_wave`

SETTLED_TITLES = {
    "better": "settled: higher",
    "worse": "settled: lower",
    "tied": "settled: equal",
    "undecided": "not settled",
}
SETTLED_CAPTION = (
    "A comparison is settled when full judging of these queries would give the same order (p < 0.05, with "
    "Holm's correction over all comparisons; the intervals are not corrected). Only a significant difference "
    "can be expected on new queries too."
)
INTERVAL_CAPTION = (
    "The 95% interval is for the score that full judging of these queries would give. The other is for "
    "the mean on new queries like them, and adds the variation between queries."
)


def describe_design(design: Design) -> str:
    """Return what a wave draws from."""
    runs, pairs = format_count(len(design["runs"]), "run"), format_count(design["candidate_pairs"], "pair")
    text = f"{design['measure']} of {runs} depends on {pairs}"
    if design["known_pairs"]:
        text += f", besides {design['known_pairs']:,} already labelled or drawn"
    text += f". Predictions: {design['predictions'] or 'none'}."
    if design["holes"]:
        results = format_count(design["holes"], "top result")
        text += f" The study has no judgeable pair for {results}, which no sample can cover."
    return text


def describe_cost(design: Design) -> str:
    """Return the number of judgments that the wave needs, or "" if that is one for each pair."""
    if design["judgments_per_pair"] == 1:
        return ""
    judgments = format_count(round(design["drawn_pairs"] * design["judgments_per_pair"]), "judgment")
    return (
        f"With the study's overlap, a wave of {format_count(design['drawn_pairs'], 'pair')} takes about "
        f"{judgments}. For one judgment a pair, set the overlap to 1 in Study settings."
    )


def describe_forecast(design: Design) -> str:
    """Return how to read `design["forecast"]`."""
    if design["deviation_measured"]:
        basis = "They use the prediction errors on the labels so far."
    else:
        basis = (
            "Until there are enough labels, they assume prediction errors like those on TREC Deep Learning, "
            "and the real margins can be over 50% wider."
        )
    return (
        f"Margins are the expected half-width of a 95% interval, for the median run or pair of runs. {basis} "
        f"{design['measure']} can range from 0 to {design['max_score']:.2f} here."
    )


def list_forecast_rows(design: Design) -> list[tuple[str, ...]]:
    """Return each forecast's budget and margins, formatted."""
    keys = "score_margin", "difference_margin"
    return [
        (f"{row['budget']:,}", *("–" if row[key] is None else f"±{row[key]:.3f}" for key in keys))
        for row in design["forecast"]
    ]


def describe_basis(result: Result) -> str:
    """Return the labels and predictions that the estimates rest on."""
    sample = result["sample"]
    predictions = sample["predictions"]["title"] if sample["predictions"] else "none"
    return (
        f"Scores are estimated from {format_count(sample['labelled_pairs'], 'label')} among "
        f"{format_count(sample['frame_pairs'], 'pair')}. Predictions: {predictions}."
    )


def describe_outcome(result: Result, measure: str) -> str:
    """Return the run with the highest estimate by `measure`, and how many comparisons are settled."""
    best = max(result["systems"], key=lambda row: round(row[measure], 12))
    score, low, high = (format_score(best[measure + suffix]) for suffix in ("", "_low", "_high"))
    counts = result["sample"]["comparisons"]
    if not counts["total"]:
        return f"“{best['run']}” has an estimated {measure} of {score} (95% interval {low} to {high})."
    verb = "is" if counts["settled"] == 1 else "are"
    return (
        f"“{best['run']}” has the highest estimated {measure}, {score} (95% interval {low} to {high}). "
        f"Of {format_count(counts['total'], 'comparison')}, {counts['settled']:,} {verb} settled."
    )
