from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from analysis.stats.measure_specs import GAINS
from analysis.systems.config import ComparisonOptions
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
lazy from analysis.reporting.charts import convert_to_pdf
lazy from analysis.reporting.tables import format_value
lazy from analysis.systems import history


class Command(commands.Command):
    help = "Score each search configuration's dated runs on today's labels."
    has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("--runs", nargs="+", metavar="NAME", help="the configurations (default: all)")
        parser.add_argument("--labels", nargs="+", metavar="NAME", help="label sets, in order of priority")
        parser.add_argument(
            "--measures", nargs="+", default=["nDCG@10"], metavar="M", help="default: nDCG@10"
        )
        parser.add_argument("--gain", choices=GAINS, help="of nDCG and DCG (default: linear)")
        parser.add_argument("--last", type=int, metavar="N", help="runs of each configuration (default: 52)")
        parser.add_argument(
            "--plot", type=Path, metavar="FILE", help="plot the first measure, as .svg or .pdf"
        )

    def handle(self, *, study: str, last: int | None, plot: Path | None, **options: Any) -> None:
        if plot and plot.suffix not in (".svg", ".pdf"):
            raise InputError(f"--plot must end in .svg or .pdf; got {plot.name}.")
        selection = ComparisonOptions.from_json(
            {name: options[name] for name in ("runs", "labels", "measures", "gain")}
        )
        run_limit = history.DEFAULT_RUN_LIMIT if last is None else last
        result = history.compute_history(find_study(study), selection, run_limit)
        if plot:
            svg = history.render_history_chart(result)
            plot.write_bytes(svg.encode() if plot.suffix == ".svg" else convert_to_pdf(svg))
        width = max(len(row["run"]) for row in result["runs"])
        lines = [f"Labels: {result['labels']}. Queries: {result['query_count']:,}."]
        for row in result["runs"]:
            scores = "  ".join(f"{name} {format_value(row[name], '.4f')}" for name in result["measures"])
            lines.append(f"{row['run']:{width}}  {scores}  holes {row['holes']:,}")
        self.print_result(result, "\n".join(lines + result["notes"]))
