"""The unit that every kind of report is made of, and shared column formats."""

from dataclasses import dataclass, field
from typing import Any

from analysis.reporting import charts
from analysis.reporting.tables import ResultTable

COUNT_FORMAT, SHARE_FORMAT = ",.0f", ".1%"
JUDGMENT_COLUMN = {"judgments": ("Judgments", COUNT_FORMAT)}
SIGNIFICANCE_COLUMNS = {"p_holm": ("p-value (Holm)", "p"), "significant": ("Significant", "")}


@dataclass
class ReportBlock:
    text: str  # the finding or, if `lacking`, the data that it needs
    table: ResultTable | None = None
    figures: dict[str, charts.ChartSpec] = field(default_factory=dict)  # by name
    caption: str = ""  # how to read the figures
    links: dict[str, str] = field(default_factory=dict)  # link text to the query string of its examples
    values: dict[str, Any] = field(default_factory=dict)  # for report.json, beside the table's rows
    summary: str = ""  # appended to the question's lead sentence
    folded: bool = False  # whether the figures are collapsed initially
    lacking: bool = False
    combined_figure: charts.ChartSpec | None = None  # all `figures` in one, for papers; named after `table`
