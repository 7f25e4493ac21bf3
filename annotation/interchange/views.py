"""Pages that import and export the files of Quepid and of the Workbench."""

from django.http import HttpRequest, HttpResponse

from annotation.importers.views import handle_upload
from annotation.interchange.exporting import list_rank_eval_runs
from annotation.interchange.forms import QuepidUploadForm, WorkbenchUploadForm
from annotation.label_sets.loading import list_label_choices
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role


@require_role(Role.ADMIN)
def upload_quepid_file(request: HttpRequest, member: Member) -> HttpResponse:
    """Show or submit the form for Quepid's ratings, judgements or book."""
    intro = (
        "A case's ratings become a label set, whose pairs are not judged again. Each judge's judgements "
        "become judgments. A book also brings its pairs and their texts."
    )
    importer, heading = "annotation.interchange.importing.import_quepid_file", "Import from Quepid"
    return handle_upload(request, member, QuepidUploadForm, importer, heading=heading, intro=intro)


@require_role(Role.ADMIN)
def upload_workbench_file(request: HttpRequest, member: Member) -> HttpResponse:
    """Show or submit the form for the Workbench's query set or judgment list."""
    intro = (
        "A query set of OpenSearch's Search Relevance Workbench adds queries for your next search. A "
        "judgment list also becomes a label set, and pairs that people rated are not judged again."
    )
    importer, heading = "annotation.interchange.importing.import_workbench_file", "Import from the Workbench"
    return handle_upload(request, member, WorkbenchUploadForm, importer, heading=heading, intro=intro)


@require_role(Role.ADMIN)
def show_tool_exports(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the downloads for other tools."""
    names = list_rank_eval_runs(member.study).values_list("configuration", flat=True)
    return render_study_page(
        request,
        member,
        "interchange/export.html",
        label_choices=list_label_choices(member.study),
        configurations=list(dict.fromkeys(names)),
    )
