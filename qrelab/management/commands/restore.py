from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from jobs import commands
from qrelab import backup


class Command(commands.Command):
    help = "Restore a backup into a home that has no site"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("source", type=Path, metavar="FILE", help="a `backup` archive, or a daily copy")

    def handle(self, *args: Any, source: Path, **options: Any) -> None:
        backup.restore_backup(source, self.progress)
        self.print_result(None, f"Restored {source} into {settings.HOME}.")
