from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from jobs import commands
from qrelab import backup


class Command(commands.Command):
    help = "Write the whole site to one archive, even while it is serving"

    def add_arguments(self, parser: CommandParser) -> None:
        help_text = "a new file, or a directory (default: the current one)"
        parser.add_argument("target", type=Path, nargs="?", default=Path(), metavar="FILE", help=help_text)

    def handle(self, *args: Any, target: Path, **options: Any) -> None:
        if target.is_dir():
            target /= f"qrelab-{timezone.now():%Y-%m-%d-%H%M%S}.zip"
        backup.write_archive(target, self.progress)
        self.print_result(None, str(target))
