from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import ImportCommand
from annotation.models import LabelSource, Study
from annotation.studies import build_study, find_study
from jobs.errors import InputError


class Command(ImportCommand):
    help = "Add assessors' labels from a table, or a label set from TREC qrels."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path, help="a table of labels, or qrels")
        parser.add_argument("--grades", type=int, help="how many grades the file's scale has: 4 for 0 to 3")
        parser.add_argument("--missing", default="", help="a value that means no label, as in --missing=-1")
        parser.add_argument(
            "--add-pairs", action="store_true", help="add pairs that the study lacks, without text"
        )
        parser.add_argument(
            "--skip-unknown", action="store_true", help="skip the labels of pairs that the study lacks"
        )
        parser.add_argument("--replace", action="store_true", help="drop the set's stored labels")
        parser.add_argument("--name", default="", help="the label set to store qrels as (default: reference)")
        parser.add_argument(
            "--source", choices=LabelSource.values, default="", help="who made the qrels (default: human)"
        )

    def handle(self, *, study: str, file: Path, grades: int | None, **options: Any) -> None:
        names = "missing", "add_pairs", "skip_unknown", "replace", "name", "source"
        arguments = {name: options[name] for name in names}
        importer = "annotation.importers.labels.import_labels_file"
        self.run_import(
            _find_target_study(study, grades), importer, file.name, file=file, grades=grades, **arguments
        )


def _find_target_study(slug: str, grades: int | None) -> Study:
    try:
        return find_study(slug)
    except InputError as error:
        if grades is None:
            raise InputError(f"{error} To make one from a table of labels alone, give --grades.") from None
        return build_study(slug, grades=grades)
