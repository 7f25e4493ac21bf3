"""Fine-tune labellers on the factors' own data, or load existing ones."""

import random
from itertools import accumulate, islice
from operator import attrgetter
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from annotation.formats.options import get_read_options
from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.batches import get_default_device
from ranking.checkpoints import open_encoder
from ranking.config import get_model_name
from ranking.data.splits import split_dev
from ranking.hub import get_model_directory
from ranking.interventions.config import InterventionConfig, LabellerSource
from ranking.labellers import FACTORS
from ranking.labellers.base import Labeller
from ranking.labellers.storage import LABELLER_CLASSES, LABELLER_FILE, load_labeller, save_labeller
from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.splits import read_split
from ranking.training.checkpointing import CheckpointStore, FileCheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.driver import train_model
from ranking.words.instances import Instance

DEV_WORDS = 10_000
_STEP_WORDS, _STEP_ITEMS = 400, 32  # approximate maxima for a step


class LabellerLesson:
    def __init__(self, labeller: Labeller, train: list[Instance], dev: list[Instance]) -> None:
        self._labeller, self._train, self._dev = labeller, train, dev
        self.model: nn.Module = labeller
        self.head = list(labeller.head.parameters())
        words = fmean(_count_words(labeller.factor, instance) for instance in train)
        self.batch = max(1, min(_STEP_ITEMS, round(_STEP_WORDS / words)))

    def items(self, rng: random.Random) -> list[Instance]:
        return rng.sample(self._train, len(self._train))

    def tokens(self, item: Instance) -> int:
        return 2 * _count_words(self._labeller.factor, item)

    def loss(self, items: list[Instance]) -> Tensor:
        texts = [self._labeller.get_texts(item) for item in items]
        vectors = iter(self._labeller.encode_words([text for item_texts in texts for text in item_texts]))
        item_vectors = [list(islice(vectors, len(item_texts))) for item_texts in texts]
        return torch.stack(list(map(self._labeller.compute_loss, items, item_vectors))).mean()

    def check(self) -> float:
        return self._labeller.compute_score(self._dev)


class LabellerTrainer:
    """Reads the data and model on construction, so that bad input fails before any training."""

    def __init__(self, factor: str, source: LabellerSource, plan: InterventionConfig) -> None:
        self._train, self._dev = _read_splits(factor, source, plan.labeller_words)
        model_name, data_name = get_model_name(source.model), get_model_name(source.train or "")
        if not self._train:
            raise InputError(f"{data_name} has no text to learn from, besides those of dev.")
        if len(tags := LABELLER_CLASSES[factor].collect_tags(self._train)) < 2:
            raise InputError(f"{data_name} has one label throughout, so nothing can be learnt.")
        checkpoint = open_encoder(model_name, get_model_directory(source.model))
        torch.manual_seed(0)
        self._labeller = LABELLER_CLASSES[factor](checkpoint, factor, tags)
        epochs = plan.labeller_epochs
        self._config = TrainingConfig(epochs=epochs, rate=plan.labeller_rate, checks=epochs)
        # Equal for runs that must give the same labeller.
        self.key = hash_content(self._labeller.compute_digest(), self._config, *self._train, None, *self._dev)
        self._labeller.record = {
            "name": f"{model_name}, fine-tuned on {data_name}",
            "key": self.key,
            "words": sum(_count_words(factor, instance) for instance in self._train),
            "measure": self._labeller.measure,
        }

    def train_labeller(
        self, progress: Progress = ignore_progress, store: CheckpointStore | None = None
    ) -> Labeller:
        """Train and return the labeller, with its best dev score in its record."""
        labeller = self._labeller.to(get_default_device())
        stage = f"Training the labeller for {FACTORS[labeller.factor]}"
        lesson = LabellerLesson(labeller, self._train, self._dev)
        history = train_model(lesson, self._config, stage=stage, progress=progress, store=store)
        labeller.record["score"] = history.best[1]
        return labeller


def _read_splits(
    factor: str, source: LabellerSource, max_words: int | None
) -> tuple[list[Instance], list[Instance]]:
    """Return disjoint train and dev instances. Without a dev file, hold out a tenth of the texts."""
    train = read_split(PROBING_TASKS[factor], Path(source.train or ""), max_words)
    get_source = attrgetter("source_words")
    if source.dev:
        dev = read_split(PROBING_TASKS[factor], Path(source.dev), DEV_WORDS)
    else:
        dev = sorted(split_dev(train, None, get_source)[1], key=Instance.compute_digest)
    train, dev = split_dev(train, _truncate_to_words(factor, dev, DEV_WORDS), get_source)
    return _truncate_to_words(factor, train, max_words) if max_words else train, dev


def _truncate_to_words(factor: str, instances: list[Instance], max_words: int) -> list[Instance]:
    offsets = accumulate((_count_words(factor, instance) for instance in instances), initial=0)
    return [instance for instance, offset in zip(instances, offsets, strict=False) if offset < max_words]


def _count_words(factor: str, instance: Instance) -> int:
    return sum(map(len, LABELLER_CLASSES[factor].get_texts(instance)))


def load_or_train_labellers(
    sources: dict[str, LabellerSource], plan: InterventionConfig, root: Path, progress: Progress
) -> list[Labeller]:
    """Return each factor's labeller, saving new ones under `root`. Validate all sources first."""
    labellers, trainers = {}, {}
    for factor, source in sources.items():
        progress(f"Preparing the labeller for {FACTORS[factor]}")
        if source.train is None:
            directory = get_model_directory(source.model)
            labellers[factor] = load_labeller(get_model_name(source.model), directory, factor)
            continue
        trainer, directory = LabellerTrainer(factor, source, plan), root / factor
        if not (directory / LABELLER_FILE).exists():
            trainers[factor] = trainer
            continue
        labellers[factor] = load_labeller(str(directory), directory, factor)
        if labellers[factor].record.get("key") != trainer.key:
            raise build_conflict_error(directory, "labeller")
    get_read_options().check_columns_applied()
    for factor in list(trainers):
        directory, state_path = root / factor, root / f"{trainers[factor].key}.pt"
        root.mkdir(parents=True, exist_ok=True)
        store = FileCheckpointStore(state_path)
        save_labeller(trainers.pop(factor).train_labeller(progress, store), directory)
        state_path.unlink(missing_ok=True)
        labellers[factor] = load_labeller(str(directory), directory, factor)
    return [labellers[factor] for factor in sources]


def build_conflict_error(directory: Path, kind: str) -> InputError:
    """Return the error for an output directory that holds a different model."""
    return InputError(
        f"{directory} holds a {kind} with other data or settings, or from an earlier version of Qrelab. "
        "Give a new directory, or remove it."
    )
