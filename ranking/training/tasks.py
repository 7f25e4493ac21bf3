"""The job behind `train`, and the heartbeat that keeps a `Training` row current for its page."""

import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from django.utils import timezone

from annotation.formats.options import get_read_options
from annotation.models import Study
from jobs.progress import Progress
from ranking.config import get_model_name
from ranking.data.datasets import read_topics
from ranking.data.read_options import accept_read_options
from ranking.data.study_labels import Gains, build_study_topics, compute_study_gains, describe_labels
from ranking.hub import get_model_directory
from ranking.models import Training
from ranking.training.checkpointing import CheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.driver import OutputDirectory, summarise_training
from ranking.training.finetuning import FineTuning
from ranking.training.loop import TrainingHistory

_HEARTBEAT_SECONDS = 2


@accept_read_options
def train_ranker(
    progress: Progress,
    *,
    model: str,
    task: str,
    out: str,
    settings: dict[str, Any],
    data: dict[str, Any],
    keep_own_id: bool = False,
) -> dict[str, Any]:
    """Train into `out`. `data` has the paths `train` and `dev`, or `study_id`, `view` and `label`."""
    output = OutputDirectory(Path(out))
    study, dev = Study.objects.get(pk=data["study_id"]) if "study_id" in data else None, None
    gains: Gains = {}
    if study:
        # A resumed run keeps the labels that it began with.
        gains = output.resume_info.get("gains") or compute_study_gains(study, data["label"])
        topics = build_study_topics(study, data["view"], gains)
        source = f"{describe_labels(study, data['label'])}, reading {data['view'].upper()}"
    else:
        read_split = partial(read_topics, progress=progress, keep_own_id=keep_own_id)
        topics, source = read_split(Path(data["train"]), "train"), Path(data["train"]).name
        dev = read_split(Path(data["dev"]), "dev") if data["dev"] else None
    get_read_options().check_columns_applied()
    progress("Opening the model")
    config, directory = TrainingConfig(**settings), get_model_directory(model)
    tuning = FineTuning(get_model_name(model), task, topics, dev, config, source=source, directory=directory)

    def train_and_save(store: CheckpointStore) -> None:
        training, _ = Training.objects.update_or_create(
            folder=str(output.path), defaults={"study": study, "name": output.path.name, "base": model}
        )
        run_with_heartbeat(tuning, training, store, progress)
        tuning.save(output.path)
        Training.objects.filter(pk=training.pk).update(finished_at=timezone.now())

    record = output.train_once(tuning.key, train_and_save, gains=gains)
    return {name: record[name] for name in ("pairs", "queries", "left_for_dev")} | summarise_training(record)


def run_with_heartbeat(
    tuning: FineTuning, training: Training, store: CheckpointStore, progress: Progress
) -> None:
    """Run `tuning`, and write its curves and `alive_at` to `training` every `_HEARTBEAT_SECONDS`."""
    row, last_write_time = Training.objects.filter(pk=training.pk), -float("inf")
    record = _strip_query_digests(tuning.record)

    def update_history(history: TrainingHistory) -> None:
        record["history"] = asdict(history)

    def report_progress(stage: str, done: int = 0, total: int | None = None) -> None:
        nonlocal last_write_time
        progress(stage, done, total)
        if time.monotonic() > last_write_time + _HEARTBEAT_SECONDS:
            row.update(record=record, alive_at=timezone.now())
            last_write_time = time.monotonic()

    row.update(key=tuning.key, finished_at=None, results={})
    try:
        report_progress("Training")
        tuning.run(report_progress, store, update_history)
        record = _strip_query_digests(tuning.record)
    finally:
        row.update(record=record, alive_at=None)


def _strip_query_digests(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if not name.endswith("_queries")}
