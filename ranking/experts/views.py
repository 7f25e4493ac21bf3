"""The Expertise page, which searches a study's pages, and the page that adds levels to its features."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from analysis.models import StudyLevels
from annotation.models import Member, Role, Study
from annotation.permissions import render_study_page, require_role
from annotation.text.tokens import compute_body_digest
from jobs import queue
from jobs.models import Job, State
from ranking.data.study_pairs import get_ranked_pairs
from ranking.experts import scheduling, storage
from ranking.experts.config import LEVELS
from ranking.experts.forms import BloomModelForm, ExpertiseSearchForm
from ranking.models import BloomModel


@require_role(Role.RESEARCHER)
def search_by_expertise(request: HttpRequest, member: Member, job_id: int | None = None) -> HttpResponse:
    """Start a search on POST; otherwise show the form and the results of `job_id`."""
    study, job, initial = member.study, None, {}
    if job_id is not None:
        job = get_object_or_404(Job, pk=job_id, owner=study.owner_key, path=scheduling.SEARCH_JOB)
        model = BloomModel.objects.filter(model=job.arguments["model"]).first()
        initial = {"query": job.arguments["query"], "model": model}
    form = ExpertiseSearchForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        job_arguments = scheduling.build_search_job(
            study, form.cleaned_data["model"].model, form.cleaned_data["query"]
        )
        started = queue.start(**job_arguments)
        return redirect("expertise-search", study.slug, started.pk)
    search: Any = job.result if job and job.state == State.FINISHED else None
    results = search["results"] if search else []
    results = [result | {"shares": list(zip(LEVELS, result["shares"], strict=True))} for result in results]
    context = {"job": job, "found": search, "results": results, "levels": LEVELS}
    return _render_page(request, member, "expertise", form, **context)


@require_role(Role.RESEARCHER)
def manage_levels(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the study's Bloom levels, or predict or delete them on POST."""
    study = member.study
    form = BloomModelForm(request.POST if request.method == "POST" else None)
    if "remove" in request.POST:
        storage.delete_study_levels(study)
    elif form.is_valid():
        queue.start(**scheduling.build_levels_job(study, form.cleaned_data["model"].model))
    else:
        job = queue.get_latest_job(study.owner_key, scheduling.LEVELS_JOB)
        return _render_page(request, member, "levels", form, job=job, added=_summarise_levels(study))
    return redirect("bloom-levels", study.slug)


def _render_page(
    request: HttpRequest, member: Member, name: str, form: BloomModelForm, **context: Any
) -> HttpResponse:
    context |= {"has_model": BloomModel.objects.exists(), "status": 400 if form.errors else 200}
    context["has_pairs"] = get_ranked_pairs(member.study).exists()
    return render_study_page(request, member, f"experts/{name}.html", form=form, **context)


def _summarise_levels(study: Study) -> dict[str, Any] | None:
    """Count the queries and pages nearest to each level, and those without a level."""
    if (stored := StudyLevels.objects.filter(study=study).first()) is None:
        return None
    pairs, rows = get_ranked_pairs(study).order_by(), []
    queries = [compute_body_digest(text) for _, text in pairs.values_list("query", "query__text").distinct()]
    pages = [text for _, text in pairs.values_list("document", "document__digest").distinct()]
    for name, texts in [("Queries", queries), ("Pages", pages)]:
        nearest = [round(stored.levels.get(text, 0)) for text in texts if text]
        counts = [nearest.count(number) for number in range(len(LEVELS) + 1)]
        rows.append({"name": name, "missing": counts[0], "counts": counts[1:]})
    return {"gate": stored.gate, "rows": rows, "levels": LEVELS}
