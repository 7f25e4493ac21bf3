"""Run a suite with one model in memory at a time, reusing cached vectors and scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from annotation.formats import corpora
from annotation.formats.files import TextFile
from annotation.formats.options import get_read_options
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.checkpoints import open_encoder
from ranking.data.datasets import read_topics
from ranking.hub import get_model_directory
from ranking.probing.cache import Arrays, ProbeCache, VectorFile, Vectors, compute_cache_key
from ranking.probing.config import RANDOM_MODEL, ProbedModel, ProbeSuite
from ranking.probing.datasets import ProbeDataset, describe_dataset
from ranking.probing.encoding import FrozenEncoder, randomise_weights
from ranking.probing.probes import fit_cosine_probes
from ranking.probing.results import LEFT, RIGHT, DatasetKey, ProbeResult, SuiteResults
from ranking.probing.splits import InstanceFilter
from ranking.probing.training import ProbeTrainer
from ranking.words.measures import compute_percentage
from ranking.words.windows import Windower


def run_suite(suite: ProbeSuite, cache: ProbeCache, progress: Progress = ignore_progress) -> SuiteResults:
    """Return the results of `suite`. All files and models are validated before any is encoded."""
    directories = {model.name: get_model_directory(model.model) for model in suite.models}

    def load_encoder(model: ProbedModel, *, randomise: bool = False) -> FrozenEncoder:
        progress(f"Opening {model.name}")
        checkpoint = open_encoder(model.name, directories[model.name])
        return FrozenEncoder(
            randomise_weights(checkpoint) if randomise else checkpoint, suite.settings.precision
        )

    base, *rankers = suite.models
    shapes = [load_encoder(model).shape for model in rankers]
    encoder = load_encoder(base)
    datasets = _read_datasets(suite, encoder, progress)
    get_read_options().check_columns_applied()
    for dataset in datasets.values():
        rows = sum(split.row_count for split in dataset.splits.values())
        cache.require_capacity(2 * rows * max(a * b for a, b in [encoder.shape, *shapes]), dataset.task.title)
    results = SuiteResults({key: describe_dataset(dataset) for key, dataset in datasets.items()}, {}, {})

    def probe_model(name: str, encoder: FrozenEncoder, keys: list[DatasetKey], sides: list[str]) -> None:
        results.fingerprints[name] = encoder.fingerprint
        for side, key in product(sides, keys):
            if side == LEFT or datasets[key].task.is_single_text:
                title = f"{name}, {datasets[key].task.name}{', right input' * (side == RIGHT)}"
                run = ProbeRun(datasets[key], encoder, side, suite, cache, progress, title)
                control = name != RANDOM_MODEL and side == LEFT
                results.probe_results[*key, name, side] = run.compute_result(control=control)

    sides = [LEFT, RIGHT] if suite.settings.sides else [LEFT]
    probe_model(base.name, encoder, list(datasets), sides)
    del encoder
    for model in rankers:
        model_keys = {(files.task, model.vocabulary * files.filter) for files in suite.tasks}
        probe_model(model.name, load_encoder(model), [key for key in datasets if key in model_keys], sides)
    if suite.settings.random:
        probe_model(RANDOM_MODEL, load_encoder(base, randomise=True), list(datasets), [LEFT])
    return results


def _read_datasets(
    suite: ProbeSuite, base: FrozenEncoder, progress: Progress
) -> dict[DatasetKey, ProbeDataset]:
    """Read each task under each vocabulary. Tasks on one corpus are adjacent, to share its vectors."""
    datasets = {}
    for vocabulary in dict.fromkeys(model.vocabulary for model in suite.models[1:] or suite.models):
        keep = build_vocabulary_filter(Path(vocabulary), base.windower, progress) if vocabulary else None
        for done, files in enumerate(sorted(suite.tasks, key=lambda files: files.test)):
            progress("Reading the tasks", done, len(suite.tasks))
            if (key := (files.task, vocabulary * files.filter)) not in datasets:
                datasets[key] = ProbeDataset.read(files, keep if files.filter else None)
    return datasets


@dataclass
class ProbeRun:
    """Probes one model on one side of one task."""

    dataset: ProbeDataset
    encoder: FrozenEncoder
    side: str
    suite: ProbeSuite
    cache: ProbeCache
    progress: Progress
    title: str = ""  # prefixes each progress message

    def compute_result(self, *, control: bool) -> ProbeResult:
        """Return the result over all seeds, with the control task's score if `control` is set."""
        has_train, layers = "train" in self.dataset.splits, list(range(self.encoder.shape[0]))
        seeds = range(self.suite.seed_count if has_train else 1)
        runs = [self._get_scores(self.dataset, seed, layers) for seed in seeds]
        stacked: dict[str, Any] = {name: np.stack([run[name] for run in runs]) for name in runs[0]}
        result = ProbeResult(**stacked, sources=self.dataset.splits["test"].source_hashes)
        if control and has_train and self.suite.settings.control:
            scores = self._get_scores(self.dataset.build_control_task(), 0, [result.best_layer])
            result.control_score = compute_percentage(scores["test"].astype(float)).item()
        return result

    def _get_scores(self, dataset: ProbeDataset, seed: int, layers: list[int]) -> Arrays:
        config = self.suite.settings
        stage = f"{self.title}: {f'seed {seed + 1}' if dataset is self.dataset else 'control task'}, epochs"

        def compute_scores() -> Arrays:
            if "train" not in dataset.splits:
                return fit_cosine_probes(dataset, self.vectors)
            trainer = ProbeTrainer(dataset, self.vectors, config, self.encoder.device)
            return trainer.train_probes(seed, layers, lambda done: self.progress(stage, done, config.epochs))

        targets = [split.target_digest for split in dataset.splits.values()]
        data = (self._vector_keys, targets, dataset.labels, dataset.task.measure)
        key = compute_cache_key(*data, config.hyperparameters, seed, layers)
        return self.cache.get_or_compute_scores(key, compute_scores)

    @cached_property
    def _vector_keys(self) -> dict[str, str]:
        prefix, splits = (self.encoder.fingerprint, self.side), self.dataset.splits
        return {name: compute_cache_key(*prefix, split.text_digest) for name, split in splits.items()}

    @cached_property
    def vectors(self) -> dict[str, VectorFile]:
        keys, splits = self._vector_keys, self.dataset.splits
        shapes = {name: (split.row_count, *self.encoder.shape) for name, split in splits.items()}
        self.cache.reserve_space({key: 2 * math.prod(shapes[name]) for name, key in keys.items()})
        return {
            name: self.cache.get_or_compute_vectors(key, shapes[name], partial(self._encode_from_row, name))
            for name, key in keys.items()
        }

    def _encode_from_row(self, name: str, start: int) -> Iterator[Vectors]:
        texts = self.dataset.splits[name].texts
        starts = np.cumsum([0, *(text.row_count for text in texts)])
        first = int(np.searchsorted(starts, start, side="right")) - 1
        vectors = self.encoder.encode_texts(texts[first:], right=self.side == RIGHT)
        for index, rows in enumerate(vectors, first):
            self.progress(f"{self.title}: encoding {name}", index, len(texts))
            yield rows[max(0, start - starts[index]) :]


def build_vocabulary_filter(collection: Path, windower: Windower, progress: Progress) -> InstanceFilter:
    """Return a predicate: whether `collection` has every word piece of an instance."""
    words = (word for text in _read_collection_texts(collection, progress) for word in text.split())
    pieces = {piece for word in words for piece in windower.tokenise_word(word)}
    return lambda instance: all(pieces.issuperset(windower.tokenise_word(word)) for word in instance.words)


def _read_collection_texts(path: Path, progress: Progress) -> Iterator[str]:
    """Yield the texts of a BEIR directory, a .txt file, or a file that `train` accepts."""
    if path.is_dir():
        corpus = next(path.glob("corpus.jsonl*"), None)
        if corpus is None:
            raise InputError(f"{path}: there is no corpus.jsonl in it, as a BEIR directory has.")
        for row in corpora.read_documents([corpus], progress):
            yield f"{row.get('title', '')} {row.get('body', '')}"
    elif ".txt" in path.suffixes:
        yield from TextFile(path, progress).read_lines()
    else:
        for topic in read_topics(path, "train", progress):
            yield from (topic.query, *(candidate.text for candidate in topic.judged))
