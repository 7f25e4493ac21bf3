from typing import Any

from django.core.management.base import CommandParser

from annotation.studies import find_study
from jobs import commands
from ranking.config import DEFAULT_MODEL, PRECISIONS, resolve_model
from ranking.study.tasks import build_rank_job

_SUMMARY = "Ranked {pairs:,} pairs in both views with {name}: {scored:,} new scores, {reused:,} reused."


class Command(commands.Command):
    help = "Score both views of a study's pairs with a cross-encoder."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study")
        parser.add_argument(
            "--model", default=DEFAULT_MODEL, help="a Hugging Face name or a directory (default: %(default)s)"
        )
        parser.add_argument(
            "--precision",
            choices=PRECISIONS,
            default="exact",
            help="half (for a GPU) and int8 (for a CPU) are faster, but may swap close results",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        study = find_study(options["study"])
        result = self.run_job(**build_rank_job(study, resolve_model(options["model"]), options["precision"]))
        if result is not None:
            self.print_result(result, _SUMMARY.format(**result))
