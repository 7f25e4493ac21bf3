from typing import Any

from django.core.management.base import CommandParser

from annotation.lifecycle.studies import rename_study
from annotation.studies import find_study
from jobs import commands


class Command(commands.Command):
    help = "Change a study's short name. Links with the former name keep working."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("name", help="its new short name")

    def handle(self, *, study: str, name: str, **options: Any) -> None:
        rename_study(find_study(study), name)
        self.print_result(None, f"Renamed {study} to {name}.")
