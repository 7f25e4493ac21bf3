"""The Export page, and its downloads."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.http import content_disposition_header

from annotation.aggregation import DEFAULT_METHOD, METHODS
from annotation.exporters import files, trec
from annotation.label_sets import loading
from annotation.models import Adjudication, HitStatus, Member, Role, View
from annotation.models.labels import HUMAN_SET_NAME
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError


class ExportOptionsForm(forms.Form):
    format = forms.CharField(required=False)
    view = forms.ChoiceField(choices=View.choices, required=False)
    run = forms.CharField(required=False, strip=False)
    aggregate = forms.ChoiceField(choices=[(method, method) for method in METHODS], required=False)
    identities = forms.BooleanField(required=False)
    bodies = forms.BooleanField(required=False)


@require_role(Role.ADMIN)
def show_exports(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the exports that are available for the study."""
    study = member.study
    return render_study_page(
        request,
        member,
        "exporters/page.html",
        labels=study.judgments.exclude(status=HitStatus.LEASED).count(),
        has_highlights=study.judgments.filter(highlights__isnull=False).exists(),
        pairs=study.pairs.count(),
        has_rulings=Adjudication.objects.filter(pair__study=study).exists(),
        label_choices=loading.list_label_choices(study),
        has_uts_labels=bool(loading.list_label_choices(study, View.UTS)),
        stored_sets=study.label_sets.order_by("pk"),
        methods=METHODS,
        default_method=DEFAULT_METHOD,
        runs=trec.list_run_names(study),
    )


@require_role(Role.ADMIN)
def download_export(request: HttpRequest, member: Member, kind: str) -> HttpResponseBase:
    """Stream the export of `kind`, or redirect back with the error."""
    options = ExportOptionsForm(request.GET)
    if kind not in files.KINDS or not options.is_valid():
        raise Http404
    names = list(filter(None, request.GET.getlist("labels")))
    if names and HUMAN_SET_NAME not in names:
        options.cleaned_data["aggregate"] = ""  # the form always sends a method
    try:
        export = files.build_export(member.study, kind, labels=names, **options.cleaned_data)
    except InputError as error:
        messages.error(request, str(error))
        return redirect("export", member.study.slug)
    return stream_export(export)


def stream_export(export: files.ExportFile) -> StreamingHttpResponse:
    """Return a response that downloads `export`."""
    disposition = content_disposition_header(True, export.name) or ""
    headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
    return StreamingHttpResponse(export.chunks, content_type=export.content_type, headers=headers)
