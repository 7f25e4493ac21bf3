"""Convert another tool's ratings to grades, which run from 0 upwards."""

from collections.abc import Sequence
from itertools import pairwise

from annotation.formats.errors import quote_value
from annotation.formats.records import format_cell
from annotation.models.labels import MAX_SET_GRADES
from jobs.errors import InputError


def parse_scale(text: str) -> list[float]:
    """Return the ratings that `--scale` lists, or [] for an empty `text`."""
    try:
        scale = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        scale = [0.0]
    is_increasing = all(low < high < float("inf") for low, high in pairwise(scale))
    if scale and not (is_increasing and 2 <= len(scale) <= MAX_SET_GRADES):
        expected = f"from 2 to {MAX_SET_GRADES} increasing ratings, such as 0,1,2,3"
        raise InputError(f"--scale must list {expected}; got {quote_value(text)}.")
    return scale


def infer_scale(values: set[float], grade_count: int | None) -> list[float]:
    """Return the scale of a file that states none. `grade_count` is the study's, if it exists.

    Raise InputError unless the file's ratings reach both ends of a scale from 0.
    """
    low, high = min(values), max(values)
    size = grade_count or round(min(high, MAX_SET_GRADES - 1)) + 1
    if (low, high) != (0, size - 1) or size < 2:
        study = f", and the study's grades from 0 to {size - 1}" if grade_count else ""
        example = format_scale(range(min(max(size, 2), 11)))
        raise InputError(
            f"its ratings run from {low:g} to {high:g}{study}. List all possible ratings with --scale, "
            f"such as {example}."
        )
    return list(map(float, range(size)))


def convert_rating(value: float, scale: Sequence[float], *, rounds: bool) -> int:
    """Return the index of `value` in `scale` or, if `rounds`, of the nearest. Ties go to even grades."""
    if value in scale:
        return scale.index(value)
    is_in_range = scale[0] < value < scale[-1]
    if not (rounds and is_in_range):
        advice = "Give --round to take the nearest." if is_in_range else "List its ratings with --scale."
        raise InputError(f"rating {value:g} is not on the scale {format_scale(scale)}. {advice}")
    return min(range(len(scale)), key=lambda grade: (round(abs(scale[grade] - value), 9), grade % 2))


def format_scale(scale: Sequence[float]) -> str:
    """Return `scale` as `--scale` takes it."""
    return ",".join(map(format_cell, scale))
