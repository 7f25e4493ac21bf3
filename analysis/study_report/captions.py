"""The LaTeX captions of the report's tables, which a paper prints without the report's sentences."""

from dataclasses import replace

from analysis.reporting.latex import MAX_TABLE_ROWS
from analysis.reporting.tables import ResultTable
from analysis.stats.data import Data
from analysis.stats.significance import SIGNIFICANCE_LEVEL
from analysis.study_report import rankers
from analysis.study_report.feature_tests import format_footnotes

_ALPHA = "Krippendorff's alpha between assessors: 1 is full agreement and 0 is chance."
_FEATURE_TEST = (
    "Each feature's mean in the two groups, with Cohen's d as the effect size. Significance is by the test "
    "that is clustered by query."
)
_IMPORTANCE = (
    "Importance is a feature's mean absolute effect on the sign of the change, in an explainable boosting "
    "machine. The noise floor is the most that a random feature scored."
)
_SHAPE = "Each feature's effect on the sign of the change, from the given value up to the next row's."
_CHANCE = "Chance is the share among random passages of the same pages and lengths."
_ADJUSTED = "The starting label or rank is allowed for."
_HOLM = f"Significance is at the {SIGNIFICANCE_LEVEL:g} level, after Holm's correction."

# What the numbers are, by file stem, for the tables whose `ResultTable.note` does not say.
_DESCRIPTIONS = {
    "agreement-alphas": _ALPHA,
    "agreement-exclusions": _ALPHA,
    "agreement-kappas": "Cohen's kappa on the pairs that both judged, plain and with quadratic weights.",
    "agreement-highlights": "Agreement on which tokens of a page are highlighted.",
    "assessors-benefit": "The share of judgments with each benefit of the page. Each pair weighs the same.",
    "assessors-label_changes": "Judgments by their UTS label (rows) and their UTSB label (columns).",
    "assessors-directions": "Shares of the revised labels. An overestimate is a UTS label above UTSB.",
    "assessors-reasons": "The share of each reason, within each direction of change.",
    "assessors-position": "The share of judgments in which the page helped or, where no benefit is stated, "
    "changed the label. Position 1 is an assessor's first result for a query.",
    "assessors-features": _FEATURE_TEST,
    "rankers-features": _FEATURE_TEST,
    "reactions-importances": _IMPORTANCE,
    "reactions-adjusted_importances": f"{_IMPORTANCE} {_ADJUSTED}",
    "reactions-shapes": _SHAPE,
    "reactions-adjusted_shapes": f"{_SHAPE} {_ADJUSTED}",
    "reactions-fit": "The variance that each explainable boosting machine explains on held-out queries.",
    "reactions-label_against_rank": "Shares of judgments, by the change of label and the change of rank.",
    "evidence-reach": f"Shares of highlights. {_CHANCE}",
    "evidence-places": f"Shares of highlights, by where their middle lies. {_CHANCE}",
    "evidence-missing_terms": "The share of judgments whose UTS label was above the UTSB label, by the query "
    "terms that the body lacks. The lowest UTS label is omitted.",
    "cost-times": "Mean seconds per label, by the benefit of the page.",
}


def describe_shapes_figure(data: Data) -> str:
    """Return the sentences that explain the figure of all shapes, which is the paper's Figure 2."""
    return (
        "Each panel is a feature's effect on the sign of the change of label or rank, in an explainable "
        "boosting machine: above zero, it rises more than on average. Bands show the variation among five "
        "fits on different queries, and grey bars where the data lie."
        f"{format_footnotes(data)} {_describe_ranker_views(data)}"
    ).strip()


def _describe_ranker_views(data: Data) -> str:
    """Return the sentence that names a ranker's two views. A caption's title names two separate runs."""
    return rankers.describe_runs(data) if data.uts and data.utsb and data.run_names.is_page_effect else ""


def add_table_note(key: str, table: ResultTable, data: Data) -> ResultTable:
    """Return `table` with a note that says what its numbers are, and explains each mark in its cells.

    `key` is that of the table's question.
    """
    formatted = table.format_cells(MAX_TABLE_ROWS)
    cells = [cell for row in formatted["rows"] for cell in row]
    has_footnote_marks = any("*" in cell["text"] or "†" in cell["text"] for cell in cells)
    sentences = {
        _DESCRIPTIONS.get(f"{key}-{table.name}", ""): True,
        table.note: True,
        _describe_ranker_views(data): key == "reactions",
        "Brackets give 95% intervals.": any(cell["interval"] for cell in cells),
        _HOLM: "p_holm" in table.columns,
        "A dash marks a value that is undefined or withheld.": any(cell["text"] == "–" for cell in cells),
        format_footnotes(data).strip(): has_footnote_marks and "feature" in " ".join(table.rows.columns),
    }
    return replace(table, note=" ".join(text for text, applies in sentences.items() if text and applies))
