import io
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from analysis.stats.measure_specs import GAINS, split_measures
from analysis.systems import holes, store
from analysis.systems.config import DEFAULT_MEASURES, TEST_TITLES, VIEWS, ComparisonOptions
from analysis.systems.gate_config import GateConditions, add_gate_options
from analysis.systems.terminal import format_comparison
from annotation.aggregation import METHODS
from annotation.formats.options import use_read_options
from annotation.importers.command import add_qrels_options
from annotation.importers.runs import import_runs
from annotation.studies import find_or_draft_study, find_study
from jobs import commands
from jobs.errors import InputError
lazy from analysis.reporting.archive import build_zip, extract_archive
lazy from analysis.systems.files import iter_files
lazy from analysis.systems.gate import run_gate
lazy from analysis.systems.gate_summary import format_gate_text, format_markdown


class Command(commands.Command):
    help = "Score a study's runs on a label set, and test their differences."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("study")
        add("--labels", nargs="+", metavar="NAME", help="label sets, in order of priority")
        add("--measures", nargs="+", metavar="M", help=f"default: {' '.join(DEFAULT_MEASURES)}")
        add("--runs", nargs="+", metavar="RUN", help="the names of the runs to compare (default: all)")
        add("--baseline", metavar="RUN", help="test each run against this one (default: all pairs)")
        add("--against", metavar="NAME", help="give the agreement with this label set")
        add("--predictions", metavar="NAME", help="a label set or run that narrows a sample's estimates")
        add("--test", choices=TEST_TITLES, help="the paired test (default: t)")
        add("--threshold", type=int, metavar="GRADE", help="the lowest relevant grade (default: 1)")
        add("--gain", choices=GAINS, help="of nDCG and DCG (default: linear)")
        add("--view", choices=VIEWS, help="the view that the labels were given in (default: utsb)")
        add("--aggregate", choices=METHODS, help="how the set human combines a pair's judgments")
        add("--unjudged-not-relevant", action="store_true", help="withhold no verdict, as for sparse qrels")
        add("--queue-holes", action="store_true", help="send assessors the holes that could change a verdict")
        add("--out", type=Path, metavar="DIR", help="where to write CSV, JSON, LaTeX and figures")
        add("--run-files", type=Path, nargs="+", default=[], metavar="FILE", help="import these runs first")
        add_qrels_options(parser)
        add_gate_options(parser)

    def handle(self, *args: Any, study: str, out: Path | None, **arguments: Any) -> None:
        arguments["measures"] = split_measures(" ".join(arguments["measures"] or []))
        options = ComparisonOptions.from_json(
            {field.name: arguments[field.name] for field in fields(ComparisonOptions)}
        )
        conditions = GateConditions.parse(arguments["fail_if_worse"], arguments["fail_below"])
        if arguments["queue"] and (conditions or arguments["summary"]):
            raise InputError("A gate and --summary need the result at once. Leave out --queue.")
        if arguments["queue"] and (out or arguments["queue_holes"]):
            raise InputError(
                "A queued comparison is shown on the Systems page. Leave out --out and --queue-holes."
            )
        if out:
            Path(out).mkdir(parents=True, exist_ok=True)
        if arguments["run_files"] or arguments["qrels"]:
            self._import_files(study, arguments["run_files"], arguments["qrels"], arguments["qrels_grades"])
        target = find_study(study)
        if arguments["queue"]:
            job = store.start_comparison(target, options)
            self.print_result({"job": job.pk}, f"Queued as job {job.pk}: {job.title}")
            return
        if conditions:
            result = run_gate(target, options, conditions, self.progress)
        else:
            result = store.update_comparison(target, options, self.progress)
        paragraphs = [format_comparison(result)]
        if out and (result["systems"] or not conditions):
            with zipfile.ZipFile(io.BytesIO(build_zip(iter_files(result)))) as archive:
                extract_archive(archive, Path(out))
            paragraphs.append(f"Wrote {Path(out) / 'comparison.json'}, with its tables and figures.")
        if arguments["queue_holes"]:
            result["queued_holes"] = holes.queue_holes(target, result)
            paragraphs.append(holes.describe_queued_holes(result, result["queued_holes"]))
        if arguments["summary"]:
            Path(arguments["summary"]).write_text(format_markdown(result), encoding="utf-8")
        if conditions:
            paragraphs.append(format_gate_text(result["gate"]))
        self.print_result(result, "\n\n".join(filter(None, paragraphs)))
        if conditions and (gate := result["gate"])["exit_status"]:
            raise CommandError(f"Gate {gate['status']}.", returncode=gate["exit_status"])

    def _import_files(
        self, slug: str, runs: list[Path], qrels: Path | None, qrels_grades: int | None
    ) -> None:
        """Import the files, with the import's notes on standard error. A repeat changes nothing."""
        study = (find_or_draft_study if qrels else find_study)(slug)
        try:
            with use_read_options():
                summary = import_runs(study, self.progress, runs=runs, qrels=qrels, qrels_grades=qrels_grades)
        except InputError as error:
            advice = "\nThese options belong to import_runs." * (
                "--order-by" in str(error) or "--encoding" in str(error)
            )
            raise CommandError(f"{error}{advice}") from error  # with a line for each bad row
        self.progress.close()
        self.stderr.write("\n".join(summary.notes), style_func=str)
