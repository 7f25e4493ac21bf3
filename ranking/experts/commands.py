"""Code shared by the commands that train and run retrievers."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import add_read_options
from jobs import commands
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.training.arguments import add_prompt_options, build_training_config, select_prompts


class RetrieverTrainingCommand(commands.Command):
    can_queue = has_figures = True

    def add_data_arguments(self, parser: CommandParser, train_help: str) -> None:
        """Add the options for data, prompts and the output directory."""
        parser.add_argument("--train", metavar="F", required=True, help=train_help)
        parser.add_argument("--dev", metavar="F", help="chooses the checkpoint (default: a tenth of --train)")
        parser.add_argument("--out", metavar="DIR", required=True, help="a new directory for the retriever")
        add_prompt_options(parser)
        add_read_options(parser)

    def run_training(self, job: str, title: str, **arguments: Any) -> Any:
        """Run or queue the job function named `job`, and return its result if it ran."""
        options = self.options
        arguments |= {name: options[name] and resolve_path(options[name]) for name in ("train", "dev", "out")}
        arguments |= {"model": resolve_model(options["model"]), "prompts": select_prompts(options)}
        arguments["settings"] = asdict(build_training_config(options))
        arguments |= select_read_options(options)
        path = f"ranking.experts.tasks.training.{job}"
        return self.run_job(path, owner=SITE_OWNER, title=title, arguments=arguments, queue=Queue.GPU)

    def format_summary(self, result: dict[str, Any], items: str) -> str:
        """Return the example count and best dev score as sentences."""
        [(measure, value)], out = result["dev"].items(), self.options["out"]
        has_overlap = result["left_for_dev"] and self.options["dev"]
        excluded = f" Left out, since dev has them too: {result['left_for_dev']:,}." if has_overlap else ""
        return (
            f"Trained on {result['examples']:,} {items}.{excluded} Step {result['best_step']:,} of "
            f"{result['steps']:,} did best on dev, with {measure} {value:.4f}, and is in {out}."
        )


def add_search_options(parser: CommandParser) -> None:
    """Add the options that `retrieve` and `personalise` share."""
    add = parser.add_argument
    add("--out", metavar="DIR", help="write the comparison as CSV and LaTeX, and each query's measures")
    add("--index", metavar="DIR", help="where the index is kept (default: in QRELAB_HOME)")
    add("--allow-seen", action="store_true", help="also measure queries in a model's train or dev data")
    add_read_options(parser)


def prepare_output_paths(files: list[str], directory: str | None, inputs: Iterable[str | None]) -> None:
    """Validate the absolute paths `files` and create `directory`, before any slow work.

    An input that is a directory protects its JSON Lines and qrels files from being overwritten.
    """
    input_paths = {Path(path) for path in inputs if path}
    for path in map(Path, files):
        in_collection = {".jsonl", ".tsv"} & set(path.suffixes) and input_paths & set(path.parents)
        if path in input_paths or (path.exists() and in_collection) or files.count(str(path)) > 1:
            raise InputError(f"{path}: each --run needs a file of its own, which is not an input.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path}: --run names a file, in a directory that exists.")
    if directory:
        Path(directory).mkdir(parents=True, exist_ok=True)
