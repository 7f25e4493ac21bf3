"""Fine-tunes an encoder or a cross-encoder, and saves it in Hugging Face's format."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.batches import get_default_device
from ranking.checkpoints import RECORD_FILE, Checkpoint
from ranking.config import RANKING_TASKS
from ranking.data.splits import split_topics
from ranking.data.topics import LabelledTopic, hash_query
from ranking.scoring import load_ranker_checkpoint
from ranking.training.checkpointing import CheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.driver import train_model
from ranking.training.lessons import RankingLesson
from ranking.training.loop import StepCallback, TrainingHistory
from ranking.training.markers import add_markers
from ranking.training.model_card import build_ranker_card


def prepare_checkpoint(base: str, task: str, seed: int, *, directory: Path | None = None) -> Checkpoint:
    """Return the base model with a head, and with the input format of `task`."""
    torch.manual_seed(seed)
    checkpoint = load_ranker_checkpoint(base, directory=directory)
    # The result is saved as a plain Hugging Face model, which no program gives a prompt.
    vars(checkpoint.model.config).pop("query_prompt", None)
    checkpoint.model.config.input_format = asdict(RANKING_TASKS[task].format)
    if RANKING_TASKS[task].markers:
        add_markers(checkpoint)
    return checkpoint


class FineTuning:
    """One training run. `source` describes the data. Without `dev`, a tenth of the queries are held out."""

    def __init__(
        self,
        base: str,
        task: str,
        train: Sequence[LabelledTopic],
        dev: Sequence[LabelledTopic] | None = None,
        config: TrainingConfig | None = None,
        *,
        source: str = "",
        directory: Path | None = None,
    ) -> None:
        self.task, self.config = task, config or TrainingConfig()
        self.train, self.dev = split_topics(train, dev)
        if not self.train:
            raise InputError("Every training query is in dev too. Give other queries for dev, or none.")
        self.checkpoint = prepare_checkpoint(base, task, self.config.seed, directory=directory)
        base_record = self.checkpoint.record
        self.record: dict[str, Any] = {
            "base": base,
            "source": source,
            "task": task,
            "measure": RANKING_TASKS[task].measure,
            "settings": asdict(self.config) | {"loss": self.config.loss or RANKING_TASKS[task].loss},
            "pairs": sum(len(topic.judged) for topic in self.train),
            "queries": len(self.train),
            "left_for_dev": 0 if dev is None else len(train) - len(self.train),
        }
        for name, topics in [("train_queries", self.train), ("dev_queries", self.dev)]:
            digests = {hash_query(topic.query) for topic in topics}
            self.record[name] = sorted(digests.union(base_record.get(name, [])))
        if "intervention" in base_record:
            self.record["intervention"] = base_record["intervention"]
        # Equal for runs that must produce the same ranker.
        self.key = self.record["key"] = hash_content(
            self.checkpoint.compute_digest(), task, self.record["settings"], *self.train, None, *self.dev
        )

    def build_lesson(self, progress: Progress) -> RankingLesson:
        task = RANKING_TASKS[self.task]
        return RankingLesson(self.checkpoint, task, self.config, self.train, self.dev, progress)

    def run(
        self,
        progress: Progress = ignore_progress,
        store: CheckpointStore | None = None,
        callback: StepCallback | None = None,
    ) -> TrainingHistory:
        """Train `checkpoint` in place, resuming from `store`, and add the history to `record`."""
        self.checkpoint.model.to(get_default_device())
        options = {"measure": self.record["measure"], "store": store, "callback": callback}
        lesson = self.build_lesson(progress)
        history = train_model(lesson, self.config, stage="Training", progress=progress, **options)
        self.record |= history.to_record()
        self.checkpoint.record, self.checkpoint.has_head = self.record, True
        return history

    def save(self, directory: Path) -> None:
        """Save the model. The record is written first, so weights never exist without their query digests."""
        directory.mkdir(parents=True, exist_ok=True)
        (directory / RECORD_FILE).write_text(json.dumps(self.record))
        card = build_ranker_card(self.record, RANKING_TASKS[self.task])
        (directory / "README.md").write_text(card, encoding="utf-8")
        self.checkpoint.save(directory)
