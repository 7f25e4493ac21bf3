"""The pages that undo imports, edit and remove data, manage a study, and list deletion exports."""

from typing import Any

from django.contrib import messages
from django.core.files.storage import default_storage
from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from annotation.accounts.views import get_current_user
from annotation.lifecycle import exports, studies, tasks
from annotation.lifecycle.forms import CloneForm, ConfirmationForm, QueryForm, RenameForm, catch_input_error
from annotation.lifecycle.plans import HAS_LABEL, PLANNERS, describe_counts, list_imports, plan_removal
from annotation.lifecycle.queries import correct_query
from annotation.models import DeletionExport, Judgment, Member, Pair, Role
from annotation.permissions import render_study_page, require_role
from annotation.studies import require_free_slug, require_unarchived
from jobs import queue
from jobs.errors import InputError
from jobs.models import Job

_PAGE_SIZE = 50
_REFRESH_SECONDS = 2
_LISTED_JOB_COUNT = 5


@require_role(Role.ADMIN)
@require_safe
def show_imports(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's imports, newest first."""
    page = Paginator(list_imports(member.study), _PAGE_SIZE).get_page(request.GET.get("page"))
    return render_study_page(request, member, "lifecycle/imports.html", page=page)


@require_role(Role.ADMIN)
@require_safe
def show_runs(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's published runs."""
    runs = member.study.runs.filter(published=True).order_by("-pk")
    # A ranker's runs for both views are listed, and removed, as one.
    listed_runs = {(run.name, bool(run.view)): run for run in runs}.values()
    return render_study_page(request, member, "lifecycle/runs.html", runs=listed_runs)


@require_role(Role.ADMIN)
@require_safe
def show_queries(request: HttpRequest, member: Member) -> HttpResponse:
    """List the queries whose id is, or whose text contains, the parameter `q`."""
    search_text = request.GET.get("q", "").replace("\0", "").strip()
    queries = member.study.queries.filter(Q(key=search_text) | Q(text__icontains=search_text)).order_by("pk")
    page = Paginator(queries, _PAGE_SIZE).get_page(request.GET.get("page"))
    pairs = Pair.stored.filter(query__in=[query.pk for query in page])
    pair_counts = dict(pairs.values_list("query").annotate(Count("pk")))
    rows = [(query, pair_counts.get(query.pk, 0)) for query in page]
    return render_study_page(request, member, "lifecycle/queries.html", page=page, rows=rows)


@require_role(Role.ADMIN)
def edit_query(request: HttpRequest, member: Member, query_id: int) -> HttpResponse:
    """List a query's pairs, and on POST correct its text."""
    query = get_object_or_404(member.study.queries, pk=query_id)
    form = QueryForm(request.POST or None, initial={"text": query.text})
    if form.is_valid():
        with catch_input_error(form):
            correction = correct_query(query, **form.cleaned_data)
            messages.success(request, correction.describe())
            return redirect("edit-query", member.study.slug, query.pk)
    pairs = query.pairs.order_by("pk").values("pk", "title", "document__key")
    page = Paginator(pairs, _PAGE_SIZE).get_page(request.GET.get("page"))
    judgments = Judgment.objects.filter(HAS_LABEL, pair__in=[pair["pk"] for pair in page])
    judgment_counts = dict(judgments.values_list("pair").annotate(Count("pk")))
    rows = [(pair, judgment_counts.get(pair["pk"], 0)) for pair in page]
    context: dict[str, Any] = {"query": query, "form": form, "page": page, "rows": rows}
    return render_study_page(request, member, "lifecycle/query.html", **context)


@require_role(Role.ADMIN)
def confirm_removal(request: HttpRequest, member: Member, kind: str, target_id: int) -> HttpResponse:
    """Show what would be deleted, and on a confirmed POST queue the job."""
    study = member.study
    if kind not in PLANNERS:
        raise Http404
    try:
        plan = plan_removal(study, kind, min(target_id, 2**63 - 1))
        (studies.require_deletable if kind == "study" else require_unarchived)(study)
    except InputError as error:
        messages.error(request, str(error))
        return redirect("manage-study" if kind == "study" else "imports", study.slug)
    data = request.POST if request.method == "POST" else None
    form = ConfirmationForm(data, study, is_required=kind == "study" or bool(plan.label_count))
    if form.is_valid():
        with catch_input_error(form, "confirm"):
            typed_name = form.cleaned_data.get("confirm", "")
            job = queue.start(**tasks.build_removal_job(plan, kind, target_id, typed_name, member.user_id))
            if kind == "study":
                return redirect("deleted-studies")
            return redirect("lifecycle-job", study.slug, job.pk)
    context: dict[str, Any] = {"plan": plan, "kind": kind, "counts": describe_counts(plan.counts)}
    if kind == "import":
        context["has_later_imports"] = study.batches.filter(pk__gt=max(plan.batch_ids)).exists()
    return render_study_page(request, member, "lifecycle/confirm.html", form=form, **context)


@require_role(Role.ADMIN)
@require_safe
def show_job(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Follow a removal or a clone, and show its result."""
    jobs = Job.objects.filter(owner=member.study.owner_key, path__in=[tasks.REMOVE, tasks.CLONE])
    job = get_object_or_404(jobs, pk=job_id)
    result = job.result or {}
    counts = describe_counts(dict(result.get("counts", [])))
    export = member.study.deletion_exports.filter(pk=result.get("export") or 0).first()
    return render_study_page(request, member, "lifecycle/job.html", job=job, counts=counts, export=export)


@require_role(Role.ADMIN)
def manage_study(request: HttpRequest, member: Member) -> HttpResponse:
    """Rename, clone, archive or unarchive the study, according to the posted `action`."""
    study, action = member.study, request.POST.get("action")
    rename_form = RenameForm(request.POST if action == "rename" else None, initial={"slug": study.slug})
    clone_form = CloneForm(request.POST if action == "clone" else None, prefix="clone")
    if action in ("archive", "unarchive"):
        studies.set_archived(study, archived=action == "archive")
        messages.success(request, f"The study is {action}d, and {study.state}.")
        return redirect("manage-study", study.slug)
    if clone_form.is_valid():
        with catch_input_error(clone_form, "slug"):
            options = clone_form.cleaned_data
            require_free_slug(options["slug"])
            job = queue.start(**tasks.build_clone_job(study, **options, user_id=member.user_id))
            return redirect("lifecycle-job", study.slug, job.pk)
    if rename_form.is_valid():
        with catch_input_error(rename_form, "slug"):
            studies.rename_study(study, rename_form.cleaned_data["slug"])
            messages.success(request, f"The study's short name is {study.slug}.")
            return redirect("manage-study", study.slug)
    return render_study_page(request, member, "lifecycle/manage.html", rename=rename_form, clone=clone_form)


@require_role(Role.ADMIN)
@require_safe
def show_exports(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's deletion exports."""
    study_exports = _get_visible_exports(request).filter(study=member.study)
    return render_study_page(request, member, "lifecycle/exports.html", exports=study_exports)


@require_safe
def show_deleted_studies(request: HttpRequest) -> HttpResponse:
    """List the user's latest study deletions, and the exports of deleted studies that they administered."""
    deletions = Job.objects.filter(path=tasks.REMOVE, arguments__kind="study").order_by("-pk")
    jobs = list(deletions.filter(arguments__user_id=request.user.pk)[:_LISTED_JOB_COUNT])
    context = {"jobs": jobs, "exports": _get_visible_exports(request).filter(study=None)}
    response = render(request, "lifecycle/deleted.html", context)
    if any(job.active for job in jobs):
        response["Refresh"] = str(_REFRESH_SECONDS)
    return response


@never_cache
@require_safe
def download_export(request: HttpRequest, export_id: int) -> FileResponse:
    """Return a deletion export as a zip attachment."""
    export = get_object_or_404(_get_visible_exports(request), pk=export_id)
    if not default_storage.exists(export.storage_name):
        raise Http404
    filename = f"deleted-labels-{export.created_at:%Y-%m-%d}-{export.pk}.zip"
    return FileResponse(default_storage.open(export.storage_name), as_attachment=True, filename=filename)


def discard_export(request: HttpRequest, export_id: int) -> HttpResponse:
    """Ask for confirmation, and on POST delete the export."""
    export = get_object_or_404(_get_visible_exports(request), pk=export_id)
    if request.method != "POST":
        return render(request, "lifecycle/discard.html", {"export": export})
    exports.delete_export(export)
    messages.success(request, "The export is deleted.")
    return redirect("deletion-exports", export.study.slug) if export.study else redirect("deleted-studies")


def _get_visible_exports(request: HttpRequest) -> QuerySet[DeletionExport]:
    user = get_current_user(request)
    administered = user.memberships.filter(role=Role.ADMIN).values("study")
    visible = Q(study__in=administered) | Q(pk__in=user.deletion_exports.values("pk"))
    return DeletionExport.objects.filter(visible).exclude(storage_name="").order_by("-pk")
