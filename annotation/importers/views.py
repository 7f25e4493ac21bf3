"""The Data page, and the steps of every upload: form, preview, import."""

from typing import Any

from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from annotation.formats.errors import format_list
from annotation.importers import forms, tasks
from annotation.importers.submission import UploadSubmission
from annotation.models import Batch, Document, Member, Pair, Role
from annotation.permissions import render_study_page, require_role
from jobs.models import Job, State

_MAX_LISTED_DOCUMENTS = 20


@require_role(Role.ADMIN)
def show_data(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the study's counts, its documents without text, and the import sources."""
    study = member.study
    empty = Document.objects.filter(study=study, digest="")
    return render_study_page(
        request,
        member,
        "importers/data.html",
        queries=study.queries.count(),
        # Filtered by batch, the count reads one index and no document body.
        documents=Document.stored.filter(batch__in=study.batches.filter(published=True)).count(),
        pairs=study.pairs.count(),
        generated_snippets=study.pairs.filter(snippet_made=True).count(),
        without_body=Pair.objects.filter(document__in=empty.values("pk")).count(),
        empty_count=empty.count(),
        can_fetch=empty.exclude(url="").exists(),
        empty=empty.order_by("pk").values_list("key", flat=True)[:_MAX_LISTED_DOCUMENTS],
        label_sets=study.label_sets.count(),
        uploads=Job.objects.filter(owner=study.owner_key, path=tasks.IMPORT_JOB_PATH).order_by("-pk")[:3],
    )


def handle_upload(
    request: HttpRequest, member: Member, form_class: type[Form], importer: str, *, heading: str, intro: str
) -> HttpResponse:
    """Show `form_class`, or queue a preview of `importer` with the form's fields as its arguments."""
    submission = UploadSubmission.from_request(member.study, form_class, request)
    if submission.is_valid():
        title = format_list(file.name for _, file in submission.get_files()) or heading
        form = {"form_path": request.path, "flag_labels": submission.get_flag_labels()}
        form["form_class"] = f"{form_class.__module__}.{form_class.__name__}"
        arguments = submission.get_arguments()
        job = tasks.queue_import(member.study, importer, title, arguments, preview=True, **form)
        return redirect("import", member.study.slug, job.pk)
    if submission.form.is_bound:
        submission.store_files()
    status = 400 if submission.form.is_bound else 200
    context = {"submission": submission, "heading": heading, "intro": intro}
    return render_study_page(request, member, "importers/upload.html", status=status, **context)


@require_role(Role.ADMIN)
def upload_pairs(request: HttpRequest, member: Member) -> HttpResponse:
    """Show or submit the form for a table of pairs."""
    intro = (
        "One row for each result, with the columns query_id, query, doc_id, url, title, snippet, body (or "
        "html) and rank. Aliases such as qid, docno and text work too. Missing snippets are generated."
    )
    importer = "annotation.pages.pictures.import_pairs_with_pictures"
    heading = "Add search results"
    return handle_upload(request, member, forms.PairsUploadForm, importer, heading=heading, intro=intro)


@require_role(Role.ADMIN)
def upload_labels(request: HttpRequest, member: Member) -> HttpResponse:
    """Show or submit the form for judgments or qrels."""
    intro = (
        "A table with query_id, doc_id, assessor and label adds judgments. For two steps, use uts_label "
        "(from the URL, title and snippet) and utsb_label (with the body too). Qrels, which name no "
        "assessor, become a label set. The query's text can stand for query_id, and a URL for doc_id."
    )
    importer = "annotation.importers.labels.import_labels_file"
    return handle_upload(request, member, forms.LabelsUploadForm, importer, heading="Add labels", intro=intro)


@require_role(Role.ADMIN)
def upload_collection(request: HttpRequest, member: Member) -> HttpResponse:
    """Show or submit the form for a test collection."""
    intro = "The top results of each run become pairs, and the runs are kept, to be scored on the new labels."
    importer = "annotation.importers.collections.import_collection"
    heading = "Add a test collection"
    return handle_upload(request, member, forms.CollectionUploadForm, importer, heading=heading, intro=intro)


@require_role(Role.ADMIN)
def upload_runs(request: HttpRequest, member: Member) -> HttpResponse:
    """Show or submit the form for further runs."""
    intro = "The Systems page scores these runs on qrels or on the study's labels. They add no pairs."
    importer = "annotation.importers.runs.import_runs"
    return handle_upload(request, member, forms.RunsUploadForm, importer, heading="Add runs", intro=intro)


@require_role(Role.ADMIN)
def show_import(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Show the progress, preview, result or errors of an import job."""
    job = _get_import_job(member, job_id)
    if job.arguments["preview"] and (import_job := tasks.find_confirmed_job(job)):
        return redirect("import", member.study.slug, import_job.pk)
    batches = Batch.objects.filter(study=member.study, job_id=job.pk, published=True)
    submission = None if job.active else UploadSubmission.from_job(member.study, job)
    stored_part = (job.result or {}).get("stored_part") or batches.exists()
    context: dict[str, Any] = {"summary": job.result, "submission": submission, "stored_part": stored_part}
    return render_study_page(request, member, "importers/import_result.html", job=job, **context)


@require_role(Role.ADMIN)
@require_POST
def confirm_import(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Queue the import that a finished preview job describes."""
    job = _get_import_job(member, job_id)
    if job.arguments["preview"] and job.state == State.FINISHED:
        job = tasks.confirm_preview(member.study, job)
    return redirect("import", member.study.slug, job.pk)


def _get_import_job(member: Member, job_id: int) -> Job:
    return get_object_or_404(Job, pk=job_id, owner=member.study.owner_key, path=tasks.IMPORT_JOB_PATH)
