"""The base class of `import_quepid` and `import_workbench`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import ImportCommand
from annotation.models import LabelSource
from annotation.search.commands import find_or_draft_one_step_study


class ToolImportCommand(ImportCommand):
    reads_tables = False
    importer: str
    option_names: tuple[str, ...] = ("name", "source", "scale", "round", "replace")

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        parser.add_argument("--name", default="", help="the label set (default: the tool's name)")
        parser.add_argument(
            "--source", choices=LabelSource.values, default="", help="who rated (default: human)"
        )
        parser.add_argument(
            "--scale", default="", metavar="LIST", help="the possible ratings, such as 1,2,3,4"
        )
        parser.add_argument(
            "--round", action="store_true", help="round other ratings to the nearest of those"
        )
        parser.add_argument("--replace", action="store_true", help="replace the set's stored labels")
        self.add_study_settings(parser)

    def handle(self, *, study: str, file: Path, **options: Any) -> None:
        arguments = {name: options[name] for name in self.option_names}
        target = find_or_draft_one_step_study(study, options)
        self.run_import(target, self.importer, file.name, file=file, grades=options["grades"], **arguments)
