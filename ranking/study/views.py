"""The Rankers pages: scoring, trained rankers and experiments."""

from typing import Any

from django.contrib import messages
from django.core.files.storage import default_storage
from django.db.models import Avg, F
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from analysis.views import send_archive_file
from annotation.models import Member, Role
from annotation.models.runs import RankerRuns, list_ranker_runs
from annotation.permissions import filter_visible, render_study_page, require_role
from jobs import queue
from jobs.errors import InputError
from jobs.models import Job
from ranking.data.study_pairs import get_ranked_pairs
from ranking.history import format_settings
from ranking.models import ExperimentResult, Training
from ranking.study import experiments
from ranking.study.curves import build_curves
from ranking.study.forms import ExperimentForm, RankForm
from ranking.study.tasks import RANK_JOB, queue_rank_job


@require_role(Role.RESEARCHER)
def list_rankings(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's rankings. A POST queues scoring."""
    study = member.study
    form = RankForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        queue_rank_job(study, form.cleaned_data["model"], form.cleaned_data["precision"] or "exact")
        return redirect("rankers", study.slug)
    return render_study_page(
        request,
        member,
        "ranking/rankers.html",
        status=400 if form.errors else 200,
        form=form,
        job=queue.get_latest_job(study.owner_key, RANK_JOB),
        has_pairs=get_ranked_pairs(study).exists(),
        rows=[_summarise_ranking(ranking) for ranking in list_ranker_runs(study)],
    )


def _summarise_ranking(ranking: RankerRuns) -> dict[str, Any]:
    scored_count = ranking.uts.scores.count()
    return {
        "ranking": ranking,
        "pairs": scored_count,
        "unscored": get_ranked_pairs(ranking.uts.study).count() - scored_count,
        "tokens": [run.scores.aggregate(mean=Avg("tokens"))["mean"] for run in (ranking.uts, ranking.utsb)],
    }


@require_role(Role.RESEARCHER)
def list_trainings(request: HttpRequest, member: Member) -> HttpResponse:
    """List experiments and trained rankers. A POST queues an experiment."""
    study = member.study
    form = ExperimentForm(request.POST if request.method == "POST" else None)
    if study.is_one_step:
        del form.fields["label"]
    if form.is_valid():
        try:
            queue.start(**experiments.prepare_experiment_job(study, **form.get_job_options()))
            return redirect("trained-rankers", study.slug)
        except InputError as error:
            form.add_error(None, str(error))
    trainings = list(filter_visible(Training.objects, member).order_by("pk"))
    jobs = list(Job.objects.filter(owner=study.owner_key, path=experiments.EXPERIMENT_JOB).order_by("pk"))
    latest_jobs = {job.arguments["experiment_id"]: job for job in jobs}
    rows = study.experiments.defer("gains").annotate(answer=F("result__answer")).order_by("-pk")
    groups = [
        {
            "experiment": experiment,
            "setup": experiments.describe_experiment(experiment),
            "job": latest_jobs.get(experiment.pk),
            "rankers": (rankers := [row for row in trainings if row.experiment_id == experiment.pk]),
            "has_weights": any(training.archive for training in rankers),
            "is_training": any(training.running for training in rankers),
        }
        for experiment in rows
    ]
    return render_study_page(
        request,
        member,
        "ranking/trained.html",
        status=400 if form.errors else 200,
        form=form,
        active_jobs=[job for job in jobs if job.active],
        groups=groups,
        others=[training for training in reversed(trainings) if training.experiment_id is None],
        live=any(training.running for training in trainings),
    )


@require_role(Role.RESEARCHER)
def show_training(request: HttpRequest, member: Member, training_id: int) -> HttpResponse:
    """Show one ranker's origin, results and curves."""
    training = get_object_or_404(filter_visible(Training.objects, member), pk=training_id)
    curves, settings = build_curves(training), format_settings(training.record.get("settings", {}))
    return render_study_page(
        request, member, "ranking/ranker.html", training=training, curves=curves, settings=settings
    )


@require_role(Role.ADMIN)
def download_ranker(request: HttpRequest, member: Member, training_id: int) -> FileResponse:
    """Send an experiment's ranker as a zip."""
    training = get_object_or_404(member.study.trainings.exclude(archive=""), pk=training_id)
    name = slugify(f"{member.study.slug} {training.name}")
    return FileResponse(default_storage.open(training.archive), as_attachment=True, filename=f"{name}.zip")


@require_role(Role.ADMIN)
@require_POST
def remove_experiment(request: HttpRequest, member: Member, experiment_id: int) -> HttpResponse:
    """Delete an experiment's weights, or all of it if it is unfinished."""
    experiment = get_object_or_404(member.study.experiments.defer("gains"), pk=experiment_id)
    try:
        experiments.delete_experiment(experiment)
        deleted = "The experiment's weights are" if experiment.finished else "The unfinished experiment is"
        messages.success(request, f"{deleted} deleted.")
    except InputError as error:
        messages.error(request, str(error))
    return redirect("trained-rankers", member.study.slug)


@require_role(Role.RESEARCHER)
def show_experiment(request: HttpRequest, member: Member, experiment_id: int) -> HttpResponse:
    """Show the results. A POST queues the job that computes them if they are missing."""
    experiment = get_object_or_404(member.study.experiments.defer("gains"), pk=experiment_id)
    result = ExperimentResult.objects.filter(experiment=experiment).first()
    if result is None:
        if request.method == "POST" and experiment.has_runs:
            queue.start(**experiments.build_experiment_job(experiment))
        return redirect("trained-rankers", member.study.slug)
    measures = format_settings(result.settings | {"k": ", ".join(map(str, result.settings["k"]))})
    setup = [*experiments.describe_experiment(experiment), ("Measures", measures)]
    return render_study_page(
        request, member, "ranking/experiment.html", experiment=experiment, result=result, setup=setup
    )


@require_role(Role.RESEARCHER)
def download_experiment_file(
    request: HttpRequest, member: Member, experiment_id: int, path: str
) -> FileResponse:
    """Send one file of an experiment's results, or all as a zip."""
    results = ExperimentResult.objects.filter(experiment__study=member.study).defer("blocks")
    result = get_object_or_404(results, experiment=experiment_id)
    return send_archive_file(result.archive, path, f"{member.study.slug}-{experiment_id}", "experiment.zip")
