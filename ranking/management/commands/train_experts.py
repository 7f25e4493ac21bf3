from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from ranking.config import resolve_model
from ranking.experts.commands import RetrieverTrainingCommand
from ranking.experts.config import DEFAULT_ENCODER, MIXTURES, RETRIEVER_DEFAULTS, ExpertsConfig
from ranking.training.arguments import add_keep_own_id_option, add_training_options


class Command(RetrieverTrainingCommand):
    help = "Train a bi-encoder's Bloom experts, or their controls. After a kill, the same command resumes."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_data_arguments(parser, "a table of query, text and label; triples; a BEIR directory")
        parser.add_argument(
            "--model",
            default=DEFAULT_ENCODER,
            help="a directory from train_gate, or any bi-encoder (default: %(default)s)",
        )
        parser.add_argument("--gate", metavar="DIR", help="take the gate from this retriever instead")
        parser.add_argument(
            "--experts",
            choices=MIXTURES,
            default="bloom",
            help="weighted by the gate (the default), equally, or none",
        )
        parser.add_argument("--tune-encoder", action="store_true", help="train the encoder too")
        parser.add_argument(
            "--hard-negatives", action="store_true", help="add to each pair a text that is not relevant"
        )
        add_keep_own_id_option(parser)
        add_training_options(parser, RETRIEVER_DEFAULTS)

    def handle(self, *args: Any, **options: Any) -> None:
        design = ExpertsConfig(options["experts"], options["tune_encoder"], options["hard_negatives"])
        gate = options["gate"] and resolve_model(options["gate"])
        result = self.run_training(
            "train_experts",
            "Train a retriever",
            gate=gate,
            design=asdict(design),
            keep_own_id=options["keep_own_id"],
        )
        if result is not None:
            self.print_result(result, self.format_summary(result, "pairs"))
