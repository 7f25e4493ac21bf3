"""The progress callback that jobs and commands pass to long-running functions."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """Report `done` of `total` steps of `stage`. It is cheap, so call it freely."""


def ignore_progress(stage: str, done: int = 0, total: int | None = None) -> None:
    """Discard a progress report."""
