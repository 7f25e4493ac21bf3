"""Names and defaults shared by the retriever, its pages and its commands. Does not import torch."""

from dataclasses import dataclass

from jobs.errors import InputError
from ranking.training.config import TrainingConfig

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Bloom's taxonomy, as Anderson and Krathwohl (2001) revised it.
LEVELS = ["Remember", "Understand", "Apply", "Analyze", "Evaluate", "Create"]
MIXTURES = ["bloom", "uniform", "none"]  # how the experts are weighted, if there are any

GATE_DEFAULTS = TrainingConfig(epochs=4, rate=1e-4, head_rate=3e-4, checks=4)
RETRIEVER_DEFAULTS = TrainingConfig(epochs=2, rate=2e-5, head_rate=1e-4, checks=4, dev_samples=2000)


@dataclass(frozen=True)
class ExpertsConfig:
    mixture: str = "bloom"
    tune_encoder: bool = False
    hard_negatives: bool = False  # each pair brings a text that is not relevant to its query

    def __post_init__(self) -> None:
        if self.mixture not in MIXTURES:
            raise InputError(f"The experts are one of {', '.join(MIXTURES)}, not {self.mixture!r}.")
        if self.mixture == "none" and not self.tune_encoder:
            raise InputError("With no experts and a frozen encoder, nothing would learn. Add --tune-encoder.")


RETRIEVAL_MEASURES = ["nDCG@10", "R@100"]  # BEIR's
PERSONALISATION_MEASURES = ["nDCG@10", "MRR@10", "MAP@100"]  # those of Bassani and others
