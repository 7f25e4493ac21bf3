"""The Sample page: the waves so far, and the forecast and draw of the next."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from analysis.systems import page_tables
from analysis.systems.sampling import tables, wording
from analysis.systems.sampling.forms import DrawForm
from analysis.systems.wording import Result
from annotation.formats.errors import format_count
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from annotation.sampling import waves
from jobs.errors import InputError
lazy from analysis.systems.sampling import draws


def build_estimates_context(result: Result, measure: str, reference: str) -> dict[str, Any]:
    """Return the context of estimates.html, with the differences from `reference` if it names a run."""
    if result["options"]["baseline"] or all(row["run"] != reference for row in result["systems"]):
        reference = tables.get_reference_name(result, measure)
    plot = page_tables.build_system_table(result, measure)
    return plot | {
        "measure": measure,
        "outcome": wording.describe_outcome(result, measure),
        "basis": wording.describe_basis(result),
        "estimates": list(zip(tables.list_score_rows(result, measure), plot["rows"], strict=True)),
        "reference": reference,
        "differences": tables.list_difference_rows(result, measure, reference),
        "interval_caption": wording.INTERVAL_CAPTION,
        "settled_caption": wording.SETTLED_CAPTION,
    }


@require_role(Role.RESEARCHER)
@require_safe
def show_sample(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the waves and, if the query string has a budget, the precision that it should buy."""
    study = member.study
    form = DrawForm(study, request.GET if "budget" in request.GET else None)
    context: dict[str, Any] = {}
    if form.is_valid():
        try:
            design = draws.preview_wave(study, form.build_options())
        except InputError as error:
            form.add_error(None, str(error))
        else:
            context = {
                "design": design,
                "description": wording.describe_design(design),
                "forecast": wording.list_forecast_rows(design),
                "cost": wording.describe_cost(design),
                "caption": wording.describe_forecast(design),
            }
    progress = waves.compute_wave_progress(study)
    context["waves"] = list(zip(study.sample_waves.defer("probabilities"), progress, strict=False))
    context["complete_count"] = waves.count_complete_waves(progress)
    return render_study_page(request, member, "systems/sample.html", form=form, **context)


@require_role(Role.ADMIN)
@require_POST
def draw_wave(request: HttpRequest, member: Member) -> HttpResponse:
    """Draw the wave that was previewed, unless it has been drawn since."""
    study = member.study
    form = DrawForm(study, request.POST)
    try:
        if not form.is_valid() or request.POST.get("wave") != str(study.sample_waves.count() + 1):
            raise InputError("The sample has changed since that forecast, so nothing more was drawn.")
        design = draws.draw_wave(study, form.build_options())
    except InputError as error:
        messages.error(request, str(error))
    else:
        pairs = format_count(design["drawn_pairs"], "pair")
        messages.success(request, f"Drew wave {design['wave']}: {pairs}. Only sampled pairs are assigned.")
    return redirect("sample", study.slug)


@require_role(Role.ADMIN)
@require_POST
def discard_sample(request: HttpRequest, member: Member) -> HttpResponse:
    """Delete the sample, which opens every pair again."""
    try:
        waves.discard_sample(member.study)
    except InputError as error:
        messages.error(request, str(error))
    else:
        messages.success(
            request, "The sample is discarded, and every pair is assigned again. Its labels are kept."
        )
    return redirect("sample", member.study.slug)
