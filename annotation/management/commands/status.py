from typing import Any

from django.core.management.base import CommandParser

from annotation.models import Study
from annotation.overview.status import format_hours, get_status
from annotation.studies import find_study
from jobs import commands

_HEADINGS = (
    "Study",
    "State",
    "Pairs",
    "Judgments",
    "Per hour",
    "Time left",
    "Work left",
    "Cost",
    "Cost left",
)


class Command(commands.Command):
    help = "Show each study's progress, pace and cost, with a forecast of the time and cost to finish."
    has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", nargs="?", help="a study's short name (default: every study)")

    def handle(self, *, study: str | None, **options: Any) -> None:
        statuses = list(map(get_status, [find_study(study)] if study else Study.objects.order_by("slug")))
        text = _format_table(statuses) if statuses else "There are no studies yet."
        self.print_result(statuses[0] if study else {"studies": statuses}, text)


def _format_table(statuses: list[dict[str, Any]]) -> str:
    rows = [_HEADINGS, *map(_format_row, statuses)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = "<<" + ">" * (len(widths) - 2)
    return "\n".join(
        "  ".join(
            f"{cell:{alignment}{width}}"
            for cell, alignment, width in zip(row, alignments, widths, strict=True)
        )
        for row in rows
    )


def _format_row(status: dict[str, Any]) -> tuple[str, ...]:
    def format_number(name: str, decimals: int) -> str:
        return "–" if status[name] is None else f"{status[name]:,.{decimals}f}"

    return (
        status["study"],
        status["state"],
        format_number("pairs", 0),
        f"{status['judgments_done']:,} of {status['judgments_needed']:,}",
        format_number("judgments_per_hour", 1),
        format_hours(status["hours_to_finish"]),
        format_hours(status["work_hours_to_finish"]),
        format_number("cost_so_far", 2),
        format_number("cost_to_finish", 2),
    )
