"""The base class and shared options of the import commands."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from annotation.formats.options import use_read_options
from annotation.formats.runs import RUN_ORDERS
from annotation.importers import tasks
from annotation.importers.changed_results import CHANGE_POLICIES, REFUSE
from annotation.models import Study
from annotation.models.studies import StudyProtocol
from jobs import commands
from jobs.errors import InputError


def add_read_options(parser: CommandParser, *, reads_tables: bool = True) -> None:
    """Add the arguments of `options.use_read_options`."""
    parser.add_argument(
        "--encoding", default="", metavar="NAME", help="the text encoding, such as cp1250 (default: detected)"
    )
    if reads_tables:
        parser.add_argument(
            "--column",
            dest="columns",
            action="append",
            default=[],
            metavar="NAME=SOURCE",
            help="read NAME from the file's column SOURCE, such as doc_id=pid; may be repeated",
        )


class ImportCommand(commands.Command):
    can_queue = has_figures = True
    reads_tables = True  # False omits --column
    reads_text = True  # False omits --encoding too

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("--preview", action="store_true", help="report without storing anything")
        if self.reads_text:
            add_read_options(parser, reads_tables=self.reads_tables)

    def add_study_settings(self, parser: CommandParser) -> None:
        """Add the options that configure a new study."""
        parser.add_argument("--grades", type=int, help="how many grades a new study has (default: 5)")
        parser.add_argument("--overlap", type=int, help="assessors for each pair of a new study (default: 3)")

    def run_import(self, study: Study, importer: str, title: str, **arguments: Any) -> None:
        """Call an importer, as `tasks` defines one, here or with --queue on a worker."""
        preview = self.options["preview"]
        read_options = {name: value for name in ("encoding", "columns") if (value := self.options.get(name))}
        if self.options["queue"]:
            job = tasks.queue_import(study, importer, title, arguments | read_options, preview=preview)
            self.print_result({"job": job.pk}, f"Queued as job {job.pk}: {job.title}")
            return
        try:
            with use_read_options(**read_options) as options:
                arguments["preview"] = preview
                summary = tasks.run_importer(importer, study, self.progress, options, arguments)
        except InputError as error:
            raise CommandError(str(error)) from error  # with a line for each bad row
        result = summary.to_json()
        lines = [f"{'Would import' if preview else 'Imported'} {title} into {self.options['study']}."]
        lines += [f"{count:>11,}  {name.lower()}" for name, count in result["counts"]] + summary.notes
        for row in result["rows"] if preview else []:
            lines += ["", *(f"{name:>11}  {cell}" for name, cell in zip(result["columns"], row, strict=True))]
        self.print_result(summary.counts | {"notes": summary.notes}, "\n".join(lines))


def add_protocol_option(parser: CommandParser) -> None:
    """Add `--protocol`, an argument of `find_or_draft_study`."""
    parser.add_argument(
        "--protocol",
        choices=StudyProtocol.values,
        help="one-step asks for a single label in a new study (default: two-step)",
    )


def add_change_option(parser: CommandParser) -> None:
    """Add `--if-changed`, an argument of `PairImport`."""
    parser.add_argument(
        "--if-changed",
        choices=CHANGE_POLICIES,
        default=REFUSE,
        help="if a judged result differs: refuse the import (default), keep its labels, or judge it again",
    )


def add_run_options(parser: CommandParser) -> None:
    """Add the options that control how a run is read."""
    parser.add_argument(
        "--order-by",
        choices=RUN_ORDERS,
        help="what orders a run (default: the score, unless the ranks contradict it)",
    )
    parser.add_argument(
        "--keep-own-id", action="store_true", help="keep a result that is the query's own document"
    )


def add_qrels_options(parser: CommandParser) -> None:
    """Add the options for qrels that are imported together with runs."""
    parser.add_argument(
        "--qrels",
        type=Path,
        metavar="FILE",
        help="import these as the label set reference, and create the study if needed",
    )
    parser.add_argument("--qrels-grades", type=int, metavar="N", help="the number of grades on their scale")
