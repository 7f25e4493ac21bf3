"""Starting a report, and reading the current one."""

import zipfile
from datetime import datetime
from typing import Any

from django.http import FileResponse, Http404
from ninja import Field, Schema, Status

from analysis import models, reports
from analysis.forms import parse_report_settings
from analysis.views import send_archive_file
from annotation.models import Role
from jobs.models import Job as JobRow
from qrelab.api.routes.jobs import Job
from qrelab.api.routing import ApiRequest, RoleRouter, Text, describe_download

router = RoleRouter(tags=["Reports"])

_ARCHIVE_NAME = "report.zip"


class ReportInput(Schema, extra="forbid"):
    k: list[int] = Field(reports.DEFAULT_SETTINGS["k"], description="The cut-offs.")
    p: float = Field(reports.DEFAULT_SETTINGS["p"], description="RBP's persistence.")
    uts_run: Text = Field("", description="A run's name. Empty for the newest ranking's.")
    utsb_run: Text = Field("", description="A run's name. Empty for the newest ranking's.")
    labels: Text = Field("", description="The label set to score runs on.")
    llm: Text = Field("", description="The model-labelled set to compare with people.")
    partly_judged: bool = Field(False, description="Compare runs on unfinished queries too.")
    unjudged_not_relevant: bool = Field(False, description="Withhold no verdict, as for sparse qrels.")


class Answer(Schema):
    slug: str
    question: str
    answer: str


class Report(Schema):
    id: int
    created_at: datetime
    stale: bool = Field(description="Whether the study has changed since.")
    answers: list[Answer]
    files: list[str] = Field(description="Paths under report/files/.")


@router.add_route("POST", "/studies/{study}/report", Role.RESEARCHER, {202: Job})
def start_report(request: ApiRequest, study: str, options: ReportInput) -> Status[JobRow]:
    """Analyse the study. The new report replaces the current one."""
    settings = parse_report_settings(request.auth.study, options.dict())
    return Status(202, reports.start_report(request.auth.study, settings))


@router.add_route("GET", "/studies/{study}/report", Role.RESEARCHER, {200: Report})
def get_report(request: ApiRequest, study: str) -> dict[str, Any]:
    """Get the current report's answers, and the names of its files."""
    report = _get_current_report(request)
    with report.archive.open() as stored, zipfile.ZipFile(stored) as archive:
        files = [_ARCHIVE_NAME, *archive.namelist()]
    answers = list(report.pages.order_by("pk").values(*Answer.model_fields))
    fields = {"id": report.pk, "created_at": report.created_at, "stale": report.stale}
    return fields | {"answers": answers, "files": files}


@router.add_route(
    "GET",
    "/studies/{study}/report/files/{path:path}",
    Role.RESEARCHER,
    {200: None},
    responses=describe_download("*/*"),
)
def download_report_file(request: ApiRequest, study: str, path: str) -> FileResponse:
    """Download a file of the current report. report.json has every figure, and report.zip every file."""
    return send_archive_file(
        _get_current_report(request).archive, path, request.auth.study.slug, _ARCHIVE_NAME
    )


def _get_current_report(request: ApiRequest) -> models.Report:
    report = models.Report.objects.get_current(request.auth.study)
    if report is None or not report.archive.storage.exists(str(report.archive)):
        raise Http404("The study has no report yet. Start one with a POST to its route `report`.")
    return report
