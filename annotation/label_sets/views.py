"""The pages that list a study's label sets, and that edit one."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_safe

from annotation.label_sets import editing
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from annotation.stale_forms import MergingForm
from jobs.errors import InputError


class LabelSetForm(MergingForm, forms.Form):
    name = forms.CharField(max_length=100, help_text="Figures, exports and the option --labels use it.")
    counts_as_judged = forms.BooleanField(
        label="Count as already judged",
        required=False,
        help_text="Pairs that have a UTSB label in this set are not handed out. The labels stay in this set: "
        "to score on them together with new judgments, list both sets.",
    )


@require_role(Role.ADMIN)
@require_safe
def list_label_sets(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's label sets, with their sizes."""
    summaries = editing.summarise_label_sets(member.study)
    has_views = not member.study.is_one_step or any(summary.uts_labels for summary in summaries)
    return render_study_page(
        request, member, "label_sets/list.html", summaries=summaries, has_views=has_views
    )


@require_role(Role.ADMIN)
def edit_label_set(request: HttpRequest, member: Member, set_id: int) -> HttpResponse:
    """Show a stored set with its exports, and on POST save its name and whether it counts as judged."""
    label_set = get_object_or_404(member.study.label_sets, pk=set_id)
    initial = {"name": label_set.name, "counts_as_judged": label_set.counts_as_judged}
    form = LabelSetForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            editing.rename_label_set(label_set, form.cleaned_data["name"])
            message = f"The label set {label_set.title} is saved."
            if (is_judged := form.cleaned_data["counts_as_judged"]) != label_set.counts_as_judged:
                open_count = editing.set_counts_as_judged(label_set, counts_as_judged=is_judged)
                message += f" Pairs open for judging: {open_count:,}."
        except InputError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, message)
            return redirect("label-sets", member.study.slug)
    context = {"label_set": label_set, "summary": editing.summarise_label_set(label_set), "form": form}
    return render_study_page(
        request, member, "label_sets/edit.html", status=400 if form.errors else 200, **context
    )
