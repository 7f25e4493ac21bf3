"""Build and describe probing jobs. Does not import torch."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from annotation.models import Study
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import get_model_name
from ranking.history import RunSetup, format_settings
from ranking.models import Training
from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.config import SPLITS, ProbedModel, ProbeSuite, TaskFiles

PROBE_JOB = "ranking.probing.tasks.run_probes"
MAX_RANKERS = 6


def list_site_suites() -> dict[str, Path]:
    """Return the suite files in `settings.SUITES` by name. A page can start no others."""
    return {path.stem: path for path in sorted(settings.SUITES.glob("[!.]*.toml"))}


def list_trained_rankers(study: Study) -> QuerySet[Training]:
    """Return the study's finished trainings that still have weights, newest experiment first."""
    finished = (
        study.trainings.filter(finished_at__isnull=False)
        .exclude(experiment__isnull=False, archive="")
        .select_related("experiment")
    )
    return finished.defer("record", "experiment__gains").order_by("-experiment_id", "pk")


def find_latest_ranker_pair(study: Study) -> list[Training]:
    """Return the first fold's UTS and UTSB rankers of the newest experiment that has both."""
    for experiment in study.experiments.order_by("-pk").values_list("pk", flat=True):
        rankers = list_trained_rankers(study).filter(experiment=experiment, name__regex="^UTSB?, fold 1 of")
        if len(rankers) == 2:
            return list(rankers)
    return []


def build_probe_job(
    suite: ProbeSuite, study: Study | None = None, rankers: Sequence[Training] = ()
) -> dict[str, Any]:
    """Return the arguments of `jobs.queue.start`. `rankers` and their base replace the suite's models."""
    if rankers:
        bases = {row.experiment.model if row.experiment else row.base for row in rankers}
        if len(bases) > 1:
            raise InputError("These rankers were trained from different models. Choose one base.")
        # An experiment's ranker has no path until the job extracts it, so its `model` names its origin.
        models = [ProbedModel("", bases.pop())]
        for row in rankers:
            name = row.name.partition(" of ")[0] if row.experiment_id else row.name
            models.append(ProbedModel(name, row.folder or f"experiment {row.experiment_id}"))
        suite = suite.with_models(models)
    if not suite.models:
        raise InputError("Name a model to probe, with --model or as the suite's base.")
    training_ids = [row.pk for row in rankers]
    arguments = {"suite": asdict(suite), "study_id": study and study.pk, "trainings": training_ids}
    job = {"path": PROBE_JOB, "title": f"Probe: {suite.title}", "arguments": arguments, "queue": Queue.GPU}
    return job | {"owner": study.owner_key if study else SITE_OWNER, "restricted": study is None}


def describe_probe(arguments: dict[str, Any]) -> RunSetup:
    """Return the models, data and settings in the `arguments` of a probing job."""
    suite = ProbeSuite.from_dict(arguments["suite"])
    return [
        ("Models", " · ".join(map(_describe_model, suite.models))),
        *((f"Data for {PROBING_TASKS[files.task].name}", _describe_files(files)) for files in suite.tasks),
        ("Settings", format_settings(asdict(suite.settings) | {"seeds": suite.seed_count})),
    ]


def _describe_model(model: ProbedModel) -> str:
    details = [get_model_name(model.model)] if get_model_name(model.model) not in ("", model.name) else []
    if model.vocabulary:
        details.append(f"vocabulary of {get_model_name(model.vocabulary)}")
    return f"{model.name} ({', '.join(details)})" if details else model.name


def _describe_files(files: TaskFiles) -> str:
    descriptions = []
    for split in SPLITS:
        path, limit = getattr(files, split), getattr(files, f"max_{split}")
        if path or split == "dev":
            source = get_model_name(path) or "a tenth of train"
            descriptions.append(f"{split}: {source}" + (f" (at most {limit:,} texts)" if limit else ""))
    return "; ".join(descriptions)
