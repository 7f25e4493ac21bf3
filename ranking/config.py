"""Defaults, task presets and model names that pages and commands share with the model code. No torch."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
PRECISIONS = ["exact", "half", "int8"]

MAX_TOKENS = 512
# Texts are truncated to this before tokenising, so a huge one costs no more than a short one.
MAX_CHARACTERS = 64 * MAX_TOKENS


@dataclass(frozen=True)
class InputFormat:
    """The token limit of each segment. By default the query gets up to half, and the text the rest."""

    query_tokens: int = MAX_TOKENS
    text_tokens: int = MAX_TOKENS
    dialogue: bool = False  # truncate a long query at its start, to keep the latest turns


def resolve_path(path: str) -> str:
    """Return `path` as an absolute path, since a worker has another working directory."""
    return str(Path(path).expanduser().resolve())


def resolve_model(model: str) -> str:
    """Return `model` as a job takes it: the absolute path of a directory, or else a hub name."""
    return resolve_path(model) if model and Path(model).expanduser().is_dir() else model


def get_model_name(model: str) -> str:
    """Return a hub name, or a directory's name without its path, since reports are shared."""
    return Path(model).name if Path(model).is_absolute() else model


@dataclass(frozen=True)
class RankingTask:
    measure: str
    loss: str
    format: InputFormat
    markers: bool = True  # [S] before the query and [T] before the text


# Fan and others (2021), Appendix A, except that their loss for answers is cross-entropy.
RANKING_TASKS = {
    "document": RankingTask("nDCG@20", "hinge", InputFormat(30, 480)),
    "answer": RankingTask("MRR@10", "softmax", InputFormat(30, 200)),
    "response": RankingTask("R@1", "cross-entropy", InputFormat(256, 44, dialogue=True)),
    # Kazai and others (2022): the input that `rank` gives any cross-encoder.
    "study": RankingTask("nDCG@20", "cross-entropy", InputFormat(), markers=False),
}
