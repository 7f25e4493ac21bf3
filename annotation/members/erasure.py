"""Erasing a member's personal data from a study."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.core.files.storage import default_storage
from django.db.models import QuerySet

from annotation.accounts.guests import is_guest
from annotation.importers.assessors import record_erased_identity
from annotation.judging import slots
from annotation.lifecycle import derived
from annotation.lifecycle.exports import erase_from_exports
from annotation.members.compaction import schedule_compaction
from annotation.members.roles import remove_member, require_another_admin
from annotation.models import Adjudication, Batch, Judgment, Member, Study
from annotation.models.people import new_pseudonym
from jobs.models import Job

_LABEL_IMPORTER = "annotation.importers.labels.import_labels_file"
_MIN_TERM_LENGTH = 3  # shorter names, such as "A" or "12", match unrelated text


def erase_member(member: Member, *, keep_labels: bool = False) -> None:
    """Delete the member's identity and work. With `keep_labels`, the labels stay under a new pseudonym."""
    study = member.study
    judgments = Judgment.stored.filter(member=member)
    require_another_admin(member)
    # This rewrites archives, so it runs outside the write lock.
    erase_from_exports(member, _compile_terms(_list_identifiers(member)))
    with study.lock_for_write():
        record_erased_identity(member)
        _erase_mentions(member)
        remove_member(member)
        _delete_label_uploads(study, include_active=judgments.exclude(batch=None).exists())
        Adjudication.objects.filter(member=member).update(member=None, note="")
        if keep_labels:
            judgments.update(note="")
            member.submissions.all().delete()
            member.payments.all().delete()
            member.name, member.pseudonym, member.erased = "", new_pseudonym(), True
            member.invite_token, member.removed_user_id = "", None
            member.save(update_fields=["name", "pseudonym", "erased", "invite_token", "removed_user_id"])
        else:
            slots.set_excluded(member, excluded=True)  # reopens their pairs
            judgments.delete()
            member.delete()
        schedule_compaction()
        derived.invalidate_results(study)
    _delete_unclaimed_uploads()


def _list_identifiers(member: Member) -> list[str]:
    identifiers = [member.name, member.pseudonym]
    if member.user and not is_guest(member.user):
        identifiers.append(member.user.username)
    return identifiers


def _erase_mentions(member: Member) -> None:
    """Clear text by other members that refers to `member`: notes of rulings and links, and file names."""
    identifiers = _list_identifiers(member)
    rulings = Adjudication.objects.filter(pair__study=member.study)
    _replace_matches(rulings, "note", identifiers)
    _replace_matches(member.study.invitations.all(), "note", identifiers)

    # On rows linked to their judgments, a part of the name or a quoted note also refers to them.
    name_parts = re.findall(r"[^\W_]+", member.name)
    judgments = Judgment.stored.filter(member=member)
    notes = judgments.exclude(note="").values_list("note", flat=True)
    _replace_matches(rulings.filter(pair__in=judgments.values("pair")), "note", [*name_parts, *notes])
    batches = Batch.objects.filter(pk__in=judgments.values("batch"))
    _replace_matches(batches, "source", [*identifiers, *name_parts], replacement="(file name erased)")


def _replace_matches(rows: QuerySet[Any], field: str, terms: Iterable[str], replacement: str = "") -> None:
    """Set `field` to `replacement` in each row where it contains one of `terms`."""
    pattern = _compile_terms(terms)
    matching_ids = [pk for pk, text in rows.values_list("pk", field) if pattern.search(text)]
    rows.filter(pk__in=matching_ids).update(**{field: replacement})


def _compile_terms(terms: Iterable[str]) -> re.Pattern[str]:
    """Match any of `terms` as whole words, ignoring case. With no term long enough, nothing matches."""
    alternatives = "|".join(re.escape(term) for term in terms if len(term) >= _MIN_TERM_LENGTH)
    return re.compile(rf"(?<![^\W_])(?:{alternatives or '(?!)'})(?![^\W_])", re.IGNORECASE)


def _delete_label_uploads(study: Study, *, include_active: bool) -> None:
    """Delete uploaded label files and their jobs, whose sample rows also name assessors."""
    jobs = Job.objects.filter(owner=study.owner_key, arguments__importer=_LABEL_IMPORTER)
    derived.delete_jobs(jobs, include_active_uploads=include_active)


def _delete_unclaimed_uploads() -> None:
    """Delete the uploads that no job refers to. Invalid forms leave them, with no record of their study."""
    job_arguments = json.dumps(list(Job.objects.values_list("arguments")))
    with suppress(FileNotFoundError):
        for file_name in default_storage.listdir("uploads")[1]:
            if file_name not in job_arguments:
                default_storage.delete(f"uploads/{file_name}")
