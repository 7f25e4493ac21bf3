"""A task's train, dev and test splits as arrays, and its model-free baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotation.formats.errors import quote_value
from annotation.text.hashing import hash_content
from jobs.errors import InputError
from ranking.probing.catalog import PROBING_TASKS, ProbingTask
from ranking.probing.config import SPLITS, TaskFiles
from ranking.probing.splits import InstanceFilter, hash_source, hash_text, read_disjoint_splits
from ranking.words.instances import Instance
from ranking.words.measures import IntArray, compute_percentage, compute_tallies

MAX_LABELS = 1000
_SEGMENT_WORDS = 64  # words of a long text that count as one sentence of a batch


class ProbeText(NamedTuple):
    words: tuple[str, ...]
    second_text_start: int | None
    word_indices: Sequence[int]  # the words whose vectors are stored; if empty, the text's vector is

    @property
    def row_count(self) -> int:
        return len(self.word_indices) or 1


@dataclass(frozen=True)
class ProbeSplit:
    texts: list[ProbeText]
    rows: IntArray  # for each target, the indices of its one or two stored vectors
    gold: IntArray
    word_hashes: NDArray[np.uint32]  # for each target, a hash of its first word
    sentence_offsets: IntArray  # the first target of each sentence, and then the number of targets
    target_counts: list[int]  # the number of targets in each instance that has any
    source_hashes: NDArray[np.uint32]  # for each such instance, a hash of its first text

    @classmethod
    def from_instances(cls, task: ProbingTask, instances: list[Instance], label_ids: dict[str, int]) -> Self:
        """Build a split, adding unseen labels to `label_ids`."""
        # Keeping every word lets the tasks on one corpus share their vectors.
        dense = task.kind in ("tag", "arc")
        texts, rows, gold, words, segments, row_count = [], [], [], [], [], 0
        for instance_index, instance in enumerate(instances):
            kept = (
                range(len(instance.words))
                if dense
                else sorted({i for t in instance.targets for i in t.words})
            )
            row = {index: row_count + offset for offset, index in enumerate(kept or [0])}
            for indices, label in instance.targets:
                first, *_ = indices = indices or (0,)
                rows.append([row[index] for index in indices])
                gold.append(label_ids.setdefault(label, len(label_ids)))
                words.append(hash_text(instance.words[first].casefold()))
                segments.append(instance_index << 32 | first // _SEGMENT_WORDS)
            if dense or instance.targets:
                texts.append(ProbeText(instance.words, instance.second_text_start, kept))
                row_count += texts[-1].row_count
        sentences = np.flatnonzero(np.diff(segments, prepend=-1, append=-1))
        sizes = [len(instance.targets) for instance in instances if instance.targets]
        sources = np.array([hash_source(instance) for instance in instances if instance.targets], np.uint32)
        word_hashes = np.array(words, np.uint32)
        return cls(texts, np.array(rows), np.array(gold), word_hashes, sentences, sizes, sources)

    @property
    def row_count(self) -> int:
        return sum(text.row_count for text in self.texts)

    @cached_property
    def text_digest(self) -> str:
        return hash_content(*(text._replace(word_indices=list(text.word_indices)) for text in self.texts))

    @property
    def target_digest(self) -> str:
        return hash_content(self.rows, self.gold, self.target_counts)


@dataclass(frozen=True)
class ProbeDataset:
    task: ProbingTask
    labels: list[str]  # the train split's come first
    splits: dict[str, ProbeSplit]  # without "train" where a cosine threshold replaces the probe
    duplicate_count: int = 0  # texts left out of train or dev, before any cap

    @classmethod
    def read(cls, files: TaskFiles, keep: InstanceFilter | None = None) -> Self:
        """Read the splits of `files`, removing from each the texts that a later split's file has."""
        task, label_ids, splits = PROBING_TASKS[files.task], dict[str, int](), {}
        instances, duplicate_count = read_disjoint_splits(files, keep)
        for split in filter(instances.__contains__, SPLITS):
            splits[split] = ProbeSplit.from_instances(task, instances.pop(split), label_ids)
            name = Path(getattr(files, split) or files.train).name
            if len(splits) == 1 and len(label_ids) == 1:
                raise InputError(f"{name}: every label is {quote_value(*label_ids)}, so none can be learnt.")
            if len(label_ids) > MAX_LABELS:
                raise InputError(f"{name} has over {MAX_LABELS:,} labels for {task.title}.")
        return cls(task, list(label_ids), splits, duplicate_count)

    def compute_tallies(self, name: str, predicted: IntArray) -> IntArray:
        """Return the tallies of `predicted` on the split `name`."""
        split = self.splits[name]
        return compute_tallies(self.task.measure, self.labels, split.gold, predicted, split.target_counts)

    def build_control_task(self) -> Self:
        """Return a copy with a fixed random label for each word type (Hewitt and Liang, 2019)."""
        train_labels = np.sort(self.splits["train"].gold)
        splits = {
            name: replace(split, gold=train_labels[split.word_hashes % len(train_labels)])
            for name, split in self.splits.items()
        }
        return replace(self, splits=splits)


def describe_dataset(dataset: ProbeDataset) -> dict[str, Any]:
    """Return the split sizes, the test baselines, and the number of test texts seen in training."""
    name, train = next(iter(dataset.splits.items()))
    test = dataset.splits["test"]

    def score_labels(split: str, labels: Any) -> float:
        predicted = np.full_like(dataset.splits[split].gold, labels)
        return float(compute_percentage(dataset.compute_tallies(split, predicted)))

    # For accuracy this is the commonest label. For F1 that one would score 0, which is too easy to beat.
    constant = max(np.unique(train.gold), key=lambda label: score_labels(name, label))
    stats: dict[str, Any] = {"majority": score_labels("test", constant), "by_word": np.nan}
    if dataset.task.kind in ("tag", "word"):
        counts = pd.DataFrame({"word": train.word_hashes, "label": train.gold}).value_counts().reset_index()
        word_labels = counts.drop_duplicates("word").set_index("word")["label"]
        predicted = word_labels.reindex(test.word_hashes, fill_value=np.bincount(train.gold).argmax())
        stats["by_word"] = score_labels("test", predicted.to_numpy())
    for split in ("train", "dev", "test"):
        sizes = dataset.splits[split].target_counts if split in dataset.splits else []
        stats |= {f"{split}_texts": len(sizes), f"{split}_targets": sum(sizes)}
    seen = {text.words for text in train.texts}
    return stats | {
        "labels": len(dataset.labels),
        "duplicates": dataset.duplicate_count,
        "seen": sum(text.words in seen for text in test.texts),
    }
