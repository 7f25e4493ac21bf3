"""The job that runs a suite and stores its report."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings

from analysis.reporting.store import save_result
from annotation.importers import uploads
from annotation.importers.tasks import replace_flags
from jobs.errors import InputError
from jobs.progress import Progress
from ranking.data.read_options import accept_read_options
from ranking.models import Probing, Training
from ranking.probing.cache import ProbeCache
from ranking.probing.comparison import ProbeComparison
from ranking.probing.config import ProbeSuite
from ranking.probing.report import build_probe_report
from ranking.probing.runner import run_suite
from ranking.probing.scheduling import describe_probe
from ranking.training import storage


@accept_read_options
def run_probes(
    progress: Progress,
    *,
    suite: dict[str, Any],
    study_id: int | None,
    trainings: Sequence[int],
    uploaded: dict[str, Any] | None = None,
) -> dict[str, int]:
    """Run `suite`, store its report, and return the report's id.

    `trainings` has the `Training` id of each ranker, for a study's rankers. `uploaded` has the
    files of the suite's only task by split, if they were uploaded.
    """
    probe_suite, setup = ProbeSuite.from_dict(suite), describe_probe({"suite": suite})
    cache = ProbeCache(settings.HOME / "probes", settings.PROBE_CACHE_GB)
    with tempfile.TemporaryDirectory(dir=settings.HOME) as directory:
        if uploaded:
            paths: dict[str, Any] = {
                split: str(uploads.download_upload(directory, upload)) for split, upload in uploaded.items()
            }
            probe_suite = replace(probe_suite, tasks=[replace(probe_suite.tasks[0], **paths)])
        try:
            results = run_suite(_extract_rankers(probe_suite, trainings, Path(directory)), cache, progress)
        except InputError as error:
            if not uploaded:
                raise
            # The page's form has a field for --encoding, and none for --column.
            message = re.sub(r" (?:Name it|Choose one) with --column \S+", "", str(error))
            raise InputError(replace_flags(message, {"--encoding": "Encoding"})) from error
    report = build_probe_report(ProbeComparison(probe_suite, results), progress)
    probing = Probing(study_id=study_id, title=probe_suite.title, setup=setup, answer=report.answer)
    probing.probed, probing.blocks = [model.name for model in probe_suite.models], report.blocks
    save_result(probing, report.files)
    return {"probing": probing.pk}


def _extract_rankers(suite: ProbeSuite, trainings: Sequence[int], directory: Path) -> ProbeSuite:
    models = list(suite.models)
    for index, pk in enumerate(trainings, 1):
        training = Training.objects.filter(pk=pk).first()
        if training is None or not (training.archive or training.folder):
            raise InputError(f"The ranker {models[index].name} has been deleted.")
        if training.archive:
            storage.extract_ranker(training, directory / str(pk))
            models[index] = replace(models[index], model=str(directory / str(pk)))
    return replace(suite, models=models)
