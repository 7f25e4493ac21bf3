from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandParser

from ranking.config import resolve_model, resolve_path
from ranking.experts.commands import RetrieverTrainingCommand
from ranking.experts.config import DEFAULT_ENCODER, GATE_DEFAULTS, LEVELS
from ranking.training.arguments import add_training_options


class Command(RetrieverTrainingCommand):
    help = "Train the gate that predicts a text's Bloom levels. After a kill, the same command resumes."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_data_arguments(
            parser, "a table of texts, with a column for each level or one that lists them"
        )
        parser.add_argument(
            "--test", metavar="F", action="append", default=[], help="measure it on these; may repeat"
        )
        parser.add_argument(
            "--model",
            default=DEFAULT_ENCODER,
            help="the encoder that the gate starts from (default: %(default)s)",
        )
        parser.add_argument(
            "--encoder",
            default=DEFAULT_ENCODER,
            help="the bi-encoder that it is saved with (default: %(default)s)",
        )
        parser.add_argument(
            "--allow-seen", action="store_true", help="also measure test texts that are in train or dev"
        )
        add_training_options(parser, GATE_DEFAULTS, "texts")

    def handle(self, *args: Any, **options: Any) -> None:
        tests = list(map(resolve_path, options["test"]))
        result = self.run_training(
            "train_gate",
            "Train a gate",
            encoder=resolve_model(options["encoder"]),
            tests=tests,
            allow_seen=options["allow_seen"],
        )
        if result is not None:
            lines = [
                line for test in result["tests"] for line in _format_test_result(test, options["allow_seen"])
            ]
            self.print_result(result, "\n".join([self.format_summary(result, "texts"), *lines]))


def _format_test_result(test: dict[str, Any], allow_seen: bool) -> Iterator[str]:
    yield f"{test['file']}: macro F1 {test['macro F1']:.4f} on {test['texts']:,} texts"
    yield "  " + ", ".join(f"{name} {test[name]:.3f}" for name in LEVELS if name in test)
    yield f"  The likeliest level is right for {test['top_level_right']:.1%}."
    if test["texts_seen"] and not allow_seen:
        yield f"  Left out, since train or dev has them too: {test['texts_seen']:,}."
    elif test["texts_seen"]:
        rest = (
            "" if (value := test["macro F1 unseen"]) is None else f" Without them, macro F1 is {value:.4f}."
        )
        yield f"  Also in train or dev: {test['texts_seen']:,}.{rest}"
