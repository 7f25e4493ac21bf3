from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.errors import format_count
from annotation.lifecycle.tasks import build_clone_job
from annotation.studies import find_study, require_free_slug
from jobs import commands
from jobs.errors import InputError


class Command(commands.Command):
    help = "Create a study with another's settings, instructions and gold."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the short name of the study to copy")
        parser.add_argument("name", help="the new study's short name")
        parser.add_argument("--title", default="", help="what assessors see (default: the short name)")
        parser.add_argument("--pairs", action="store_true", help="copy all its pairs too, without labels")

    def handle(self, *, study: str, name: str, title: str, pairs: bool, **options: Any) -> None:
        require_free_slug(name)
        if len(title) > 200:
            raise InputError(f"--title has {len(title)} characters, and the limit is 200.")
        if result := self.run_job(**build_clone_job(find_study(study), name, title=title, with_pairs=pairs)):
            copied = f"{format_count(result['pairs'], 'pair')} and {format_count(result['checks'], 'check')}"
            self.print_result(result, f"Created {name} with the settings of {study}, {copied}.")
