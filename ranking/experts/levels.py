"""Bloom's six cognitive levels as numbers, and tables of texts labelled with them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotation.formats import values
from annotation.formats.columns import TableSchema
from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.tables import Row, Table
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.experts.config import LEVELS

LEVEL_NUMBERS = np.arange(1, len(LEVELS) + 1)
_LEVELS_BY_NAME = {name.lower(): number for number, name in enumerate(LEVELS, 1)} | {"analyse": 4}


def normalise_probabilities(probabilities: ArrayLike) -> NDArray[np.float64]:
    """Return the gate's six independent probabilities, scaled to sum to 1."""
    floored = np.maximum(np.asarray(probabilities, dtype=float), 1e-30)
    result: NDArray[np.float64] = floored / floored.sum(-1, keepdims=True)
    return result


def compute_mean_level(probabilities: ArrayLike) -> NDArray[np.float64]:
    """Return the expected level, from 1 (Remember) to 6 (Create)."""
    result: NDArray[np.float64] = normalise_probabilities(probabilities) @ LEVEL_NUMBERS
    return result


def parse_level(text: str) -> float:
    """Return the level given by a name or by a number from 1 to 6."""
    try:
        level = _LEVELS_BY_NAME.get(text.strip().lower()) or float(text.replace(",", "."))
    except ValueError:
        level = 0
    if not 1 <= level <= len(LEVELS):
        raise InputError(f"the level {quote_value(text)} is not from 1 to 6, nor one of {', '.join(LEVELS)}.")
    return level


MAX_TEXTS = 1_000_000  # All are held in memory.

_COLUMNS: TableSchema = {
    "text": ["learning_outcome", "learning_objective", "outcome", "objective", "question", "query"],
    "level": ["levels", "label", "labels", "bloom", "bloom_level"],
    **dict.fromkeys(LEVELS, ()),
    "Analyze": ["Analyse"],
}


class LabelledText(NamedTuple):
    text: str
    levels: tuple[bool, ...]


def read_labelled_texts(path: Path, progress: Progress = ignore_progress) -> list[LabelledText]:
    """Read a table that has a column for each level, or one column that lists a text's levels."""
    table = Table(path, _COLUMNS, ["text", *(f"{name}|level" for name in LEVELS)], progress=progress)
    texts, problems = [], ErrorCollector()
    for row in problems.iterate(table):
        try:
            texts.append(_parse_labelled_text(row))
        except InputError as error:
            problems.add(row.location, error)
        if len(texts) > MAX_TEXTS:
            raise InputError(f"{path.name} has more than {MAX_TEXTS:,} texts. Give a sample of it.")
    return texts


def _parse_labelled_text(row: Row) -> LabelledText:
    if not (text := values.parse_text(row, "text")):
        raise InputError("text is empty.")
    if all(name in row for name in LEVELS):
        levels = tuple(values.parse_boolean(row, name) for name in LEVELS)
    else:
        listed = set(map(parse_level, re.findall(r"""[^\s,;|/+\[\]"']+""", row.get("level", ""))))
        levels = tuple(number in listed for number in range(1, len(LEVELS) + 1))
        if sum(levels) < len(listed):
            raise InputError(f"level is {quote_value(row['level'])}, and a label is a whole level.")
    if not any(levels):
        raise InputError("it has no level. Remove the rows that are not labelled.")
    return LabelledText(text, levels)
