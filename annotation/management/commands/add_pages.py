from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.errors import format_list
from annotation.importers.command import ImportCommand
from annotation.studies import find_study
from jobs.errors import InputError


class Command(ImportCommand):
    help = "Give documents their pages, from a directory, a zip file or a WARC file."
    reads_tables = reads_text = False

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("files", nargs="+", type=Path, help="pages are matched by doc_id, or else by URL")

    def handle(self, *, study: str, files: list[Path], queue: bool, **_: Any) -> None:
        if queue and any(path.is_dir() for path in files):
            raise InputError("A directory cannot be sent to a worker. Zip it, or leave out --queue.")
        title = format_list((path.resolve().name for path in files), 3)
        self.run_import(find_study(study), "annotation.pages.importing.add_pages", title, files=files)
