"""The counts, notes and sample rows that an import or its preview reports."""

from dataclasses import dataclass, field
from typing import Any

from annotation.formats.errors import format_count
from annotation.text.tokens import normalise_text

SAMPLE_ROWS = 5


@dataclass
class ImportSummary:
    counts: dict[str, int] = field(default_factory=dict)  # by snake_case name, in display order
    notes: list[str] = field(default_factory=list)
    sample: list[dict[str, str]] = field(default_factory=list)  # the first rows, as they would be stored

    def add_count_note(self, count: int, noun: str, predicate: str) -> None:
        """Append a note such as "3 rows left out.", unless `count` is 0."""
        if count:
            self.notes.append(f"{format_count(count, noun)} {predicate}.")

    def to_json(self) -> dict[str, Any]:
        """Return the job result. It uses lists, since PostgreSQL does not keep the order of JSON keys."""
        columns = [name for name in next(iter(self.sample), ()) if any(row[name] for row in self.sample)]
        return {
            "counts": [[_format_heading(name), count] for name, count in self.counts.items()],
            "notes": list(map(normalise_text, self.notes)),
            "columns": columns,
            "rows": [[_truncate_cell(normalise_text(row[name])) for name in columns] for row in self.sample],
        }


def _format_heading(name: str) -> str:
    """Return the heading of a count. The released names of a label set's counts say "reference"."""
    return name.replace("reference_", "").replace("_", " ").capitalize()


def _truncate_cell(text: str) -> str:
    return text if len(text) <= 100 else text[:99] + "…"
