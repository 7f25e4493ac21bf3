"""The hyperparameters of a training run. No torch."""

import math
from dataclasses import dataclass

from jobs.errors import InputError

LOSSES = ["cross-entropy", "hinge", "softmax"]


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int = 2
    batch: int = 32  # pairs
    rate: float = 3e-5  # the encoder's, at its peak
    head_rate: float = 1e-3
    seed: int = 0
    checks: int = 8  # measurements on dev, spread evenly, the last at the end
    samples: int | None = None  # the maximum number of pairs in an epoch
    dev_samples: int = 5000  # the approximate maximum number of pairs in a check
    loss: str | None = None  # by default, the task's

    def __post_init__(self) -> None:
        for name in ("epochs", "batch", "rate", "head_rate", "checks", "samples", "dev_samples"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"The setting {name.replace('_', '-')} must be above 0, not {value}.")
        if self.loss not in (None, *LOSSES):
            raise InputError(f"The loss is one of {', '.join(LOSSES)}, not {self.loss!r}.")
