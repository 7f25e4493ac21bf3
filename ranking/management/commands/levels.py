from typing import Any

from django.core.management.base import CommandParser

from annotation.studies import find_study
from jobs import commands
from ranking.config import resolve_model
from ranking.experts.scheduling import build_levels_job
from ranking.experts.storage import delete_study_levels


class Command(commands.Command):
    help = "Add the Bloom levels of a study's queries and pages to the features of its report."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study")
        action = parser.add_mutually_exclusive_group(required=True)
        action.add_argument("--model", metavar="DIR", help="a retriever with a gate, as train_gate makes")
        action.add_argument("--remove", action="store_true", help="go back to the paper's 13 features")

    def handle(self, *args: Any, **options: Any) -> None:
        study = find_study(options["study"])
        if options["remove"]:
            delete_study_levels(study)
            self.print_result({"queries": 0, "pages": 0}, "The next report will have no Bloom levels.")
        elif result := self.run_job(**build_levels_job(study, resolve_model(options["model"]))):
            text = (
                "The next report will have the levels of {queries:,} queries and {pages:,} pages, by {model}."
            )
            self.print_result(result, text.format(**result))
