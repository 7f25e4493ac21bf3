"""The jobs that score both views of a study with one model. Importing this does not load torch."""

import hashlib
from itertools import count
from typing import TYPE_CHECKING, Any

from annotation.models import Run, Study, View
from annotation.models.runs import list_ranker_runs
from jobs import queue
from jobs.attempts import get_current_job
from jobs.errors import InputError
from jobs.models import Job, Queue, State
from jobs.progress import Progress
from ranking.config import DEFAULT_MODEL, get_model_name
from ranking.data.seen_queries import reject_seen_queries
from ranking.data.study_pairs import get_ranked_pairs, iter_chunks
from ranking.study import drafts

if TYPE_CHECKING:
    from ranking.scoring import Ranker

RANK_JOB = "ranking.study.tasks.rank_study"
PAIRS_PER_HELPER = 5000
MAX_HELPERS = 7


def build_rank_job(study: Study, model: str = DEFAULT_MODEL, precision: str = "exact") -> dict[str, Any]:
    """Return the arguments of `jobs.queue.start`. `model` is an absolute path, or else a hub name."""
    return {
        "path": RANK_JOB,
        "owner": study.owner_key,
        "title": f"Rank with {get_model_name(model)}",
        "arguments": {"study_id": study.pk, "model": model, "precision": precision},
        "queue": Queue.GPU,
        "restricted": False,
    }


def queue_rank_job(study: Study, model: str = DEFAULT_MODEL, precision: str = "exact") -> Job:
    """Queue `rank_study`, and return its job."""
    return queue.start(**build_rank_job(study, model, precision))


def rank_study(
    progress: Progress, study_id: int, model: str = DEFAULT_MODEL, precision: str = "exact"
) -> dict[str, Any]:
    """Score and publish both views, and return the counts of pairs, new scores and reused scores."""
    study = Study.objects.get(pk=study_id)
    pairs = get_ranked_pairs(study)
    if not pairs.exists():
        raise InputError(f"The study {study.slug} has no pairs to score. Import some first.")
    progress("Opening the model")
    ranker, model_name = _load_ranker(model, precision), get_model_name(model)
    reject_seen_queries(ranker.checkpoint.record, pairs.values_list("query__text", flat=True), model_name)
    # A digest, since `details` goes into reports, which never show a path.
    location = hashlib.sha256(model.encode()).hexdigest()[:12]
    name = _choose_run_name(study, model_name + ("" if precision == "exact" else f" ({precision})"), location)

    scored = 0
    if not _is_current(study, name, ranker):
        details = {"precision": precision, "device": ranker.device.type, "location": location}
        fields = {"name": name, "model": model_name, "fingerprint": ranker.fingerprint, "details": details}
        runs = [drafts.open_draft(study, view=view, **fields) for view in View]
        if _queue_helper_jobs(study, runs, pairs.count()):
            scored += sum(drafts.score_unclaimed_chunks(run, ranker, progress) for run in runs)
        # With helpers, this scores only the chunks that one has claimed and not stored.
        for run in runs:
            scored += drafts.score_pairs(run, ranker, pairs, progress, f"Scoring {run.view.upper()}")
        # Pairs that were imported meanwhile must be in both views.
        while incomplete_runs := drafts.find_incomplete_runs(runs):
            for run in incomplete_runs:
                new_pairs = drafts.get_unscored_pairs(run)
                scored += drafts.score_pairs(run, ranker, new_pairs, progress, "Scoring new pairs")
        drafts.publish_runs(study, runs)
    pair_count = pairs.count()
    return {"name": name, "pairs": pair_count, "scored": scored, "reused": max(0, 2 * pair_count - scored)}


def score_shared_chunks(progress: Progress, leader: int, run_ids: list[int], number: int) -> dict[str, int]:
    """Score chunks of the job `leader` on another worker. `number` only makes each job distinct."""
    job = Job.objects.filter(pk=leader, state=State.RUNNING)
    runs = [run for run in Run.objects.filter(pk__in=run_ids).order_by("pk") if drafts.is_draft(run)]
    computed_count = 0
    if runs and (leader_job := job.first()):
        progress("Opening the model")
        ranker = _load_ranker(leader_job.arguments.get("model", DEFAULT_MODEL), runs[0].details["precision"])
        for run in runs:
            if run.fingerprint == ranker.fingerprint:
                computed_count += drafts.score_unclaimed_chunks(run, ranker, progress, job.exists)
    return {"scored": computed_count}


def _choose_run_name(study: Study, name: str, location: str) -> str:
    """Return `name`, with a number if a model at another `location` has it, whose runs it would replace."""
    runs = study.runs.exclude(fingerprint="").values_list("name", "details")
    taken = {run_name for run_name, details in runs if details.get("location", location) != location}
    candidates = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def _queue_helper_jobs(study: Study, runs: list[Run], pair_count: int) -> bool:
    """Queue helper jobs for a large study, and return whether any were. Late ones do nothing."""
    job, helper_count = get_current_job(), min(pair_count // PAIRS_PER_HELPER, MAX_HELPERS)
    if job is None or job.path != RANK_JOB or not helper_count:
        return False
    Run.objects.filter(pk__in=[run.pk for run in runs]).update(claimed=0)
    for number in range(1, helper_count + 1):
        queue.start(
            "ranking.study.tasks.score_shared_chunks",
            owner=study.owner_key,
            title=f"{job.title}: helper {number}",
            arguments={"leader": job.pk, "run_ids": [run.pk for run in runs], "number": number},
            queue=Queue.GPU,
            restricted=False,
        )
    return True


def _load_ranker(model: str, precision: str) -> Ranker:
    from ranking.hub import get_model_directory
    from ranking.scoring import Ranker

    return Ranker.load(get_model_name(model), directory=get_model_directory(model), precision=precision)


def _is_current(study: Study, name: str, ranker: Ranker) -> bool:
    """Return whether the newest ranking equals this one, so that the report need not become stale."""
    newest = next(iter(list_ranker_runs(study)), None)
    if newest is None or newest.name != name:
        return False
    pairs = get_ranked_pairs(study)
    return all(
        run.scores.count() == pairs.count()
        and not any(drafts.find_missing_scores(run, ranker, chunk) for chunk in iter_chunks(pairs, 500))
        for run in (newest.uts, newest.utsb)
    )
