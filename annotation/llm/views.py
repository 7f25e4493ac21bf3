"""The pages that list, configure and show a study's LLM judges."""

from dataclasses import asdict
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from annotation.llm import plans, tasks
from annotation.llm.config import JudgeConfig, JudgeRecord, RunOptions, read_endpoint
from annotation.llm.forms import JudgeForm, get_default_prompt
from annotation.llm.loading import find_llm_label_set, list_llm_label_sets
from annotation.models import LabelSet, Member, Role, Study
from annotation.permissions import render_study_page, require_role
from jobs import queue
from jobs.errors import InputError
from jobs.models import Job

_JUDGMENTS_PER_PAGE = 25


@require_role(Role.RESEARCHER)
def list_judges(request: HttpRequest, member: Member) -> HttpResponse:
    """List the label sets that `judge` made."""
    rows = [_describe_label_set(label_set) for label_set in list_llm_label_sets(member.study)]
    return render_study_page(request, member, "llm/list.html", rows=rows)


@require_role(Role.RESEARCHER)
def show_judge(request: HttpRequest, member: Member, label_set_id: int) -> HttpResponse:
    """Show a set's progress, its judgments or failures, and how it was made."""
    label_set = get_object_or_404(list_llm_label_sets(member.study), pk=label_set_id)
    shows_failures = "failures" in request.GET
    judgments = label_set.llm_judgments.filter(~Q(error="") if shows_failures else Q(error=""))
    judgments = judgments.select_related("pair__query", "pair__document").defer("pair__document__snapshot")
    page = Paginator(judgments.order_by("pair"), _JUDGMENTS_PER_PAGE).get_page(request.GET.get("page"))
    rows = [
        {"query": row.pair.query.text, "title": row.pair.title, "doc_id": row.pair.document.key}
        | {"pair_id": row.pair_id, "is_outdated": row.is_outdated}
        | row.to_json(row.pair.document.body, row.pair.document.digest)
        for row in page
    ]
    return render_study_page(
        request,
        member,
        "llm/detail.html",
        **_describe_label_set(label_set),
        record=JudgeRecord.from_json(label_set.details),
        shows_failures=shows_failures,
        page=page,
        rows=rows,
    )


def _describe_label_set(label_set: LabelSet) -> dict[str, Any]:
    summary = plans.summarise_label_set(label_set)
    cost = None if summary["cost"] is None else plans.format_cost(summary["cost"])
    return {"label_set": label_set, "summary": summary, "cost": cost, "job": _find_latest_job(label_set)}


def _find_latest_job(label_set: LabelSet) -> Job | None:
    jobs = Job.objects.filter(owner=label_set.study.owner_key, path=tasks.JUDGE_PAIRS)
    return jobs.filter(arguments__label_set=label_set.pk).order_by("-pk").first()


@require_role(Role.ADMIN)
def configure_judge(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the settings and any trial. On POST, try the prompt, show the estimate, or start the run."""
    study = member.study
    try:
        endpoint_url, endpoint_error = read_endpoint().url, ""
    except InputError as error:
        endpoint_url, endpoint_error = "", str(error)
    trial = _find_trial(study, request.GET.get("trial", ""))
    form = JudgeForm(study, initial=_build_initial_values(study, request.GET.get("name", ""), trial))
    if request.method == "POST":
        form = JudgeForm(study, request.POST)
        try:
            if form.is_valid() and (response := _handle_action(request, member, form)):
                return response
        except InputError as error:
            form.add_error(None, str(error))
    endpoint: dict[str, Any] = {"endpoint_url": endpoint_url, "endpoint_error": endpoint_error}
    return render_study_page(request, member, "llm/new.html", form=form, trial=trial, **endpoint)


def _handle_action(request: HttpRequest, member: Member, form: JudgeForm) -> HttpResponse | None:
    study, action = member.study, request.POST.get("action")
    if action == "edit":
        return None
    endpoint = read_endpoint()
    if request.POST.get("endpoint") != endpoint.url:
        raise InputError(f"Nothing was sent, because the endpoint has changed to {endpoint.url}.")
    settings = (endpoint, form.config, form.options)
    if action == "try":
        plans.plan_trial(study, *settings)
        job = queue.start(**tasks.prepare_trial(study, form.cleaned_data["name"], *settings))
        return redirect(f"{reverse('new-llm-judge', args=[study.slug])}?trial={job.pk}")
    form.require_usable_name()
    name = form.label_set_name
    plan = plans.plan_run(study, name, *settings)
    if action != "start":
        return render_study_page(request, member, "llm/confirm.html", form=form, name=name, plan=plan)
    label_set = find_llm_label_set(study, name)
    if label_set and (latest_job := _find_latest_job(label_set)) and latest_job.active:
        raise InputError(f"The label set {name} is being judged now. Wait for that job, or cancel it.")
    job = queue.start(**tasks.prepare_run(study, name, *settings))
    return redirect("llm-judge", study.slug, job.arguments["label_set"])


def _find_trial(study: Study, job_id: str) -> Job | None:
    trials = Job.objects.filter(owner=study.owner_key, path=tasks.TRY_PROMPT)
    return trials.filter(pk=int(job_id[:18])).first() if job_id.isdecimal() else None


def _build_initial_values(study: Study, name: str, trial: Job | None) -> dict[str, Any]:
    """Return the settings of `trial`, or else those of the set `name`, or else the defaults."""
    if trial:
        return {"name": trial.arguments["name"], **trial.arguments["config"], **trial.arguments["options"]}
    if label_set := find_llm_label_set(study, name):
        return {"name": name, **label_set.details, **label_set.details["options"]}
    return asdict(JudgeConfig("", get_default_prompt(study), len(study.grades))) | asdict(RunOptions())
