"""Probe hyperparameters (defaults from Fan and others, Appendix C) and suites. Does not import torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any, Self

from jobs.errors import InputError
from ranking.config import PRECISIONS
from ranking.probing.catalog import PROBING_TASKS

_MAX_VALUES = {"seeds": 100, "hidden": 8192, "epochs": 10_000, "patience": 10_000, "batch": 10_000}


@dataclass(frozen=True)
class ProbeConfig:
    hidden: int = 0  # units of an MLP's one hidden layer; with none, the probe is linear
    batch: int = 80  # sentences
    rate: float = 1e-3
    epochs: int = 50
    patience: int = 3
    seeds: int = 0  # by default 5 where models are compared, and else 1
    sides: bool = False  # also give each single text as the right input
    control: bool = False  # also learn labels assigned to word types at random
    random: bool = False  # also probe the base's architecture with random weights
    precision: str = "exact"  # the encoder's

    def __post_init__(self) -> None:
        for name, maximum in _MAX_VALUES.items():
            minimum = int(name not in ("hidden", "seeds"))
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise InputError(f"The setting {name} must be from {minimum} to {maximum:,}, not {value}.")
        if not 0 < self.rate < math.inf:
            raise InputError(f"The setting rate must be above 0, not {self.rate}.")
        if self.precision not in PRECISIONS:
            raise InputError(f"The precision is one of {', '.join(PRECISIONS)}, not {self.precision!r}.")

    @property
    def hyperparameters(self) -> tuple[float, ...]:
        """The values that determine what a probe learns from given vectors."""
        return self.hidden, self.batch, self.rate, self.epochs, self.patience


SPLITS = ("train", "dev", "test")
LIMIT_NAMES = tuple(f"max_{split}" for split in SPLITS)
RANDOM_MODEL = "random weights"


@dataclass(frozen=True)
class TaskFiles:
    """One task's files. Paths are absolute, and the limits count sentences, pairs or documents."""

    task: str
    test: str
    train: str = ""
    dev: str = ""  # or else a tenth of train
    max_train: int | None = None
    max_dev: int | None = None
    max_test: int | None = None
    filter: bool = True  # whether a vocabulary applies

    def __post_init__(self) -> None:
        task = PROBING_TASKS[self.task]
        if not (self.test and (self.train or (self.dev and task.supports_cosine))):
            raise InputError(f"{task.title} needs test and train{' or dev' * task.supports_cosine} data.")
        for name in LIMIT_NAMES:
            if (limit := getattr(self, name)) is not None and limit < 1:
                raise InputError(f"The cap {name} must be above 0, not {limit}.")


@dataclass(frozen=True)
class ProbedModel:
    name: str
    model: str  # an absolute path, or else a name on the hub
    vocabulary: str = ""  # the retrieval collection whose vocabulary filters the data


@dataclass(frozen=True)
class ProbeSuite:
    title: str
    tasks: list[TaskFiles]
    models: list[ProbedModel] = field(default_factory=list)  # the base, then the rankers
    settings: ProbeConfig = field(default_factory=ProbeConfig)
    vocabulary: str = ""  # the default for models without their own

    def __post_init__(self) -> None:
        keys = [files.task for files in self.tasks]
        if duplicates := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"the task {duplicates[0]} is there twice.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Invert `dataclasses.asdict`, which serialises a suite for a job."""
        tasks = [TaskFiles(**item) for item in values["tasks"]]
        models = [ProbedModel(**item) for item in values["models"]]
        return cls(values["title"], tasks, models, ProbeConfig(**values["settings"]), values["vocabulary"])

    def with_models(self, models: Sequence[ProbedModel]) -> Self:
        """Return a copy with `models`, giving each a unique name and a vocabulary."""
        completed: list[ProbedModel] = []
        for model in models:
            name = model.name or _derive_name(model, models)
            used_names = {RANDOM_MODEL, *(other.name for other in completed)}
            numbered = chain([name], (f"{name} ({number})" for number in count(2)))
            name = next(candidate for candidate in numbered if candidate not in used_names)
            completed.append(ProbedModel(name, model.model, model.vocabulary or self.vocabulary))
        return replace(self, models=completed)

    @property
    def seed_count(self) -> int:
        return self.settings.seeds or (5 if self.models[1:] else 1)


def _derive_name(model: ProbedModel, models: Sequence[ProbedModel]) -> str:
    """Return the last component of the model's path, with its parent if others in `models` share it."""
    suffix, others = model.model.split("/")[-2:], [other.model.split("/")[-2:] for other in models]
    is_ambiguous = any(other[-1] == suffix[-1] and other != suffix for other in others)
    return "/".join(suffix) if is_ambiguous else suffix[-1]
