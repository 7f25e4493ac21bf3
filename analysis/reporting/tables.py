"""Result tables, formatted for HTML, CSV and LaTeX."""

import math
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from analysis.reporting.latex import MAX_TABLE_ROWS, escape_latex, format_table
from annotation.formats.spreadsheets import escape_formula


def format_value(value: Any, format_spec: str) -> str:
    """Format `value`, or return a dash if it is missing.

    `format_spec` is Python's, or "p" for a p-value, "size" for a precision by magnitude, or "" for text.
    """
    if pd.isna(value):
        return "–"
    if format_spec == "p":
        return "< 0.001" if value < 0.001 else f"{value:.3f}"
    if format_spec == "":
        return {"True": "yes", "False": "no"}[str(value)] if pd.api.types.is_bool(value) else str(value)
    if format_spec == "size" and value and not 1e-4 <= abs(value) < 1e12:
        format_spec = ".2e"
    elif format_spec == "size":
        format_spec = ",.0f" if abs(value) >= 1000 else ".1f" if abs(value) >= 10 else ".2f"
    return format(value, re.sub(r"^\+?", r"\g<0>z", format_spec)).replace("-", "−")


def format_interval(row: Any, key: str, format_spec: str) -> str:
    """Format the interval of `row[key]`, or return "" if it has none."""
    if pd.isna(row.get(f"{key}_low")):
        return ""
    return " to ".join(_format_bound(row[f"{key}_{end}"], format_spec) for end in ["low", "high"])


def _format_bound(value: float, format_spec: str) -> str:
    """Keep the first nonzero digit of a bound that would round to zero, since its sign matters."""
    text = format_value(value, format_spec)
    if text.strip("+0.%") or abs(value) < 1e-6:
        return text
    percent = "%" if format_spec.endswith("%") else ""
    decimals = -math.floor(math.log10(abs(value) * (100 if percent else 1)))
    return format_value(value, f"{'+' * format_spec.startswith('+')}.{decimals}{percent or 'f'}")


def _format_cell(row: Any, key: str, format_spec: str) -> dict[str, Any]:
    """Format a cell. A row that was not tested has no verdict, so its `significant` is a dash."""
    is_untested = key == "significant" and "p_holm" in row and pd.isna(row["p_holm"])
    text = format_value(None if is_untested else row[key], format_spec)
    return {"text": text, "interval": format_interval(row, key, format_spec), "number": format_spec != ""}


@dataclass(frozen=True)
class ResultTable:
    name: str
    rows: pd.DataFrame  # a column `link` holds the filter that lists each row's examples
    columns: dict[str, tuple[str, str]]  # each displayed column's heading and `format_value` spec
    max_rows: int = 50  # rows on a page; the CSV file has them all
    note: str = ""  # appended to the LaTeX caption, which is read without the report's sentences

    @property
    def values(self) -> pd.DataFrame:
        return self.rows.drop(columns="link", errors="ignore")

    def format_cells(self, limit: int | None = None) -> dict[str, Any]:
        """Return the `headings`, the first `limit` formatted `rows`, and the count of `more` rows."""
        rows = []
        for row in self.rows.iloc[: limit or self.max_rows].to_dict("records"):
            rows.append([_format_cell(row, key, spec) for key, (_, spec) in self.columns.items()])
            if row.get("link"):
                rows[-1][0]["link"] = row["link"]
        headings = [{"text": heading, "number": spec != ""} for heading, spec in self.columns.values()]
        return {"headings": headings, "rows": rows, "more": len(self.rows) - len(rows)}

    def to_csv(self, note: str = "") -> bytes:
        """Return every column, unrounded. `note` fills an extra column `assessors`."""
        table = self.values.assign(**({"assessors": note} if note else {}))
        for name in table.columns[table.dtypes == "str"]:
            table[name] = table[name].map(escape_formula, na_action="ignore")
        header = list(map(escape_formula, table.columns))  # A heading may hold a model's name.
        return table.to_csv(index=False, header=header, lineterminator="\r\n").encode("utf-8-sig")

    def to_latex(self, caption: str, label: str = "") -> str:
        """Return a table for the booktabs and graphicx packages, which is referred to as tab:`label`."""
        cells = self.format_cells(MAX_TABLE_ROWS)
        caption += f" {self.note}" if self.note else ""
        caption += f" The CSV file has {cells['more']:,} more rows." if cells["more"] else ""
        rows = [list(map(_format_latex_cell, row)) for row in [cells["headings"], *cells["rows"]]]
        alignments = "".join("r" if heading["number"] else "l" for heading in cells["headings"])
        return format_table(caption, label, alignments, rows)


def _format_latex_cell(cell: dict[str, Any]) -> str:
    return escape_latex(cell["text"] + (f" [{cell['interval']}]" if cell.get("interval") else ""))
