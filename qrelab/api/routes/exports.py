"""Streamed exports."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from django.http import Http404, StreamingHttpResponse
from ninja import Field, Query, Schema
from pydantic import WithJsonSchema

from analysis.systems.runs import System, select_systems
from annotation.aggregation import METHODS
from annotation.exporters import files
from annotation.exporters.views import stream_export
from annotation.formats.trec import separate_close_scores
from annotation.models import Role, View
from annotation.rankings import list_query_keys
from jobs.errors import InputError
from qrelab.api.errors import FieldError
from qrelab.api.routing import (
    ApiRequest,
    QueryNames,
    RoleRouter,
    Text,
    describe_download,
    list_choices,
)
from qrelab.api.tasks import replace_flags

router = RoleRouter(tags=["Exports"])

NOTES_HEADER = "Qrelab-Notes"

ExportKind = Annotated[str, WithJsonSchema({"type": "string", **list_choices(files.KINDS)})]


class ExportQuery(Schema):
    format: Text = Field(
        "",
        description="Empty for csv, or trec for qrels and run.",
        json_schema_extra=list_choices(["", *files.TABLE_FORMATS, "trec"]),
    )
    view: Text = Field("", description="Empty for utsb.", json_schema_extra=list_choices(["", *View.values]))
    run: Text = Field("", description="Empty for the newest ranker's run.")
    labels: QueryNames = Field([], description="The label set; for qrels, several in order of priority.")
    aggregate: Text = Field("", description="For qrels.", json_schema_extra=list_choices(["", *METHODS]))
    identities: bool = Field(False, description="Name the assessors.")
    bodies: bool = Field(False, description="Give each highlight its page's whole text.")


@router.add_route(
    "GET",
    "/studies/{study}/exports/{kind}",
    Role.ADMIN,
    {200: None},
    ExportQuery,
    responses=describe_download("*/*"),
)
def download_export(
    request: ApiRequest,
    study: str,
    options: Query[ExportQuery],
    kind: ExportKind,
) -> StreamingHttpResponse:
    """Stream the file that `export` writes. The header Qrelab-Notes has the command's notes, as JSON."""
    if kind not in files.KINDS:
        raise Http404(f"kind must be one of {', '.join(files.KINDS)}.")
    for name, choices in [("view", View.values), ("aggregate", METHODS)]:
        if getattr(options, name) not in ("", *choices):
            raise FieldError({name: f"Choose one of {', '.join(choices)}."})
    export = files.build_export(request.auth.study, kind, **options.dict())
    response = stream_export(export)
    response[NOTES_HEADER] = json.dumps(list(map(replace_flags, export.notes)))
    return response


@router.add_route(
    "GET",
    "/studies/{study}/runs/{path:name}",
    Role.ADMIN,
    {200: None},
    responses=describe_download("application/jsonl"),
)
def download_run(request: ApiRequest, study: str, name: str) -> StreamingHttpResponse:
    """Stream a run as JSON Lines of query_id, doc_id, rank and score. Spaces in ids are kept."""
    if "\0" in name:
        raise Http404
    (system,) = select_systems(request.auth.study, [name])
    write, content_type = files.TABLE_FORMATS["jsonl"]
    chunks = write(["query_id", "doc_id", "rank", "score"], _iter_results(system))
    return stream_export(files.ExportFile(f"{request.auth.study.slug}-run.jsonl", content_type, chunks, []))


def _iter_results(system: System) -> Iterator[tuple[Any, ...]]:
    for query_key in list_query_keys(system.run) if system.run else system.list_query_keys():
        if not (results := system.load_ranking([query_key]).get(query_key)):
            raise InputError(f"The run {system.name} was replaced while it was exported. Export it again.")
        for rank, (doc_key, score) in enumerate(separate_close_scores(results), 1):
            yield query_key, doc_key, rank, score
