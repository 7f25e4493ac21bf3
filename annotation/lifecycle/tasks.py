"""The job entry points of this package."""

from typing import Any

from django.contrib.auth.models import User

from annotation.lifecycle import cloning, studies
from annotation.lifecycle.plans import RemovalPlan
from annotation.lifecycle.removal import remove_data
from annotation.models import Study
from jobs.errors import InputError
from jobs.progress import Progress

REMOVE = "annotation.lifecycle.tasks.run_removal"
CLONE = "annotation.lifecycle.tasks.run_clone"


def build_removal_job(
    plan: RemovalPlan, kind: str, target_id: int, typed_name: str, user_id: int | None = None
) -> dict[str, Any]:
    """Return the arguments of `jobs.queue.start`. Raise unless `typed_name` confirms the removal."""
    plan.require_confirmation(typed_name)
    arguments = {"study_id": plan.study.pk, "kind": kind, "target_id": target_id, "user_id": user_id}
    arguments["is_confirmed"] = bool(typed_name)
    title = plan.description[:200]
    return {"path": REMOVE, "owner": plan.study.owner_key, "title": title, "arguments": arguments}


def run_removal(
    progress: Progress, *, study_id: int, kind: str, target_id: int, is_confirmed: bool, user_id: int | None
) -> dict[str, Any]:
    """Run a removal and return its counts. The admin `user_id` may follow the job of a deleted study."""
    study = Study.objects.filter(pk=study_id).first()
    if study is None and kind == "study":  # an earlier attempt has already hidden it
        studies.purge_deleted_studies(progress)
        return {"description": "Delete the study", "counts": [], "export": None, "notes": []}
    if study is None:
        raise InputError("The study has been deleted.")
    typed_name = study.slug if is_confirmed else ""
    if kind == "study":
        result = studies.delete_study(study, typed_name=typed_name, progress=progress)
    else:
        result = remove_data(study, kind, target_id, typed_name=typed_name, progress=progress)
    return {
        "description": result.description,
        "counts": list(result.counts.items()),  # a list, since PostgreSQL reorders a JSON object's keys
        "export": result.export and result.export.pk,
        "notes": result.notes,
    }


def build_clone_job(source: Study, slug: str, **options: Any) -> dict[str, Any]:
    """Return the arguments of `jobs.queue.start`. `options` are those of `run_clone`."""
    arguments = {"study_id": source.pk, "slug": slug, **options}
    return {"path": CLONE, "owner": source.owner_key, "title": f"Clone as {slug}", "arguments": arguments}


def run_clone(
    progress: Progress, *, study_id: int, slug: str, title: str, with_pairs: bool, user_id: int | None = None
) -> dict[str, Any]:
    """Clone the study `study_id`, and return the new slug and the row counts."""
    creator = User.objects.filter(pk=user_id).first() if user_id else None
    source = Study.objects.get(pk=study_id)
    counts = cloning.clone_study(
        source, slug, title=title, with_pairs=with_pairs, creator=creator, progress=progress
    )
    return {"study": slug, **counts}
