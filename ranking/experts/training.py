"""Train a retriever's gate or experts into an output directory, from which a stopped run resumes."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch

from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.batches import get_default_device
from ranking.checkpoints import Checkpoint
from ranking.data.splits import split_dev, split_topics
from ranking.data.topics import LabelledTopic, hash_query
from ranking.experts import lessons
from ranking.experts.config import ExpertsConfig
from ranking.experts.embedder import compute_module_fingerprint
from ranking.experts.gate import Gate
from ranking.experts.levels import LabelledText
from ranking.experts.model_card import render_retriever_card
from ranking.experts.retriever import Retriever
from ranking.training.checkpointing import CheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.driver import OutputDirectory, train_model
from ranking.training.loop import Lesson


def fit_gate(
    retriever: Retriever,
    checkpoint: Checkpoint,
    train: Sequence[LabelledText],
    dev: Sequence[LabelledText] | None,
    config: TrainingConfig,
    output: OutputDirectory,
    metadata: dict[str, Any],
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Train a new gate for `retriever` and return its record. `dev` defaults to a tenth of `train`."""
    kept, dev = split_dev(train, dev, lambda row: hash_query(row.text), systematic=True)
    if not kept:
        raise InputError("Every training text is in dev too. Give more texts, or others for dev.")
    torch.manual_seed(config.seed)
    retriever.gate = Gate(checkpoint).to(get_default_device())
    retriever.set_mixture("bloom")
    counts = {"items": len(kept), "left_for_dev": len(train) - len(kept)}
    metadata = metadata | {"measure": lessons.GATE_MEASURE} | counts
    lesson = lessons.GateLesson(retriever.gate, config, kept, dev)
    return _fit_component(retriever, "gate", lesson, config, [*kept, None, *dev], output, metadata, progress)


def fit_retriever(
    retriever: Retriever,
    design: ExpertsConfig,
    train: Sequence[LabelledTopic],
    dev: Sequence[LabelledTopic] | None,
    config: TrainingConfig,
    output: OutputDirectory,
    metadata: dict[str, Any],
    progress: Progress = ignore_progress,
    caches: lessons.RetrieverCaches | None = None,
) -> dict[str, Any]:
    """Train the experts or encoder and return the record. Runs from one model can share `caches`."""
    has_dev, (kept, dev) = dev is not None, split_topics(train, dev)
    torch.manual_seed(config.seed)
    retriever.set_mixture(design.mixture)
    caches = caches or lessons.RetrieverCaches(retriever, progress)
    lesson = lessons.ContrastiveLesson(retriever, design, config, kept, dev, caches)
    for name, topics in [("train_queries", kept), ("dev_queries", dev)]:
        digests = {hash_query(topic.query) for topic in topics}
        retriever.record[name] = sorted(digests.union(retriever.record.get(name, [])))
    counts = {"items": len(lesson.pairs), "left_for_dev": len(train) - len(kept) if has_dev else 0}
    metadata = metadata | counts | {"measure": lessons.RETRIEVER_MEASURE, "design": asdict(design)}
    return _fit_component(
        retriever, "retriever", lesson, config, [*kept, None, *dev], output, metadata, progress
    )


def _fit_component(
    retriever: Retriever,
    component: str,
    lesson: Lesson[Any],
    config: TrainingConfig,
    data: list[object],
    output: OutputDirectory,
    metadata: dict[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    """Train and save the model unless that is done, and return the record of `component`."""
    metadata = metadata | {"settings": asdict(config)}
    models = [retriever.embedder.compute_fingerprint(), retriever.embedder.config.prompts, retriever.mixture]
    gate = retriever.gate and retriever.gate.compute_fingerprint()
    key = hash_content(compute_module_fingerprint(lesson.model), models, gate, metadata, *data)

    def train(store: CheckpointStore) -> None:
        stage, measure = f"Training the {component}", metadata["measure"]
        history = train_model(lesson, config, stage=stage, progress=progress, measure=measure, store=store)
        retriever.record |= {"key": key, component: metadata | history.to_record()}
        retriever.save(output.path)
        card = render_retriever_card(retriever.record, retriever.mixture)
        (output.path / "README.md").write_text(card, encoding="utf-8")

    return dict(output.train_once(key, train)[component])
