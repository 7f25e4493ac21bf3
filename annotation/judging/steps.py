"""Storage of a HIT's steps and their times. Each step requires the study's write lock and is idempotent."""

import json
from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import F
from django.utils import timezone

from annotation.judging import answers, assignment, pool, seen_documents, slots, sql
from annotation.judging.answers import FormData, PageAnswer
from annotation.judging.hits import Hit
from annotation.models import HitKind, HitStatus, Judgment, Member, Pair, Study, StudyState
from annotation.models.judgments import STEP_TIME_FIELDS
from jobs.errors import InputError

_PAGE_STEPS = STEP_TIME_FIELDS[1:]
_MAX_DURATION_MS = 2 * 3_600_000


class AlreadyAnsweredError(InputError):
    """A stale tab submitted a different answer for a completed step."""


def lock_label(member: Member, hit: Hit, form: FormData) -> Hit | None:
    """Store the UTS label (step 1), which unlocks the body. Return the HIT, or None if it has ended."""
    study = member.study
    if hit.is_one_step:
        raise AlreadyAnsweredError("This study now asks for one grade, so please grade that result again.")
    label = answers.parse_grade(form, "uts_label", study)
    if hit.status != HitStatus.LEASED:
        if label != hit.uts_label:
            raise AlreadyAnsweredError(
                "You had already answered for that snippet, and your first answer stands."
            )
        return hit if hit.status == HitStatus.LOCKED else None
    holds_slot = assignment.ensure_slot(member, hit)
    sql.update_judgment(
        hit.id,
        status=HitStatus.LOCKED.value,
        uts_label=label,
        holds_slot=holds_slot,
        lease_until=assignment.get_lease_expiry(member) if holds_slot else None,
        locked_at=timezone.now(),
        seen_before=not seen_documents.mark_seen(member, hit.digest),
        **_build_first_label_columns(member, hit, form),
        **_compute_current_times(form, hit, study),
    )
    return replace(hit, status=HitStatus.LOCKED, uts_label=label)


def finish_hit(member: Member, hit: Hit, form: FormData) -> None:
    """Store the answers to steps 2 to 4. A study HIT that cannot get a slot is marked late."""
    if not hit.is_page_unlocked and hit.status == HitStatus.LEASED:
        raise InputError("Grade the snippet first.")
    if hit.status == HitStatus.SKIPPED:
        raise AlreadyAnsweredError("You had already skipped that result, or it has changed since.")
    study = member.study
    answer = answers.parse_answer(form, hit, study)
    if hit.status == HitStatus.FINISHED:
        if answer != _get_stored_answer(Judgment.stored.get(pk=hit.id)):
            raise AlreadyAnsweredError("You had already finished that result, and your first answer stands.")
        return
    is_closed = study.state == StudyState.CLOSED
    if is_closed:
        slots.release_slots(study, Judgment.stored.filter(pk=hit.id))
    holds_slot = not is_closed and assignment.ensure_slot(member, hit)
    sql.update_judgment(
        hit.id,
        status=HitStatus.FINISHED.value,
        holds_slot=holds_slot,
        late=hit.kind == HitKind.STUDY and not holds_slot,
        lease_until=None,
        finished_at=timezone.now(),
        views_used=answers.parse_views_used(form, hit, study),
        **_build_columns(answer),
        **(_build_first_label_columns(member, hit, form) if hit.is_one_step else {}),
        **_compute_current_times(form, hit, study),
    )


def skip_hit(member: Member, hit: Hit, form: FormData) -> None:
    """Mark the HIT as skipped and release its slot. A locked UTS label is kept."""
    if hit.status == HitStatus.FINISHED:
        raise AlreadyAnsweredError("You had already finished that result, and your answer stands.")
    if hit.status == HitStatus.SKIPPED:
        return
    study = member.study
    sql.update_judgment(
        hit.id,
        status=HitStatus.SKIPPED.value,
        skip_cause=answers.parse_skip_cause(form),
        note=answers.parse_note(form),
        holds_slot=False,
        lease_until=None,
        finished_at=timezone.now(),
        **_compute_current_times(form, hit, study),
    )
    if hit.kind == HitKind.STUDY and not member.excluded:
        pair = Pair.stored.filter(pk=hit.pair_id)
        pair.update(skips=F("skips") + 1)
        slots.update_open_slots(study, pair)


def find_correctable(member: Member) -> Judgment | None:
    """Return the member's last finished study or gold HIT, or None if it cannot be corrected."""
    finished = Judgment.stored.filter(member=member, status=HitStatus.FINISHED, batch=None)
    last = finished.order_by("finished_at", "pk").last()
    if last is None or last.shown_result is not None or member.study.state == StudyState.CLOSED:
        return None
    return last if (last.served_as or last.kind) in (HitKind.STUDY, HitKind.GOLD) else None


def correct_hit(member: Member, hit: Hit, form: FormData) -> None:
    """Replace the answers to steps 2 to 4 of the member's last finished HIT."""
    last = find_correctable(member)
    if last is None or last.pk != hit.id:
        raise AlreadyAnsweredError("Only your last result can be corrected, so that one stays as it was.")
    answer = answers.parse_answer(form, hit, member.study)
    if answer != _get_stored_answer(last):
        views_used = answers.parse_views_used(form, hit, member.study, last.views_used)
        sql.update_judgment(hit.id, corrected=True, views_used=views_used, **_build_columns(answer))


def _build_first_label_columns(member: Member, hit: Hit, form: FormData) -> dict[str, Any]:
    """Return the columns that are recorded with a HIT's first label, in either protocol."""
    return {
        "position": pool.count_uts_labels(member, hit.query_id) + 1,
        "instructions_version": _parse_instructions_version(form, member.study.instructions_version),
        "consent_version": member.consent_version,
    }


def _compute_current_times(form: FormData, hit: Hit, study: Study) -> dict[str, int]:
    """Return the times of the steps on the screen that `form` was sent from."""
    if hit.locked_at:
        return compute_step_times(form, _PAGE_STEPS, hit.locked_at, study)
    return compute_step_times(form, ["utsb_ms" if hit.is_one_step else "uts_ms"], hit.started_at, study)


def _get_stored_answer(judgment: Judgment) -> PageAnswer:
    return PageAnswer(*(getattr(judgment, field.name) for field in fields(PageAnswer)))


def _build_columns(answer: PageAnswer) -> dict[str, Any]:
    return {
        name: json.dumps(value) if isinstance(value, list) else value for name, value in vars(answer).items()
    }


def _parse_instructions_version(form: FormData, current: int) -> int:
    """Return the version that the form was rendered with, which may be older than `current`."""
    shown = form.get("instructions_version", "")
    return int(shown) if shown.isdecimal() and len(shown) < 10 and 0 < int(shown) <= current else current


def compute_step_times(
    form: FormData, steps: Sequence[str], since: datetime | None, study: Study
) -> dict[str, int]:
    """Return the milliseconds of each of `steps`, which began at `since`.

    The script reports active time, which is scaled down to at most the time elapsed on the server. Without
    script, the first step gets the elapsed time, up to one lease.
    """
    now = timezone.now()
    elapsed_ms = (now - (since or now).replace(tzinfo=UTC)) // timedelta(milliseconds=1)
    elapsed_ms = min(max(elapsed_ms, 0), _MAX_DURATION_MS)
    reported = [form.get(step, "") for step in steps]
    if not all(ms.isdecimal() and len(ms) < 10 for ms in reported):
        return {steps[0]: min(elapsed_ms, study.lease_minutes * 60_000)}
    scale = min(1, elapsed_ms / max(1, sum(map(int, reported))))
    return {step: int(int(ms) * scale) for step, ms in zip(steps, reported, strict=True)}
