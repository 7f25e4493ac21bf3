"""The methods and options of an intervention experiment. Does not import torch."""

import math
from dataclasses import dataclass

from jobs.errors import InputError

METHODS = ["feature", "parameter", "objective"]
DEFAULT_BASE = "google-bert/bert-base-uncased"  # the paper's
PLAIN = "plain"  # the ranker without an intervention


@dataclass(frozen=True)
class InterventionConfig:
    seeds: int = 5  # runs of each ranker, with consecutive seeds from the training seed
    factor_rate: float = 1e-5  # of a parameter intervention's first stage
    factor_samples: int | None = None  # the maximum number of pairs in that stage
    labeller_epochs: int = 3
    labeller_rate: float = 5e-5
    labeller_words: int | None = None  # the approximate maximum of a labeller's training words

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"The setting {name.replace('_', '-')} must be above 0, not {value}.")


@dataclass(frozen=True)
class LabellerSource:
    """A factor's labeller: `model` unchanged, or fine-tuned on `train` if that is given."""

    model: str  # an absolute path, or else a name on the hub
    train: str | None = None
    dev: str | None = None
