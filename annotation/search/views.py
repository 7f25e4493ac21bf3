"""Views for running a search and uploading saved responses."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from annotation.importers.submission import UploadSubmission
from annotation.importers.views import handle_upload
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from annotation.search.engines.forms import IndexSearchForm
from annotation.search.engines.results import list_engine_runs
from annotation.search.forms import SavedResponsesForm, SearchForm

_HEADING = "Search your own engine"
_INTRO = "Each search stores a dated run, adds only the pairs that the study lacks, and reuses every label."


@require_role(Role.ADMIN)
def submit_search(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the search form, and queue the search."""
    intro = "Each result becomes a pair, with the engine's title, snippet and rank. Fetch the pages next."
    importer = "annotation.search.tasks.run_search"
    return handle_upload(request, member, SearchForm, importer, heading="Query a search engine", intro=intro)


@require_role(Role.ADMIN)
def submit_index_search(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the form for the team's own engine, filled in from the last search of `?name=`, or queue it."""
    runs = list_engine_runs(member.study).filter(details__has_key="template")
    configurations = {run.configuration: run for run in runs.reverse()}
    if request.method == "POST":
        importer = "annotation.search.engines.tasks.search_index"
        return handle_upload(request, member, IndexSearchForm, importer, heading=_HEADING, intro=_INTRO)
    submission = UploadSubmission.from_request(member.study, IndexSearchForm, request)
    if run := configurations.get(request.GET.get("name", "")):
        submission.form.initial = run.details | {"name": run.configuration, "field": run.details["fields"]}
    context: dict[str, Any] = {"submission": submission, "heading": _HEADING, "intro": _INTRO}
    return render_study_page(request, member, "search/index.html", runs=configurations.values(), **context)


@require_role(Role.ADMIN)
def upload_responses(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the form for saved responses, and queue their import."""
    intro = "JSON responses of OpenSearch, Elasticsearch, Solr, SearXNG, Brave, Bing, SerpApi or Serper."
    importer, heading = "annotation.search.importing.import_responses", "Add saved responses"
    return handle_upload(request, member, SavedResponsesForm, importer, heading=heading, intro=intro)
