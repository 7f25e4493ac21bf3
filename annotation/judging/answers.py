"""Parsing and validation of the HIT's forms. Assessors read the error messages."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from annotation.judging import hits
from annotation.judging.hits import Hit
from annotation.models import Benefit, Reason, SkipCause, Study
from annotation.models.assets import PageLayout, PageView
from annotation.text import tokens
from jobs.errors import InputError

MAX_NOTE_LENGTH = 2000
MAX_HIGHLIGHTS = 500

FormData = Mapping[str, Any]


@dataclass(frozen=True)
class PageAnswer:
    """The answers to steps 2 to 4. A one-step HIT has no benefit and no reason."""

    utsb_label: int
    benefit: str
    highlights: list[list[int]] | None
    reason: str
    note: str
    marked_images: list[str] | None = None  # asset digests


def parse_grade(form: FormData, name: str, study: Study) -> int:
    """Return the label in the field `name`. Raise InputError unless it is on the study's scale."""
    if form.get(name) not in [str(label) for label in range(len(study.grades))]:
        raise InputError("Choose a grade.")
    return int(form[name])


def parse_answer(form: FormData, hit: Hit, study: Study) -> PageAnswer:
    """Return the answers to steps 2 to 4. Raise InputError if they are incomplete or inconsistent."""
    label = parse_grade(form, "utsb_label", study)
    benefit = form.get("benefit", "")
    if hit.is_one_step:
        benefit = ""
    elif label != hit.uts_label:
        if benefit not in ("", Benefit.REVISED):
            raise InputError("Your grade changed, so the page revised it. Choose Revised.")
        benefit = Benefit.REVISED.value
    elif benefit not in (Benefit.CONFIRMED, Benefit.NOT_NEEDED):
        raise InputError("Your grade stayed the same. Choose Confirmed or Not needed.")

    ranges = _parse_highlights(form)
    highlights = normalise_highlights(ranges, hits.load_page(hit)[0]) if ranges else []
    images = _parse_marked_images(form, hit)
    if hit.is_one_step:
        return PageAnswer(label, benefit, highlights or None, "", parse_note(form), images)
    reason = form.get("reason", "")
    if reason and reason not in Reason.values:
        raise InputError("Choose one of the reasons offered.")
    if benefit == Benefit.NOT_NEEDED:
        if highlights or images or reason:
            raise InputError("A page that was not needed takes no highlight and no reason.")
    elif (highlights or images) and reason:
        raise InputError("Give either highlights or a reason, not both.")
    elif not (highlights or images or reason):
        raise InputError("Highlight what mattered, or give a reason.")
    return PageAnswer(label, benefit, highlights or None, reason, parse_note(form), images)


def parse_views_used(form: FormData, hit: Hit, study: Study, earlier: str = "") -> str:
    """Return the `PageView`s that the form reports and those in `earlier`, separated by spaces."""
    if hit.layout_id is None:
        return PageView.TEXT.value if hit.digest else ""
    reported = set(form.get("views_used", "").split()) & set(PageView.values) or {study.page_views[0]}
    return " ".join(view for view in PageView.values if view in reported or view in earlier.split())


def _parse_marked_images(form: FormData, hit: Hit) -> list[str] | None:
    try:
        digests = sorted({*json.loads(form.get("marked_images") or "[]")})
    except ValueError, TypeError, RecursionError:
        raise InputError("The marked images could not be read. Reload the page and try again.") from None
    if not digests:
        return None
    images = PageLayout.assets.through.objects.filter(
        pagelayout=hit.layout_id or 0, asset__media_type__startswith="image/"
    )
    if not set(images.values_list("asset", flat=True)).issuperset(digests):
        raise InputError("A marked image is not part of this page. Remove it and try again.")
    return digests


def _parse_highlights(form: FormData) -> list[list[int]]:
    try:
        ranges = [[start, end] for start, end in json.loads(form.get("highlights") or "[]")]
        if any(type(offset) is not int for bounds in ranges for offset in bounds):
            raise TypeError
    except ValueError, TypeError, RecursionError:
        raise InputError("The highlights could not be read. Reload the page and try again.") from None
    if len(ranges) > MAX_HIGHLIGHTS:
        raise InputError(f"Keep to {MAX_HIGHLIGHTS} highlights.")
    return ranges


def parse_skip_cause(form: FormData) -> str:
    """Return the form's `skip_cause`. Raise InputError unless it is a `SkipCause`."""
    if form.get("skip_cause") not in SkipCause.values:
        raise InputError("Say why you cannot judge this result.")
    return str(form["skip_cause"])


def parse_note(form: FormData) -> str:
    """Return the normalised note. Raise InputError if it exceeds `MAX_NOTE_LENGTH`."""
    note = tokens.normalise_text(form.get("note", ""))
    if len(note) > MAX_NOTE_LENGTH:
        raise InputError(f"Keep the note to {MAX_NOTE_LENGTH} characters.")
    return note


def normalise_highlights(ranges: Iterable[Sequence[int]], body: str) -> list[list[int]]:
    """Sort, merge and trim `ranges`, which are half-open ranges of code points in `body`."""
    merged: list[list[int]] = []
    for start, end in sorted((start, end) for start, end in ranges):
        if not 0 <= start < end <= len(body):
            raise InputError(
                f"The highlight {start} to {end} is not within the page's {len(body)} characters."
            )
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    return [
        [end - len(quote.lstrip()), start + len(quote.rstrip())]
        for start, end in merged
        if not (quote := body[start:end]).isspace()
    ]
