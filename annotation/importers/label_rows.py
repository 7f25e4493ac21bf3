"""Parse a row of a label table into the fields of a judgment, under the rules that a HIT enforces."""

import json
import re
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

from django.db import models

from annotation.formats import values
from annotation.formats.columns import BOOLEAN_COLUMNS, DATETIME_COLUMNS, INTEGER_COLUMNS, UTSB_LABEL_COLUMNS
from annotation.formats.errors import quote_value
from annotation.formats.values import Cells, normalise_name
from annotation.models import Benefit, HitKind, HitStatus, Reason, SkipCause
from annotation.models.assets import PageView
from jobs.errors import InputError

# PostgreSQL refuses a NUL in JSON. Stored text has none.
_UNSTORABLE_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")
_METADATA_PARSERS: dict[str, Callable[[Cells, str], Any]] = {
    **dict.fromkeys(BOOLEAN_COLUMNS, values.parse_boolean),
    **dict.fromkeys(INTEGER_COLUMNS, values.parse_integer),
    **dict.fromkeys(DATETIME_COLUMNS, values.parse_datetime),
}


class GradeParser:
    """Parses labels written as 3, 3.0 or a grade's name."""

    def __init__(self, names: Sequence[str], *, stated: bool, missing: str = "") -> None:
        """`stated`: the user has given the scale of the numbers. `missing` also means no label."""
        self.size, self._names, self.is_stated, self._missing = len(names), names, stated, missing
        self._by_name = {key: grade for grade, key in enumerate(map(normalise_name, names)) if key}
        self._cache: dict[str, int | None] = {}
        self.used_names = False

    def parse(self, cells: Cells, column: str) -> int | None:
        """Return the cell's grade, which may be off the scale, or None if it is missing."""
        cell = cells.get(column, "")
        if cell not in self._cache:
            self._cache[cell] = self._parse_cell(cell.strip(), column)
        return self._cache[cell]

    def _parse_cell(self, cell: str, column: str) -> int | None:
        named_grade = self._by_name.get(normalise_name(cell))
        if cell == self._missing:
            return None
        if named_grade is not None and not normalise_name(cell).isdigit():
            self.used_names = True
            return named_grade
        try:
            number = values.parse_integer({column: cell}, column, minimum=-1000, may_be_thousands=False)
        except InputError:
            cause = f"neither a whole number nor one of {', '.join(self._names)}"
            raise InputError(f"{column} is {quote_value(cell)}, {cause}.") from None
        if number is not None and str(number) == self._missing:
            return None
        if named_grade not in (None, number) and not self.is_stated:
            raise InputError(
                f"{column} is {quote_value(cell)}, which is the name of one grade and the number of another. "
                f"If labels count from 0, state the scale with --grades {self.size}."
            )
        return number


def parse_judgment(cells: Cells, scale: GradeParser) -> dict[str, Any] | None:
    """Return the fields of the row's judgment, or None if the row has no label and no skip."""
    if (grades := values.parse_integer(cells, "grades")) not in (None, scale.size):
        raise InputError(f"it is on a scale of {grades} grades, and the study has {scale.size}.")
    uts = _parse_label(cells, "uts_label", scale)
    utsb = _parse_label(cells, find_utsb_column(cells), scale)
    unfinished_status = HitStatus.LEASED if uts is None else HitStatus.LOCKED
    implied = unfinished_status if utsb is None else HitStatus.FINISHED
    status = _parse_choice(cells, "status", HitStatus) or implied.value
    if status != implied and not (status == HitStatus.SKIPPED and utsb is None):
        raise InputError(f"status is {status}, but its labels are those of a judgment that is {implied}.")
    fields: dict[str, Any] = {
        "status": status,
        "kind": _parse_choice(cells, "kind", HitKind) or HitKind.STUDY.value,
        "uts_label": uts,
        "utsb_label": utsb,
        "benefit": _resolve_benefit(_parse_choice(cells, "benefit", Benefit), uts, utsb),
        "reason": _parse_choice(cells, "reason", Reason),
        "highlights": _parse_highlights(cells.get("highlights", "")),
        "marked_images": _parse_marked_images(cells.get("marked_images", "")),
        "views_used": _parse_views(cells.get("views_used", "")),
        "skip_cause": _parse_choice(cells, "skip_cause", SkipCause),
        "note": values.parse_text(cells, "note"),
        "shown_query": values.parse_text(cells, "shown_query") or None,
        "shown_result": _parse_shown_result(cells.get("shown_result", "")),
        "superseded": values.parse_integer(cells, "superseded") or 0,
    }
    if fields["reason"] and (fields["highlights"] or fields["marked_images"]):
        raise InputError("it has both highlights and a reason for having none.")
    has_evidence = fields["reason"] or fields["highlights"] or fields["marked_images"]
    if has_evidence and (utsb is None or fields["benefit"] == Benefit.NOT_NEEDED):
        raise InputError("it has highlights or a reason, though the page was not needed or not graded.")
    if status == HitStatus.LEASED:
        return None
    fields |= {name: parse(cells, name) for name, parse in _METADATA_PARSERS.items() if cells.get(name)}
    if fields["superseded"] and fields["kind"] == HitKind.STUDY:
        fields["late"] = True
    with suppress(ValueError):  # another tool's id, or none
        fields["uid"] = uuid.UUID(cells.get("judgment_id", "").strip())
    holds_slot = status == HitStatus.FINISHED and fields["kind"] == HitKind.STUDY and not fields.get("late")
    return fields | {"holds_slot": holds_slot}


def find_utsb_column(cells: Cells) -> str:
    """Return the name of the column that holds the row's UTSB label."""
    return next((name for name in UTSB_LABEL_COLUMNS if name in cells), "utsb_label")


def _parse_label(cells: Cells, column: str, scale: GradeParser) -> int | None:
    label = scale.parse(cells, column)
    if label is not None and not 0 <= label < scale.size:
        hint = f" If it means no label, give --missing={label}." if label < 0 else ""
        raise InputError(f"{column} is {label}, and the study's grades run from 0 to {scale.size - 1}.{hint}")
    return label


def _resolve_benefit(stated: str, uts: int | None, utsb: int | None) -> str:
    if uts is None or utsb is None:
        if stated:
            raise InputError(f"benefit is {stated}, which needs both labels.")
        return ""
    if stated and (stated == Benefit.REVISED) != (uts != utsb):
        raise InputError(f"benefit is {stated}, but the labels are {uts} and {utsb}.")
    return Benefit.REVISED.value if uts != utsb else stated


def _parse_choice(cells: Cells, column: str, choices: type[models.TextChoices]) -> str:
    cell = cells.get(column, "")
    value = _match_choice(cell, choices) if cell else ""
    if value is None:
        raise InputError(f"{column} is {quote_value(cell)}, not one of {', '.join(choices.values)}.")
    return value


@lru_cache
def _match_choice(cell: str, choices: type[models.TextChoices]) -> str | None:
    if (name := normalise_name(cell)) in ("", "na", "nan", "null", "none", "unknown"):
        return ""
    by_name = {normalise_name(str(key)): item.value for item in choices for key in (item.value, item.label)}
    return by_name.get(name)


def _parse_shown_result(cell: str) -> dict[str, Any] | None:
    if not cell.strip():
        return None
    with suppress(ValueError, RecursionError):
        shown = json.loads(cell)
        is_storable = not _UNSTORABLE_ESCAPE.search(cell)
        if is_storable and isinstance(shown, dict) and isinstance(shown.get("fields") or {}, dict):
            return shown
    raise InputError(f"shown_result is {quote_value(cell)}, not the JSON object that an export has.")


def _parse_marked_images(cell: str) -> list[str] | None:
    with suppress(ValueError, TypeError, RecursionError):
        digests = sorted({*json.loads(cell.strip() or "[]")})
        if all(re.fullmatch("[0-9a-f]{64}", digest) for digest in digests):
            return digests or None
    raise InputError(f"marked_images is {quote_value(cell)}, not a JSON list of SHA-256 digests.")


def _parse_views(cell: str) -> str:
    if not set(cell.split()) <= set(PageView.values):
        raise InputError(f"views_used is {quote_value(cell)}; the views are {', '.join(PageView.values)}.")
    return " ".join(view for view in PageView.values if view in cell.split())


def _parse_highlights(cell: str) -> list[list[int]] | None:
    try:
        spans = sorted([start, end] for start, end in json.loads(cell.strip() or "[]"))
        edges = [0, *chain.from_iterable(spans)]
        are_disjoint = all(a <= b for a, b in pairwise(edges)) and all(start < end for start, end in spans)
        if are_disjoint and all(type(edge) is int for edge in edges):
            return spans or None
    except ValueError, TypeError, RecursionError:
        pass
    raise InputError(f"highlights is {quote_value(cell)}, not separate ranges such as [[0, 12], [40, 55]].")
