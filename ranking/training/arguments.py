"""The command-line options that the training commands share."""

from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser

from ranking.training.config import LOSSES, TrainingConfig

_OPTIONS = [
    ("epochs", int, "passes over the data"),
    ("batch", int, "pairs in a step"),
    ("rate", float, "the encoder's peak learning rate"),
    ("head_rate", float, "the head's fixed learning rate"),
    ("seed", int, "decides the order, the dropout and a new head"),
    ("samples", int, "the maximum number of pairs in an epoch, sampled for each"),
    ("checks", int, "how many times to measure on dev and save the state"),
    ("dev_samples", int, "the approximate maximum number of pairs in a check"),
]


def add_training_options(
    parser: CommandParser, defaults: TrainingConfig | None = None, items: str = "pairs"
) -> None:
    """Add the options of `TrainingConfig`. A model with its own `defaults` has no --loss."""
    numbers = [(name, value_type, text.replace("pairs", items)) for name, value_type, text in _OPTIONS]
    add_numeric_options(parser, numbers, defaults or TrainingConfig)
    if defaults is None:
        parser.add_argument("--loss", choices=LOSSES, help="default: the task's")


def add_numeric_options(
    parser: CommandParser, numbers: Sequence[tuple[str, type, str]], defaults: object
) -> None:
    """Add an option for each (name, type, help) in `numbers`, with its default from `defaults`."""
    for name, value_type, help_text in numbers:
        default = getattr(defaults, name)
        help_text += f" (default: {'all' if default is None else default})"
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=value_type, default=default, metavar="N", help=help_text)


def build_training_config(options: dict[str, Any]) -> TrainingConfig:
    """Return the config that a command's parsed `options` give."""
    return TrainingConfig(**{name: options[name] for name in vars(TrainingConfig()) if name in options})


def add_prompt_options(parser: CommandParser) -> None:
    """Add --query-prompt and --document-prompt."""
    for side in ("query", "document"):
        help_text = f"goes before each {side} (default: the model's own)"
        parser.add_argument(f"--{side}-prompt", metavar="TEXT", help=help_text)


def select_prompts(options: dict[str, Any]) -> dict[str, str]:
    """Return the prompts that were given, by "query" and "document"."""
    prompts = {side: options[f"{side}_prompt"] for side in ("query", "document")}
    return {side: prompt for side, prompt in prompts.items() if prompt is not None}


def add_keep_own_id_option(parser: CommandParser) -> None:
    """Add --keep-own-id."""
    help_text = "keep a BEIR result that has its query's id (default: drop it, unless it is judged relevant)"
    parser.add_argument("--keep-own-id", action="store_true", help=help_text)
