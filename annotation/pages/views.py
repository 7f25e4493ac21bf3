"""Views for fetching and uploading the pages of a study's documents."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from annotation.importers.forms import MultipleUploadField
from annotation.importers.views import handle_upload
from annotation.models import Member, Role
from annotation.pages import documents, tasks
from annotation.permissions import render_study_page, require_role
from jobs import queue


class SavedPagesForm(forms.Form):
    reads_tables = reads_text = False
    files = MultipleUploadField(  # type: ignore[assignment]
        label="Pages",
        help_text="HTML or PDF files named after their doc_id; pages saved by a browser, under any name; "
        "a zip file of those; or WARC files.",
    )


@require_role(Role.ADMIN)
def upload_pages(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the form for saved pages, and queue their import."""
    intro = "Give saved pages to the documents that have no body yet. A document that has one keeps it."
    importer = "annotation.pages.importing.add_pages"
    return handle_upload(request, member, SavedPagesForm, importer, heading="Add saved pages", intro=intro)


@require_role(Role.ADMIN)
def show_fetch_page(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the fetch status and errors; on POST, queue a fetch."""
    study = member.study
    job = queue.get_latest_job(study.owner_key, tasks.FETCH_PAGES)
    if request.method == "POST":
        if "retry" in request.POST:
            documents.clear_fetch_errors(study)
        if not (job and job.active):
            tasks.queue_fetch(study)
        return redirect("fetch", study.slug)
    failures = documents.select_failed_documents(study).order_by("fetch_error", "url", "pk")
    return render_study_page(
        request,
        member,
        "pages/fetch.html",
        job=job,
        counts=documents.count_by_fetch_status(study),
        layout_notes=documents.describe_layouts(study),
        sample=documents.select_pending_documents(study).order_by("pk").values("key", "url")[:5],
        page=Paginator(failures.values("key", "url", "fetch_error"), 50).get_page(request.GET.get("page")),
    )
