from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import add_read_options
from annotation.models import View
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import DEFAULT_MODEL, RANKING_TASKS, resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.training.arguments import add_keep_own_id_option, add_training_options, build_training_config


class Command(commands.Command):
    help = "Fine-tune a ranker on files or on a study. After a kill, the same command resumes."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("--train", metavar="F", help="a table of query, text and label; triples; BEIR")
        source.add_argument("--study", help="learn from this study's labels")
        parser.add_argument("--dev", metavar="F", help="chooses the checkpoint (default: a tenth of train)")
        parser.add_argument("--task", choices=RANKING_TASKS, help="sets the lengths, loss and measure")
        parser.add_argument("--view", choices=View.values, help="what it reads of a study (default: utsb)")
        parser.add_argument("--label", choices=View.values, help="which of a study's labels (default: utsb)")
        parser.add_argument(
            "--model",
            default=DEFAULT_MODEL,
            help="the encoder or cross-encoder to start from (default: %(default)s)",
        )
        parser.add_argument("--out", metavar="DIR", required=True, help="a new directory for the ranker")
        add_training_options(parser)
        add_keep_own_id_option(parser)
        add_read_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        owner = SITE_OWNER
        data: dict[str, Any]
        if options["study"] is not None:
            if options["dev"]:
                raise InputError("A study's dev queries come from the study itself. Leave out --dev.")
            study = find_study(options["study"])
            owner = study.owner_key
            data = {"study_id": study.pk} | {name: options[name] or View.UTSB for name in ("view", "label")}
        elif options["view"] or options["label"]:
            raise InputError("--view and --label go with --study.")
        elif not options["task"]:
            raise InputError("Say which task the files are for: --task document, answer or response.")
        else:
            data = {name: options[name] and resolve_path(options[name]) for name in ("train", "dev")}
        arguments = {
            "model": resolve_model(options["model"]),
            "task": options["task"] or "study",
            "out": resolve_path(options["out"]),
            "settings": asdict(build_training_config(options)),
            "data": data,
            "keep_own_id": options["keep_own_id"],
            **select_read_options(options),
        }
        job = "ranking.training.tasks.train_ranker"
        result = self.run_job(job, owner=owner, title="Train a ranker", arguments=arguments, queue=Queue.GPU)
        if result is not None:
            self.print_result(result, _format_result(result, options["out"]))


def _format_result(result: dict[str, Any], out: str) -> str:
    [(measure, value)] = result["dev"].items()
    text = (
        f"Trained on {result['pairs']:,} pairs of {result['queries']:,} queries. "
        f"Step {result['best_step']:,} of {result['steps']:,} did best on dev, with {measure} {value:.4f}, "
        f"and is in {out}."
    )
    if result["left_for_dev"]:
        text += f"\nLeft out of training, since dev has them too: {result['left_for_dev']:,} of the queries."
    return text
