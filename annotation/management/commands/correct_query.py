from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from annotation.lifecycle.queries import correct_query, find_query
from annotation.studies import find_study
from jobs import commands


class Command(commands.Command):
    help = "Correct a query's text. Its judgments keep the text that was shown."
    has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("query_id")
        parser.add_argument("text", help="the corrected text")
        parser.add_argument(
            "--reopen", action="store_true", help="discount earlier judgments, and collect new ones"
        )

    def handle(self, *, study: str, query_id: str, text: str, reopen: bool, **options: Any) -> None:
        correction = correct_query(find_query(find_study(study), query_id), text, reopen=reopen)
        self.print_result(asdict(correction), correction.describe())
