"""Uploads and searches. Each queues the job that its page queues."""

from typing import NamedTuple

from django import forms as django_forms
from django.core.files import File
from ninja import Status

from annotation.formats.errors import format_list
from annotation.importers import forms, tasks
from annotation.interchange.forms import QuepidUploadForm, WorkbenchUploadForm
from annotation.models import Role
from annotation.pages.views import SavedPagesForm
from annotation.search.engines.forms import IndexSearchForm
from annotation.search.forms import SavedResponsesForm
from annotation.studies import require_unarchived
from jobs import models
from qrelab.api import uploads
from qrelab.api.routes.jobs import Job
from qrelab.api.routing import ApiRequest, RoleRouter

router = RoleRouter(tags=["Imports"])


class ImportKind(NamedTuple):
    page_form: type[django_forms.Form]
    importer: str
    summary: str


KINDS = {
    "pairs": ImportKind(
        forms.PairsUploadForm,
        "annotation.pages.pictures.import_pairs_with_pictures",
        "Import a table of pairs to judge",
    ),
    "labels": ImportKind(
        forms.LabelsUploadForm, "annotation.importers.labels.import_labels_file", "Import qrels or judgments"
    ),
    "runs": ImportKind(
        forms.RunsUploadForm, "annotation.importers.runs.import_runs", "Import runs, without adding pairs"
    ),
    "collection": ImportKind(
        forms.CollectionUploadForm,
        "annotation.importers.collections.import_collection",
        "Import a test collection, and pool its runs into pairs",
    ),
    "search": ImportKind(
        IndexSearchForm,
        "annotation.search.engines.tasks.search_index",
        "Search OpenSearch, Elasticsearch or Solr, and store a dated run with its unseen pairs",
    ),
    "responses": ImportKind(
        SavedResponsesForm, "annotation.search.importing.import_responses", "Import saved search responses"
    ),
    "pages": ImportKind(
        SavedPagesForm, "annotation.pages.importing.add_pages", "Add saved pages to documents without a body"
    ),
    "quepid": ImportKind(
        QuepidUploadForm, "annotation.interchange.importing.import_quepid_file", "Import a file of Quepid"
    ),
    "workbench": ImportKind(
        WorkbenchUploadForm,
        "annotation.interchange.importing.import_workbench_file",
        "Import a file of the Search Relevance Workbench",
    ),
}


def _add_import_route(name: str, kind: ImportKind) -> None:
    form_class = uploads.build_form_class(kind.page_form)
    flag_labels = {f"--{field.replace('_', '-')}": field for field in form_class.base_fields}
    flag_labels["--column"] = "columns"

    def start_import(request: ApiRequest, study: str) -> Status[models.Job]:
        require_unarchived(request.auth.study)
        arguments = uploads.parse_upload(request, form_class)
        preview = arguments.pop("preview")
        values = [
            item for value in arguments.values() for item in (value if type(value) is list else [value])
        ]
        title = format_list(str(value.name) for value in values if isinstance(value, File)) or name
        job = tasks.queue_import(
            request.auth.study, kind.importer, title, arguments, preview=preview, flag_labels=flag_labels
        )
        return Status(202, job)

    start_import.__name__, start_import.__doc__ = f"import_{name}", f"{kind.summary}."
    path, body = f"/studies/{{study}}/imports/{name}", uploads.describe_form(form_class)
    router.add_route("POST", path, Role.ADMIN, {202: Job}, requestBody=body)(start_import)


for _name, _kind in KINDS.items():
    _add_import_route(_name, _kind)
