from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.errors import format_list
from annotation.importers.command import ImportCommand, add_qrels_options, add_run_options
from annotation.studies import find_or_draft_study, find_study


class Command(ImportCommand):
    help = "Add TREC runs or tables of results, to be scored on the study's labels. They add no pairs."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("runs", type=Path, nargs="+", metavar="run", help="each is named after its file")
        add_qrels_options(parser)
        add_run_options(parser)

    def handle(self, *, study: str, runs: list[Path], **options: Any) -> None:
        title = format_list(run.name for run in runs)
        arguments = {"order_by": options["order_by"] or "", "keep_own_id": options["keep_own_id"]}
        arguments |= {name: options[name] for name in ("qrels", "qrels_grades") if options[name]}
        target = (find_or_draft_study if options["qrels"] else find_study)(study)
        self.run_import(target, "annotation.importers.runs.import_runs", title, runs=runs, **arguments)
