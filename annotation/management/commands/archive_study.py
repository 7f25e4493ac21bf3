from typing import Any

from django.core.management.base import CommandParser

from annotation.lifecycle.studies import set_archived
from annotation.studies import find_study
from jobs import commands


class Command(commands.Command):
    help = "Close a study and protect its data from imports and removals."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("--undo", action="store_true", help="unarchive it; it stays closed")

    def handle(self, *, study: str, undo: bool, **options: Any) -> None:
        target = find_study(study)
        set_archived(target, archived=not undo)
        action = "unarchived" if undo else "archived"
        self.print_result(None, f"Study {study} is {action}, and {target.state}.")
