"""Parse and validate the kind and the accepted grades of a gold question."""

import re

from annotation.formats import values
from annotation.formats.errors import quote_value
from annotation.models import HitKind, Study
from jobs.errors import InputError

KINDS = [HitKind.GOLD, HitKind.PRACTICE, HitKind.QUALIFICATION]
KIND_CHOICES = [(kind.value, kind.label) for kind in KINDS]

_RANGE = re.compile("([0-9])[-–]([0-9])")


def parse_kind(text: str) -> HitKind:
    """Return the kind that `text` names, or raise InputError."""
    if (name := text.strip().casefold()) not in KINDS:
        raise InputError(f"kind is {quote_value(text)}, not gold, practice or qualification.")
    return HitKind(name)


def parse_grades(text: str, study: Study, column: str) -> list[int]:
    """Return the sorted labels in `text`, such as `3`, `3 4`, `[3, 4]`, `2-4` or `Good; Excellent`."""
    by_name = {grade["name"].casefold(): label for label, grade in enumerate(study.grades)}
    scale = f"The grades are 0 ({study.grades[0]['name']}) to {study.top_grade} ({study.grades[-1]['name']})."
    normalised = text.strip().casefold()
    accepted: set[int] = set()
    for part in [normalised] if normalised in by_name else re.split(r"[,;|/\n]", normalised.strip("[]()")):
        part = part.strip().strip("\"'")
        labels = _parse_numbers(part)
        if part in by_name:
            if labels and labels != [by_name[part]]:
                raise InputError(
                    f"{column} is {quote_value(text)}, which is one grade's name and another's number."
                )
            labels = [by_name[part]]
        if labels is None or max(labels, default=0) > study.top_grade:
            raise InputError(f"{column} is {quote_value(text)}, not a list of grades such as '0 1'. {scale}")
        accepted.update(labels)
    return sorted(accepted)


def _parse_numbers(part: str) -> list[int] | None:
    labels: list[int] = []
    for word in re.sub(r" ([-–]) ", r"\1", part).split():
        if match := _RANGE.fullmatch(word):
            low, high = sorted(map(int, match.groups()))
            labels += range(low, high + 1)
            continue
        try:
            number = values.parse_integer({"grade": word}, "grade")
        except InputError:
            return None
        labels += [] if number is None else [number]
    return labels


def format_grade_names(labels: list[int], study: Study) -> str:
    """Return the names of the grades `labels`, separated by commas."""
    return ", ".join(grade["name"] for label, grade in enumerate(study.grades) if label in labels)


def validate_accepted_grades(uts: list[int], utsb: list[int], study: Study) -> None:
    """Raise InputError if the accepted grades make every answer wrong, or every answer correct."""
    if uts and study.is_one_step:
        raise InputError("uts_accepted must be empty, since a one-step study has no snippet grade.")
    if not utsb:
        subject = "" if study.is_one_step else " for the page"
        raise InputError(f"no grade is accepted{subject}, so nobody could get it right.")
    if len(utsb) == len(study.grades) and len(uts) in (0, len(study.grades)):
        raise InputError("every grade is accepted, so nobody could get it wrong.")
