"""The pages that create a study, and those of its Study settings tab."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import batched

from django.contrib import messages
from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Count
from django.forms import Form
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from annotation.accounts.views import get_current_user
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging import slots
from annotation.models import Judgment, Member, PastText, Role, Study, StudyState, TextKind
from annotation.permissions import render_study_page, require_role
from annotation.ranker_scores import delete_ranker_scores
from annotation.studies import can_create_studies, create_study
from annotation.study_settings import forms, texts
from jobs.errors import InputError


def add_study(request: HttpRequest) -> HttpResponse:
    """Create a study whose admin is the current user."""
    user = get_current_user(request)
    if not can_create_studies(user):
        raise PermissionDenied
    form = forms.NewStudyForm(request.POST or None)
    if not form.is_valid():
        return render(request, "study_settings/new.html", {"form": form})
    study = create_study(**form.cleaned_data, creator=user)
    messages.success(request, "Study created. Add search results, then invite assessors under Members.")
    return redirect("data", study.slug)


@require_role(Role.ADMIN)
def edit_settings(request: HttpRequest, member: Member) -> HttpResponse:
    """Edit the study's general settings, merging concurrent edits."""
    study = member.study
    form = forms.StudySettingsForm(instance=study)
    if request.method == "POST":
        with study.lock_for_write():
            study.refresh_from_db()  # the form merges with these values, so they are read under the lock
            form = forms.StudySettingsForm(request.POST, instance=copy(study))
            if form.is_valid():
                form.instance.save(update_fields=forms.StudySettingsForm.Meta.fields)
                if form.instance.protocol != study.protocol:
                    texts.adapt_to_protocol(form.instance)
                if set(form.instance.result_fields) != set(study.result_fields):
                    texts.delete_unanswered_hits(form.instance)
            else:
                transaction.set_rollback(True)  # reverts the increment of `revision`
    if not form.is_valid():
        return render_study_page(request, member, "study_settings/settings.html", form=form)
    slots.recount_slots(form.instance)  # on every save, so that a repeat completes an interrupted recount
    if set(form.instance.result_fields) != set(study.result_fields):
        pair_ids = list(study.pairs.filter(fields__isnull=False).values_list("pk", flat=True))
        for chunk in batched(pair_ids, SQL_BATCH_SIZE):
            with study.lock_for_write():
                delete_ranker_scores(study, study.pairs.filter(pk__in=chunk))
    messages.success(request, "The settings are saved.")
    if form.instance.protocol != study.protocol and form.instance.instructions == study.instructions:
        messages.warning(request, "Check that your instructions still describe the steps.")
    return redirect("settings", study.slug)


@require_role(Role.ADMIN)
@require_POST
def set_state(request: HttpRequest, member: Member) -> HttpResponse:
    """Open, pause or close the study, unless it is archived."""
    study = member.study
    state = request.POST.get("state", "")
    if state not in StudyState.values:
        return HttpResponseBadRequest()
    with study.lock_for_write(changes_results=False):
        is_updated = Study.objects.filter(pk=study.pk, archived_at=None).update(state=state)
    if is_updated:
        if state == StudyState.OPEN:
            study.state = state
            slots.recount_slots(study)  # check answers are not converted to labels while a study is closed
        messages.success(request, f"The study is {state}.")
    else:
        messages.error(request, "The study has been archived, so it stays closed.")
    return redirect("settings", study.slug)


def _save_revision(request: HttpRequest, form: Form, save_changes: Callable[[], bool]) -> bool:
    """Call `save_changes` if `form` is valid and no preview was requested. Return whether it was saved."""
    if not form.is_valid() or "preview" in request.POST:
        return False
    try:
        is_changed = save_changes()
    except InputError as error:
        form.add_error(None, ValidationError(str(error), code="refused"))
        return False
    messages.success(request, "Saved as a new version." if is_changed else "Nothing had changed.")
    return True


def _allow_overwrite(form: Form, version: int) -> None:
    """Set the version of a refused form to `version`, so that resubmitting it replaces that version."""
    if form.has_error(NON_FIELD_ERRORS, "refused"):
        form.data = {name: form.data[name] for name in form.data} | {"version": version}


@require_role(Role.ADMIN)
def edit_instructions(request: HttpRequest, member: Member) -> HttpResponse:
    """Edit or preview the instructions and grades."""
    study = member.study
    form = forms.InstructionsForm(request.POST or None, study)
    if _save_revision(request, form, partial(_save_instructions, study, form)):
        if request.POST.get("grades", "") not in ("", str(len(study.grades))):
            messages.warning(request, "The number of grades is unchanged: use “Save and change the scale”.")
        return redirect("edit-instructions", study.slug)
    return _render_instructions(request, member, form, forms.ScaleForm(initial={"grades": len(study.grades)}))


@require_role(Role.ADMIN)
@require_POST
def set_scale(request: HttpRequest, member: Member) -> HttpResponse:
    """Atomically save any edited instructions as one version, and the new scale as the next."""
    study, scale_form = member.study, forms.ScaleForm(request.POST)
    form = forms.InstructionsForm(request.POST if "version" in request.POST else None, study)
    if scale_form.is_valid() and (form.is_valid() or not form.is_bound):
        grade_count = scale_form.cleaned_data["grades"]
        try:
            with study.lock_for_write():
                is_revised = form.is_bound and _save_instructions(study, form)
                is_rescaled = texts.change_scale(study, grade_count)
        except InputError as error:
            study.refresh_from_db()
            if form.is_bound:
                form.add_error(None, ValidationError(str(error), code="refused"))
            else:
                messages.error(request, str(error))
        else:
            prefix = "Your edits are saved as a new version. " if is_revised else ""
            adverb = "now" if is_rescaled else "already"
            messages.success(request, f"{prefix}The scale {adverb} has {grade_count} grades.")
            return redirect("edit-instructions", study.slug)
    return _render_instructions(request, member, form, scale_form)


def _save_instructions(study: Study, form: forms.InstructionsForm) -> bool:
    data = form.cleaned_data
    return texts.revise_instructions(study, data["text"], form.get_grades(), seen_version=data["version"])


def _render_instructions(
    request: HttpRequest, member: Member, form: forms.InstructionsForm, scale_form: forms.ScaleForm
) -> HttpResponse:
    _allow_overwrite(form, member.study.instructions_version)
    scale = None if texts.is_scale_frozen(member.study) else scale_form
    return render_study_page(request, member, "study_settings/instructions.html", form=form, scale=scale)


@require_role(Role.ADMIN)
def edit_consent(request: HttpRequest, member: Member) -> HttpResponse:
    """Edit or preview the consent text."""
    study = member.study
    initial = {"version": study.consent_version, "text": study.consent}
    form = forms.ConsentForm(request.POST or None, initial=initial)

    def save_consent() -> bool:
        data = form.cleaned_data
        return texts.revise_consent(study, data["text"], seen_version=data["version"])

    if _save_revision(request, form, save_consent):
        return redirect("edit-consent", study.slug)
    _allow_overwrite(form, study.consent_version)
    return render_study_page(request, member, "study_settings/consent.html", form=form)


@require_role(Role.ADMIN)
def show_history(request: HttpRequest, member: Member) -> HttpResponse:
    """List each version of the instructions and the consent text, with its judgment count."""
    study = member.study
    instructions = PastText(version=study.instructions_version, text=study.instructions, grades=study.grades)
    consent = PastText(version=study.consent_version, text=study.consent)
    judgments = Judgment.stored.filter(study=study, batch=None)
    sections = {}
    for kind, latest in [(TextKind.INSTRUCTIONS, instructions), (TextKind.CONSENT, consent)]:
        counts = dict(judgments.values_list(f"{kind}_version").annotate(Count("pk")))
        versions = [latest, *study.past_texts.filter(kind=kind).order_by("-version")]
        sections[kind.label] = [(text, counts.get(text.version, 0)) for text in versions]
    return render_study_page(request, member, "study_settings/history.html", sections=sections.items())
