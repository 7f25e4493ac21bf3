"""Starts, describes and deletes the experiment that trains a ranker for each view. No torch."""

from dataclasses import asdict
from typing import Any

from django.core.files.storage import default_storage
from django.db.models import QuerySet
from django.db.models.functions import Now

from annotation.models import Study
from jobs.errors import InputError
from jobs.models import ACTIVE_STATES, Job, Queue
from ranking.config import RANKING_TASKS, get_model_name
from ranking.data.study_labels import compute_study_gains
from ranking.history import RunSetup, format_settings
from ranking.models import Experiment
from ranking.training.config import TrainingConfig

EXPERIMENT_JOB = "ranking.study.cross_validation.run_experiment"
MAX_FOLDS = 10


def prepare_experiment_job(
    study: Study, *, model: str, label: str, folds: int, second_seed: bool, settings: TrainingConfig
) -> dict[str, Any]:
    """Create an experiment, or resume an unfinished one with these options. Return its job's arguments."""
    if not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"An experiment has from 2 to {MAX_FOLDS} folds, not {folds}.")
    options = {"model": model, "label": label, "folds": folds, "second_seed": second_seed}
    gains = compute_study_gains(study, label)
    labels = {"gains": gains, "pair_count": len(gains)}
    with study.lock_for_write(changes_results=False):
        unfinished = study.experiments.filter(finished=False, **options).defer("gains")
        experiment = next((row for row in unfinished if row.settings == asdict(settings)), None)
        if experiment is None:
            experiment = study.experiments.create(settings=asdict(settings), **labels, **options)
        elif _get_active_jobs(experiment).filter(lease_until__gt=Now()).exists():
            raise InputError("This experiment is running already.")
        elif not experiment.trainings.exists():  # It failed to start, perhaps because labels were missing.
            study.experiments.filter(pk=experiment.pk).update(**labels)
    return build_experiment_job(experiment)


def build_experiment_job(experiment: Experiment) -> dict[str, Any]:
    """Return the arguments of `jobs.queue.start` that run whatever `experiment` still lacks."""
    return {
        "path": EXPERIMENT_JOB,
        "owner": experiment.study.owner_key,
        "title": f"{experiment}: a ranker per view from {get_model_name(experiment.model)}",
        "arguments": {"experiment_id": experiment.pk},
        "queue": Queue.GPU,
        "restricted": False,
    }


def _get_active_jobs(experiment: Experiment) -> QuerySet[Job]:
    active_jobs = Job.objects.filter(path=EXPERIMENT_JOB, state__in=ACTIVE_STATES)
    return active_jobs.filter(arguments__experiment_id=experiment.pk)


def describe_experiment(experiment: Experiment) -> RunSetup:
    """Return the model, data and settings of `experiment`, for its pages."""
    design = {"folds": experiment.folds, "second_seed": experiment.second_seed}
    loss = {"loss": experiment.settings.get("loss") or RANKING_TASKS["study"].loss}
    return [
        ("Base model", get_model_name(experiment.model)),
        ("Data", f"{experiment.label.upper()} labels of {experiment.pair_count:,} pairs, as at the start"),
        ("Settings", format_settings(design | experiment.settings | loss)),
    ]


def delete_experiment(experiment: Experiment) -> None:
    """Delete the weights of a finished experiment, or the whole of an unfinished one."""
    if _get_active_jobs(experiment).exists() or any(row.running for row in experiment.trainings.all()):
        raise InputError("This experiment is still running. Cancel it first.")
    files = [name for names in experiment.trainings.values_list("archive", "state") for name in names if name]
    with experiment.study.lock_for_write(changes_results=False):
        if experiment.finished:
            experiment.trainings.update(archive="", state="")
        else:
            # The next `drafts.publish_runs` deletes drafts that have no fingerprint.
            experiment.study.runs.filter(name=experiment.run_name, published=False).update(fingerprint="")
            experiment.delete()
    for name in files:
        default_storage.delete(name)
