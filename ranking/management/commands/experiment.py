from typing import Any

from django.core.management.base import CommandParser

from annotation.models import View
from annotation.studies import find_study
from jobs import commands
from ranking.config import DEFAULT_MODEL, resolve_model
from ranking.study.experiments import prepare_experiment_job
from ranking.training.arguments import add_training_options, build_training_config


class Command(commands.Command):
    help = "Train a ranker per view by folds of queries, and report. After a kill, the same command resumes."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study")
        parser.add_argument("--model", default=DEFAULT_MODEL, help="the base model (default: %(default)s)")
        parser.add_argument("--label", choices=View.values, default="utsb", help="to learn (default: utsb)")
        parser.add_argument("--folds", type=int, default=5, metavar="N", help="default: %(default)s")
        parser.add_argument("--second-seed", action="store_true", help="train UTS again, for the noise floor")
        add_training_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        study = find_study(options["study"])
        choices = {name: options[name] for name in ("label", "folds", "second_seed")}
        job = prepare_experiment_job(
            study, model=resolve_model(options["model"]), settings=build_training_config(options), **choices
        )
        if (result := self.run_job(**job)) is None:
            return
        lines = [
            "{name}: {measure} {value:.4f} on {queries:,} held-out queries".format(**row, **row["held_out"])
            for row in result["rankers"]
            if row["held_out"]
        ]
        lines.append(f"Experiment {result['experiment']} is under Rankers > Train. Its runs: {result['run']}")
        lines.append(f"The dashboard has the new report. For its files: qrelab report {study.slug} --out DIR")
        self.print_result(result, "\n".join(lines))
