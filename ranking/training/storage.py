"""An experiment's rankers and their unfinished states, in Django's storage, which all workers share."""

import secrets
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import torch
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.utils import timezone

from ranking.models import Training
from ranking.scoring import Ranker
from ranking.training.checkpointing import TrainingState, read_training_state
from ranking.training.finetuning import FineTuning


class StorageCheckpointStore:
    def __init__(self, training: Training) -> None:
        self._training = training

    def load(self) -> TrainingState | None:
        if not self._training.state:
            return None
        with default_storage.open(self._training.state) as file:
            return read_training_state(file)

    def save(self, state: TrainingState) -> None:
        with TemporaryFile(dir=settings.HOME) as file:
            torch.save(state, file)
            replace_state_file(self._training, _save_file(file, "pt"))


def replace_state_file(training: Training, name: str) -> None:
    """Point `training` at the file `name`, then delete the old one, so a kill leaves a complete state."""
    old_name, training.state = training.state, name
    training.save(update_fields=["state"])
    if old_name:
        default_storage.delete(old_name)


def archive_ranker(training: Training, tuning: FineTuning) -> None:
    """Store the trained ranker as a zip, and mark `training` as finished."""
    with TemporaryDirectory(dir=settings.HOME) as directory, TemporaryFile(dir=directory) as file:
        tuning.save(Path(directory))
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(Path(directory).rglob("*")):
                archive.write(path, path.relative_to(directory))
        training.archive, training.finished_at = _save_file(file, "zip"), timezone.now()
    training.save(update_fields=["archive", "finished_at"])
    replace_state_file(training, "")


def extract_ranker(training: Training, directory: Path) -> None:
    """Unzip the stored ranker into `directory`."""
    with default_storage.open(training.archive) as file, zipfile.ZipFile(file) as archive:
        archive.extractall(directory)


def load_archived_ranker(training: Training) -> Ranker:
    """Load the stored ranker of `training`."""
    with TemporaryDirectory(dir=settings.HOME) as directory:
        extract_ranker(training, Path(directory))
        return Ranker.load(training.name, directory=Path(directory))


def _save_file(file: IO[bytes], suffix: str) -> str:
    file.seek(0)
    return default_storage.save(f"rankers/{secrets.token_hex(16)}.{suffix}", File(file))
