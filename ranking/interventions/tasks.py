"""The job of `intervene`: train every ranker, compare them, and store the report."""

import io
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from analysis.reporting.archive import build_zip, extract_archive
from analysis.reporting.store import save_result
from jobs.errors import InputError
from jobs.progress import Progress
from ranking.data.datasets import read_topics
from ranking.data.read_options import accept_read_options
from ranking.interventions.config import InterventionConfig, LabellerSource
from ranking.interventions.experiment import TRIALS_DIRECTORY, InterventionExperiment, RetrievalData
from ranking.interventions.report import build_intervention_report
from ranking.interventions.scheduling import describe_intervention
from ranking.labellers import FACTORS
from ranking.models import InterventionReport
from ranking.training.config import TrainingConfig
from ranking.training.driver import lock_output


@accept_read_options
def run_interventions(
    progress: Progress,
    *,
    model: str,
    task: str,
    out: str,
    data: dict[str, str | None],
    factors: dict[str, dict[str, Any]],
    methods: list[str],
    settings: dict[str, Any],
    plan: dict[str, Any],
    study_id: int | None = None,
    keep_own_id: bool = False,
) -> dict[str, int]:
    """Run the experiment and return its report's id. `factors` has `LabellerSource` fields by factor."""
    directory = Path(out)
    if any(directory.glob("*")) and not (directory / TRIALS_DIRECTORY).is_dir():
        raise InputError(f"{directory} is not empty. Give a new directory.")
    inputs = {"model": model, "task": task, "data": data, "factors": factors, "methods": methods}
    setup = describe_intervention(inputs | {"settings": settings, "plan": plan})
    read_split = partial(read_topics, progress=progress, keep_own_id=keep_own_id)
    splits = {split: read_split(Path(path), split) for split, path in data.items() if path}
    source = Path(data["train"] or "").name
    retrieval = RetrievalData(task, splits["train"], splits.get("dev"), splits["test"], source)
    progress("Opening the model")
    configs = TrainingConfig(**settings), InterventionConfig(**plan)
    experiment = InterventionExperiment(directory, model, retrieval, *configs)
    with lock_output(directory, directory / TRIALS_DIRECTORY / "lock"):
        sources = {name: LabellerSource(**factors[name]) for name in FACTORS if name in factors}
        experiment.run_trials(sources, methods, progress)
        report = build_intervention_report(experiment.read_results(), progress)
        with zipfile.ZipFile(io.BytesIO(build_zip(report.files))) as archive:
            extract_archive(archive, directory)
        row = InterventionReport(folder=str(directory), study_id=study_id, title=directory.name, setup=setup)
        row.answer, row.blocks = report.answer, report.blocks
        save_result(row, report.files)
        return {"report": row.pk}
