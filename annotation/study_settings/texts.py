"""Versioned edits of the instructions, grades and consent text."""

from annotation.judging import slots
from annotation.models import Adjudication, HitStatus, Judgment, Study, TextKind
from annotation.wording import DEFAULT_INSTRUCTIONS, Grade, default_grades
from jobs.errors import InputError

_CONFLICT = "Someone else saved a version while you were editing (see History). Save again to replace it."


def are_grade_names_frozen(study: Study) -> bool:
    """Return whether anyone has chosen a grade by its name. Imported labels are only numbers."""
    return has_answers(study) or Adjudication.objects.filter(pair__study=study).exists()


def is_scale_frozen(study: Study) -> bool:
    """Return whether stored labels or checks depend on the number of grades."""
    imported = Judgment.stored.filter(study=study, batch__isnull=False)
    return are_grade_names_frozen(study) or imported.exists() or study.checks.exists()


def is_protocol_frozen(study: Study) -> bool:
    """Return whether a stored judgment depends on the protocol. An imported single label suits both."""
    imported = Judgment.stored.filter(study=study, batch__isnull=False, uts_label__isnull=False)
    return has_answers(study) or imported.exists()


def has_answers(study: Study) -> bool:
    """Return whether an assessor has given a label on this site."""
    return Judgment.stored.filter(study=study, batch=None).exclude(uts_label=None, utsb_label=None).exists()


def adapt_to_protocol(study: Study) -> None:
    """Update what depends on `study.protocol`, after it has changed. Requires the study's write lock."""
    delete_unanswered_hits(study)
    if study.is_one_step:
        study.checks.update(uts_accepted=[])
    if study.instructions.strip() in (text.strip() for text in DEFAULT_INSTRUCTIONS.values()):
        text = DEFAULT_INSTRUCTIONS[study.protocol]
        revise_instructions(study, text, study.grades, seen_version=study.instructions_version)


def revise_instructions(study: Study, text: str, grades: list[Grade], *, seen_version: int) -> bool:
    """Store a new version, or return False if nothing changed. `seen_version` must be the current one."""
    with study.lock_for_write():
        study.refresh_from_db()
        if (text.strip(), grades) == (study.instructions.strip(), study.grades):
            return False
        if seen_version != study.instructions_version:
            raise InputError(_CONFLICT)
        if len(grades) != len(study.grades) and is_scale_frozen(study):
            raise InputError("The number of grades cannot change, because labels are stored on this scale.")
        if [grade["name"] for grade in grades] != [grade["name"] for grade in study.grades]:
            if are_grade_names_frozen(study):
                raise InputError("Judging has started, so the names of the grades cannot change.")
            delete_unanswered_hits(study)
        study.past_texts.create(
            kind=TextKind.INSTRUCTIONS, version=seen_version, text=study.instructions, grades=study.grades
        )
        study.instructions, study.grades, study.instructions_version = text, grades, seen_version + 1
        study.save(update_fields=["instructions", "grades", "instructions_version"])
    return True


def change_scale(study: Study, grade_count: int) -> bool:
    """Replace the grades by `grade_count` default ones. Return False if the study already has that many."""
    with study.lock_for_write():
        study.refresh_from_db()
        grades = study.grades if grade_count == len(study.grades) else default_grades(grade_count)
        return revise_instructions(study, study.instructions, grades, seen_version=study.instructions_version)


def revise_consent(study: Study, text: str, *, seen_version: int) -> bool:
    """Store a new version, which needs everyone's consent again, or return False if nothing changed."""
    with study.lock_for_write(changes_results=False):
        study.refresh_from_db()
        if text.strip() == study.consent.strip():
            return False
        if seen_version != study.consent_version:
            raise InputError(_CONFLICT)
        study.past_texts.create(kind=TextKind.CONSENT, version=seen_version, text=study.consent)
        study.consent, study.consent_version = text, seen_version + 1
        study.save(update_fields=["consent", "consent_version"])
    return True


def delete_unanswered_hits(study: Study) -> None:
    """Delete leased HITs, which show the old grades, steps or fields and so must not accept an answer."""
    unanswered = Judgment.stored.filter(study=study, status=HitStatus.LEASED)
    slots.release_slots(study, unanswered)
    unanswered.delete()
