"""A study, its progress, its queries and its label sets."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal

from django.db.models import F, QuerySet
from ninja import Field, Schema
from ninja.pagination import paginate

from annotation.label_sets import editing, loading
from annotation.models import ApiToken, Role
from annotation.overview.status import StudyCost, get_status
from qrelab.api.routing import ApiRequest, Pagination, RoleRouter, Text

router = RoleRouter(tags=["Studies"])


class StudyAccess(Schema):
    study: str = Field(description="The short name, as in URLs.")
    title: str
    role: Literal["assessor", "researcher", "admin"] = Field(description="Of the token.")
    expires_at: datetime | None = Field(description="Of the token.")


class Study(StudyAccess):
    state: Literal["open", "paused", "closed", "archived"]
    protocol: Literal["two-step", "one-step"]
    grades: int = Field(description="The size of the scale. Labels run from 0, the worst, upwards.")
    overlap: int
    queries: int
    pairs: int


class Progress(Schema):
    study: str
    title: str
    state: str
    queries: int
    pairs: int
    complete_pairs: int
    pairs_without_a_body: int
    pairs_set_aside: int
    pairs_already_judged: int
    pairs_outside_sample: int
    pairs_queued: int
    assessors: int
    judgments_needed: int
    judgments_done: int
    judgments_remaining: int
    judgments_per_hour: float | None
    seconds_per_judgment: float | None
    hours_to_finish: float | None
    work_hours_to_finish: float | None
    finishes_at: str | None
    cost_so_far: float | None = Field(description="Null unless the token is an admin's.")
    cost_to_finish: float | None = Field(description="Null unless the token is an admin's.")


class Topic(Schema):
    query_id: str
    query: str


class LabelSet(Schema):
    name: str
    title: str = Field(description="The name to show beside a figure.")
    source: Literal["human", "model"]
    grades: int
    uts_labels: int
    utsb_labels: int
    queries: int
    counts_as_judged: bool


class LabelSetInput(Schema, extra="forbid"):
    name: Text | None = Field(None, description="A new name.")
    counts_as_judged: bool | None = Field(None, description="Whether its pairs are withheld from assessors.")


@router.add_route("GET", "/studies", Role.ASSESSOR, {200: list[StudyAccess]})
@paginate(Pagination)
def list_studies(request: ApiRequest) -> list[dict[str, Any]]:
    """List the token's study. A token belongs to exactly one."""
    return [_describe_access(request.auth)]


@router.add_route("GET", "/studies/{study}", Role.RESEARCHER, {200: Study})
def get_study(request: ApiRequest, study: str) -> dict[str, Any]:
    """Get the study's settings and size."""
    target = request.auth.study
    return _describe_access(request.auth) | {
        "state": "archived" if target.archived_at else target.state,
        "protocol": target.protocol,
        "grades": len(target.grades),
        "overlap": target.overlap,
        "queries": target.queries.count(),
        "pairs": target.pairs.filter(check_only=False).count(),
    }


@router.add_route("GET", "/studies/{study}/progress", Role.RESEARCHER, {200: Progress})
def get_progress(request: ApiRequest, study: str) -> dict[str, Any]:
    """Get the progress of judging. The keys are those of `status --json`."""
    return get_status(request.auth.study) | ({} if request.auth.is_admin else asdict(StudyCost()))


@router.add_route("GET", "/studies/{study}/queries", Role.RESEARCHER, {200: list[Topic]})
@paginate(Pagination)
def list_queries(request: ApiRequest, study: str) -> QuerySet[Any, Any]:
    """List the queries, in the order of import."""
    return request.auth.study.queries.order_by("pk").values(query_id=F("key"), query=F("text"))


@router.add_route("GET", "/studies/{study}/label-sets", Role.ADMIN, {200: list[LabelSet]})
@paginate(Pagination)
def list_label_sets(request: ApiRequest, study: str) -> list[editing.LabelSetSummary]:
    """List the label sets. The first, `human`, is the study's own judgments."""
    return editing.summarise_label_sets(request.auth.study)


@router.add_route("PATCH", "/studies/{study}/label-sets/{path:name}", Role.ADMIN, {200: LabelSet})
def update_label_set(
    request: ApiRequest, study: str, name: str, changes: LabelSetInput
) -> editing.LabelSetSummary:
    """Rename a label set, or count it as already judged."""
    label_set = loading.find_label_set(request.auth.study, name)
    if changes.name is not None:
        editing.rename_label_set(label_set, changes.name)
    if changes.counts_as_judged is not None:
        editing.set_counts_as_judged(label_set, counts_as_judged=changes.counts_as_judged)
    return editing.summarise_label_set(label_set)


def _describe_access(token: ApiToken) -> dict[str, Any]:
    role = Role(token.role).name.lower()
    return {
        "study": token.study.slug,
        "title": token.study.title,
        "role": role,
        "expires_at": token.expires_at,
    }
