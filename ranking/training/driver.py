"""The training driver for rankers, gates, experts and labellers: progress, resuming and output."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jobs.errors import InputError
from jobs.progress import Progress
from ranking.checkpoints import read_training_record
from ranking.training.checkpointing import CheckpointStore, FileCheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.loop import Lesson, StepCallback, Trainer, TrainingHistory


def train_model(
    lesson: Lesson[Any],
    config: TrainingConfig,
    *,
    stage: str,
    progress: Progress,
    measure: str = "",
    store: CheckpointStore | None = None,
    callback: StepCallback | None = None,
) -> TrainingHistory:
    """Train `lesson`, resuming from `store`. Progress shows `stage`, and `measure` on dev if it is named."""

    def report_step(history: TrainingHistory) -> None:
        suffix = ""
        if measure and history.dev:
            step, value = history.dev[-1]
            suffix = f" (loss {dict(history.loss)[step]:.3f}, dev {measure} {value:.3f})"
        progress(stage + suffix, history.step, history.steps)
        if callback:
            callback(history)

    return Trainer(lesson, config).run(store, report_step)


def summarise_training(record: dict[str, Any]) -> dict[str, Any]:
    """Return the step count, the best step and its dev value from a finished run's `record`."""
    step, value = record["best"]
    return {"steps": record["history"]["steps"], "best_step": step, "dev": {record["measure"]: value}}


def format_model_name(name: str) -> str:
    """Return `name` on one line and without backticks, for a code span in a model card."""
    return re.sub(r"[`\s]+", " ", name)


@contextmanager
def lock_output(path: Path, lock_file: Path) -> Iterator[None]:
    """Hold `lock_file`, or raise InputError if another run is writing to `path`."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock_file, timeout=0):
            yield
    except Timeout:
        raise InputError(f"Another run is training into {path}.") from None


class OutputDirectory:
    """Where a model is saved. It also holds the unfinished state, so the same command resumes."""

    def __init__(self, path: Path) -> None:
        self.path, self._work_directory = path, path / "unfinished"
        is_empty = not (path.exists() and any(path.iterdir()))
        if not (is_empty or self._work_directory.is_dir() or read_training_record(path)):
            raise InputError(f"{path} is not empty. Give a new directory.")
        self._state_file, self._info_file = (
            self._work_directory / "state.pt",
            self._work_directory / "run.json",
        )
        # The `key` and `info` that an unfinished run passed to `train_once`.
        self.resume_info: dict[str, Any] = (
            json.loads(self._info_file.read_text()) if self._state_file.exists() else {}
        )

    def train_once(self, key: str, train: Callable[[CheckpointStore], None], **info: Any) -> dict[str, Any]:
        """Call `train`, which saves the model, unless the run `key` has finished. Return its record."""
        existing = self.resume_info or read_training_record(self.path)
        if existing and existing.get("key") != key:
            kind = "an unfinished run" if self.resume_info else "a model"
            raise InputError(
                f"{self.path} holds {kind} with other data or settings, or from an earlier version of "
                "Qrelab. Give a new directory, or remove it."
            )
        if self._work_directory.is_dir() or not existing:
            with lock_output(self.path, self._work_directory / "lock"):
                if not self.resume_info:
                    self._info_file.write_text(json.dumps({"key": key, **info}))
                train(FileCheckpointStore(self._state_file))
                shutil.rmtree(self._work_directory)
        return read_training_record(self.path)
