from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import ImportCommand, add_change_option, add_protocol_option
from annotation.studies import find_or_draft_study


class Command(ImportCommand):
    help = "Create a study from a table of search results, or add to one."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path, help="CSV, TSV, Excel, JSON or JSON Lines, gzipped or not")
        parser.add_argument(
            "--fields",
            nargs="+",
            action="extend",
            default=[],
            metavar="NAME",
            help="further columns to show, in order",
        )
        add_change_option(parser)
        self.add_study_settings(parser)
        add_protocol_option(parser)

    def handle(
        self, *, study: str, file: Path, grades: int | None, overlap: int | None, **options: Any
    ) -> None:
        target = find_or_draft_study(study, grades=grades, overlap=overlap, protocol=options["protocol"])
        arguments = {"file": file, "fields": options["fields"], "if_changed": options["if_changed"]}
        self.run_import(
            target, "annotation.pages.pictures.import_pairs_with_pictures", file.name, **arguments
        )
