"""Saving and loading the state of an unfinished training run."""

import os
from pathlib import Path
from typing import IO, Any, Protocol

import torch

TrainingState = dict[str, Any]


class CheckpointStore(Protocol):
    """Holds the latest state of a run. An interrupted `save` must leave the previous state intact."""

    def load(self) -> TrainingState | None: ...

    def save(self, state: TrainingState) -> None: ...


class FileCheckpointStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> TrainingState | None:
        return read_training_state(self._path) if self._path.exists() else None

    def save(self, state: TrainingState) -> None:
        temporary_path = self._path.with_suffix(".new")
        with temporary_path.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(self._path)


def read_training_state(file: Path | IO[Any]) -> TrainingState:
    """Load a saved state onto the CPU, without unpickling any code."""
    return dict(torch.load(file, map_location="cpu", weights_only=True))
