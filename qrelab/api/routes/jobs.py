"""Following, cancelling and retrying a study's jobs."""

from datetime import datetime
from typing import Any, Literal

from django.db.models import QuerySet
from django.http import Http404
from ninja import Field, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from annotation.importers.tasks import IMPORT_JOB_PATH
from annotation.models import Role
from jobs import models, queue
from qrelab.api.routing import ApiRequest, Pagination, RoleRouter

router = RoleRouter(tags=["Jobs"])


class JobSummary(Schema):
    id: int
    title: str
    state: Literal["queued", "running", "stopping", "finished", "failed", "cancelled"]
    active: bool = Field(description="False once the job has ended.")
    stage: str
    done: int
    total: int | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    error: str = Field(description="Why it failed.")

    @staticmethod
    def resolve_title(job: models.Job, context: dict[str, Any]) -> str:
        return job.title if _is_readable(job, context["request"]) else "An admin's job"

    @staticmethod
    def resolve_stage(job: models.Job, context: dict[str, Any]) -> str:
        return job.stage if _is_readable(job, context["request"]) else ""

    @staticmethod
    def resolve_error(job: models.Job, context: dict[str, Any]) -> str:
        return job.error if _is_readable(job, context["request"]) else ""


class Job(JobSummary):
    result: Any = Field(
        description="Null until it has finished. An import's has `counts`, `notes` and `rows`."
    )

    @staticmethod
    def resolve_result(job: models.Job) -> Any:
        if job.state != models.State.FINISHED:
            return None
        if job.path != IMPORT_JOB_PATH:
            return job.result
        summary: dict[str, Any] = job.result or {}
        return {
            "counts": {heading.lower().replace(" ", "_"): count for heading, count in summary["counts"]},
            "notes": summary["notes"],
            "rows": [dict(zip(summary["columns"], row, strict=True)) for row in summary["rows"]],
        }


@router.add_route("GET", "/studies/{study}/jobs", Role.RESEARCHER, {200: list[JobSummary]})
@paginate(Pagination)
def list_jobs(request: ApiRequest, study: str) -> QuerySet[models.Job]:
    """List the study's jobs, newest first."""
    return _select_jobs(request).defer("arguments", "result").order_by("-pk")


@router.add_route("GET", "/studies/{study}/jobs/{job_id}", Role.RESEARCHER, {200: Job})
def get_job(request: ApiRequest, study: str, job_id: int) -> models.Job:
    """Get a job's state and result. Poll until `active` is false. Only an admin may read an admin's job."""
    job = _select_jobs(request).filter(pk=job_id).first()
    if job is None:
        raise Http404(f"The study has no job {job_id}.")
    if not _is_readable(job, request):
        raise HttpError(403, f"Job {job_id} needs the role admin.")
    return job


@router.add_route("POST", "/studies/{study}/jobs/{job_id}/cancel", Role.RESEARCHER, {200: Job})
def cancel_job(request: ApiRequest, study: str, job_id: int) -> models.Job:
    """Cancel a job. One that has ended is unchanged."""
    queue.cancel_job(get_job(request, study, job_id))
    return get_job(request, study, job_id)


@router.add_route("POST", "/studies/{study}/jobs/{job_id}/retry", Role.RESEARCHER, {200: Job})
def retry_job(request: ApiRequest, study: str, job_id: int) -> models.Job:
    """Queue a failed or cancelled job again. Any other is unchanged."""
    queue.retry_job(get_job(request, study, job_id))
    return get_job(request, study, job_id)


def _select_jobs(request: ApiRequest) -> QuerySet[models.Job]:
    return models.Job.objects.filter(owner=request.auth.study.owner_key)


def _is_readable(job: models.Job, request: ApiRequest) -> bool:
    return request.auth.is_admin or not job.restricted
