from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.gold.grades import KINDS
from annotation.importers.command import ImportCommand
from annotation.studies import find_study


class Command(ImportCommand):
    help = "Import gold questions (practice, qualification or gold) with their accepted grades."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path, help="a table with query_id, doc_id and utsb_accepted")
        kinds = [kind.value for kind in KINDS]
        parser.add_argument(
            "--kind", choices=kinds, default="gold", help="for rows without one (default: gold)"
        )

    def handle(self, *, study: str, file: Path, kind: str, **_: Any) -> None:
        importer = "annotation.gold.importing.import_gold_questions"
        self.run_import(find_study(study), importer, file.name, file=file, kind=kind)
