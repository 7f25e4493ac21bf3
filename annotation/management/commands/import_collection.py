from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import ImportCommand, add_protocol_option, add_run_options
from annotation.studies import find_or_draft_study

_OPTIONS = ("beir", "split", "topics", "documents", "qrels", "qrels_grades", "ir_dataset", "runs", "depth")
_RUN_OPTIONS = ("order_by", "keep_own_id")


class Command(ImportCommand):
    help = "Create a study from a test collection, or add to one. Runs are pooled; with none, BM25 makes one."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        multiple_files: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "metavar": "FILE"}
        parser.add_argument("beir", type=Path, nargs="?", help="a BEIR directory, or its zip archive")
        parser.add_argument("--split", help="which of BEIR's qrels gives the queries (default: test)")
        parser.add_argument(
            "--topics", type=Path, metavar="FILE", help="TREC topics, or a table of ids and queries"
        )
        parser.add_argument(
            "--documents", help="JSON Lines, a table or TREC text, or directories of them", **multiple_files
        )
        parser.add_argument("--qrels", type=Path, metavar="FILE", help="stored as the label set reference")
        parser.add_argument("--qrels-grades", type=int, metavar="N", help="how many grades their scale has")
        parser.add_argument("--ir-dataset", metavar="NAME", help="a collection that ir_datasets knows")
        parser.add_argument("--runs", help="TREC runs or tables to pool", **multiple_files)
        parser.add_argument("--depth", type=int, help="results to pool for each query of a run (default: 10)")
        add_run_options(parser)
        self.add_study_settings(parser)
        add_protocol_option(parser)

    def handle(self, *, study: str, grades: int | None, overlap: int | None, **options: Any) -> None:
        target = find_or_draft_study(study, grades=grades, overlap=overlap, protocol=options["protocol"])
        arguments = {name: options[name] for name in (*_OPTIONS, *_RUN_OPTIONS) if options[name] is not None}
        source = arguments.get("beir") or arguments.get("topics")
        title = source.name if source else arguments.get("ir_dataset", "a collection")
        self.run_import(target, "annotation.importers.collections.import_collection", title, **arguments)
