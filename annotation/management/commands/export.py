import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.aggregation import DEFAULT_METHOD, METHODS
from annotation.exporters import files
from annotation.models import View
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError


class Command(commands.Command):
    help = "Write a study's labels, highlights, pairs, sample, qrels or run to standard output."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("kind", choices=files.KINDS)
        parser.add_argument(
            "--format",
            choices=[*files.TABLE_FORMATS, "trec"],
            default="",
            help="default: csv, or trec for qrels and run",
        )
        parser.add_argument("--view", choices=View.values, default="", help="of TREC files (default: utsb)")
        parser.add_argument("--run", default="", metavar="NAME", help="default: the newest ranker's run")
        parser.add_argument(
            "--labels",
            nargs="+",
            action="extend",
            default=[],
            metavar="NAME",
            help="the label set; for qrels, several on one scale in order of priority",
        )
        parser.add_argument(
            "--aggregate",
            choices=METHODS,
            default="",
            help=f"how the set human combines a pair's judgments (default: {DEFAULT_METHOD})",
        )
        parser.add_argument("--identities", action="store_true", help="name the assessors")
        parser.add_argument("--bodies", action="store_true", help="give each highlight its page's whole text")
        parser.add_argument("--out", type=Path, metavar="FILE", help="its extension sets the format")

    def handle(self, *, study: str, kind: str, out: Path | None, **options: Any) -> None:
        names = "format", "view", "run", "labels", "aggregate", "identities", "bodies"
        arguments = {name: options[name] for name in names}
        if out and kind in files.TABLE_KINDS and out.suffix[1:].lower() in files.TABLE_FORMATS:
            arguments["format"] = arguments["format"] or out.suffix[1:].lower()
        if arguments["format"] == "xlsx" and not out and sys.stdout.isatty():
            raise InputError("A workbook is not for the terminal: give --out FILE.")
        export = files.build_export(find_study(study), kind, **arguments)
        for note in export.notes:
            self.stderr.write(note, str)
        if out:
            _write_atomically(out.resolve(), export.chunks)
        elif binary := getattr(self.stdout, "buffer", None):
            binary.writelines(export.chunks)
            binary.flush()
        else:
            for chunk in export.chunks:
                self.stdout.write(chunk.decode(), ending="")


def _write_atomically(path: Path, chunks: Iterator[bytes]) -> None:
    """Write `chunks` to `path`. A failure leaves no partial file, and keeps any existing one."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file.")
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
