"""The jobs that fill a model-labelled set and that try a prompt."""

import time
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from annotation.label_sets.loading import load_labels
from annotation.label_sets.storing import create_label_set
from annotation.llm import pairs, storing
from annotation.llm.answers import Answer
from annotation.llm.config import Endpoint, JudgeConfig, JudgeRecord, RunOptions, Usage, read_endpoint
from annotation.llm.forms import require_same_config
from annotation.llm.loading import find_llm_label_set
from annotation.llm.plans import summarise_label_set
from annotation.llm.results import AnswerBatch, PairOutcome
from annotation.models import LabelSet, LabelSource, Pair, Study
from annotation.models.labels import HUMAN_SET_NAME
from annotation.studies import require_unarchived
from annotation.text.hashing import hash_content
from jobs import attempts, queue
from jobs.errors import InputError
from jobs.locks import hold_lock
from jobs.models import Job, State
from jobs.progress import Progress
lazy from annotation.llm.runner import JudgeRunner  # the HTTP client is slow to load

JUDGE_PAIRS = "annotation.llm.tasks.judge_pairs"
TRY_PROMPT = "annotation.llm.tasks.try_prompt"
ROUND_SECONDS = 20.0  # after which a job yields the worker to any queued job


def prepare_run(
    study: Study, name: str, endpoint: Endpoint, config: JudgeConfig, options: RunOptions
) -> dict[str, Any]:
    """Create or update the set `name`, and return the `queue.start` arguments of the job that fills it."""
    with study.lock_for_write(changes_results=False):
        require_unarchived(study)
        record = JudgeRecord(config, options)
        if label_set := find_llm_label_set(study, name):
            require_same_config(label_set, config)
            record = JudgeRecord.from_json(label_set.details)
        else:
            label_set = create_label_set(
                study, name, source=LabelSource.MODEL, grade_count=config.grade_count
            )
        record.config, record.options = config, options
        record.endpoints = list(dict.fromkeys([*record.endpoints, endpoint.url]))
        label_set.details, label_set.grade_count = record.to_json(), config.grade_count
        label_set.save(update_fields=["details", "grade_count"])
    arguments = {"label_set": label_set.pk, "url": endpoint.url, "retry_before": timezone.now().isoformat()}
    return _describe_job(label_set, arguments | {"options": asdict(options)})


def _describe_job(label_set: LabelSet, arguments: dict[str, Any]) -> dict[str, Any]:
    owner, title = label_set.study.owner_key, f"LLM judging: {label_set.name}"
    return {"path": JUDGE_PAIRS, "owner": owner, "title": title, "arguments": arguments}


def prepare_trial(
    study: Study, name: str, endpoint: Endpoint, config: JudgeConfig, options: RunOptions
) -> dict[str, Any]:
    """Return the `queue.start` arguments of a trial. `name` only lets its page show the form again."""
    settings = {"name": name, "config": asdict(config), "options": asdict(options)}
    arguments = {"study": study.pk, "url": endpoint.url, **settings}
    return {
        "path": TRY_PROMPT,
        "owner": study.owner_key,
        "title": "Try an LLM prompt",
        "arguments": arguments,
    }


def judge_pairs(
    progress: Progress, label_set: int, url: str, retry_before: str, options: dict[str, Any]
) -> dict[str, Any]:
    """Judge the pending pairs of a set, and return its summary.

    Args:
        progress: Receives the count of pairs that are finished.
        label_set: The primary key of a set from `prepare_run`.
        url: The endpoint that the user confirmed.
        retry_before: An ISO time. Pairs that failed earlier are tried again, once.
        options: The confirmed `RunOptions`. A later run of the set does not change this job's caps.
    """
    if not (target := LabelSet.objects.filter(pk=label_set).first()):
        raise InputError("The label set has been deleted.")
    study, endpoint = target.study, _read_confirmed_endpoint(url)
    require_unarchived(study)
    model = JudgeRecord.from_json(target.details).config.model

    def refuse_second_run() -> None:
        raise InputError(
            f"The model {model} is already judging study {study.slug}. Wait for that, or stop it."
        )

    with hold_lock(f"llm-{study.pk}-{hash_content(model)[:8]}", refuse_second_run):
        target.refresh_from_db(fields=["details"])
        record = replace(JudgeRecord.from_json(target.details), options=RunOptions(**options))
        retry_time = datetime.fromisoformat(retry_before)
        selection = pairs.select_pending_pairs(study, target, record.options, retry_time)
        run = _LabelSetRun(target, record, endpoint, progress, selection)
        run.runner.run(pairs.load_pair_inputs(study, selection.pending_ids))
    is_unfinished = run.done_count < selection.total_count
    if run.has_yielded and is_unfinished:
        with transaction.atomic():
            attempts.confirm()
            arguments = {"label_set": label_set, "url": url, "retry_before": retry_before, "options": options}
            queue.start(**_describe_job(target, arguments))
    target.refresh_from_db(fields=["details"])
    return summarise_label_set(target) | {"stopped_at_cap": run.runner.is_capped and not run.has_yielded}


def _read_confirmed_endpoint(url: str) -> Endpoint:
    endpoint = read_endpoint()
    if endpoint.url != url:
        raise InputError(
            f"This was confirmed for {url}, but the worker's QRELAB_LLM_URL is {endpoint.url}. "
            "Nothing was sent. Start it again."
        )
    return endpoint


class _LabelSetRun:
    """The `ResultStore` of a run that fills a label set."""

    def __init__(
        self,
        label_set: LabelSet,
        record: JudgeRecord,
        endpoint: Endpoint,
        progress: Progress,
        selection: pairs.PairSelection,
    ) -> None:
        self._label_set, self._config, self._progress = label_set, record.config, progress
        self._total_count = selection.total_count
        self._next_yield_time = time.monotonic() + ROUND_SECONDS
        self.done_count = selection.total_count - len(selection.pending_ids)
        self.has_yielded = False
        self.runner = JudgeRunner(endpoint, record.config, record.options, self, record.usage)

    def find_answer(self, digest: str) -> Answer | None:
        return storing.find_answer(self._label_set.study, digest)

    def write_answers(self, batch: AnswerBatch) -> None:
        storing.store_answers(self._label_set.study, self._label_set, batch)

    def write_outcomes(self, outcomes: list[PairOutcome]) -> None:
        storing.store_outcomes(self._label_set, self._config, outcomes)
        self.done_count += len(outcomes)
        stage = "Waiting for the rate limit" if self.runner.is_throttled else "Judging pairs"
        self._progress(stage, self.done_count, self._total_count)
        if (job := attempts.get_current_job()) and time.monotonic() > self._next_yield_time:
            self._next_yield_time = time.monotonic() + min(1, ROUND_SECONDS)
            if Job.objects.filter(state=State.QUEUED, queue=job.queue).exists():
                self.has_yielded = True
                self.runner.stop()


def try_prompt(
    progress: Progress, study: int, url: str, name: str, config: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    """Judge a few pairs and return the answers. It stores no label, and a later run reuses the answers."""
    target, judge_config, run_options = (
        Study.objects.get(pk=study),
        JudgeConfig(**config),
        RunOptions(**options),
    )
    pair_ids = pairs.select_trial_pairs(target)
    trial = _TrialRun(target, progress, len(pair_ids))
    runner = JudgeRunner(_read_confirmed_endpoint(url), judge_config, run_options, trial, Usage())
    runner.run(pairs.load_pair_inputs(target, pair_ids))
    human_grades = load_labels(target, [HUMAN_SET_NAME]).grades
    rows = Pair.stored.filter(pk__in=trial.outcomes).order_by("pk")
    judgments = [
        {"query_id": query_key, "doc_id": doc_key, "human_label": human_grades.get((query_key, doc_key))}
        | _describe_outcome(judge_config, trial.outcomes[pair_id])
        for pair_id, query_key, doc_key in rows.values_list("pk", "query__key", "document__key")
    ]
    usage = asdict(trial.usage) | {"cost": run_options.compute_cost(trial.usage)}
    return {"judgments": judgments, **usage, "stopped_at_cap": runner.is_capped}


def _describe_outcome(config: JudgeConfig, outcome: PairOutcome) -> dict[str, Any]:
    pair, judgment = outcome.pair, storing.build_judgment(config, outcome)
    answers = judgment.to_json(pair.body, judgment.body_digest)
    return {"query": pair.result["query"], "title": pair.result.get("title", "")} | answers


class _TrialRun:
    """The `ResultStore` of a trial."""

    def __init__(self, study: Study, progress: Progress, pair_count: int) -> None:
        self._study, self._progress, self._pair_count = study, progress, pair_count
        self.outcomes: dict[int, PairOutcome] = {}
        self.usage = Usage()

    def find_answer(self, digest: str) -> Answer | None:
        return storing.find_answer(self._study, digest)

    def write_answers(self, batch: AnswerBatch) -> None:
        storing.store_answers(self._study, None, batch)
        self.usage += batch.usage

    def write_outcomes(self, outcomes: list[PairOutcome]) -> None:
        self.outcomes |= {outcome.pair.pair_id: outcome for outcome in outcomes}
        self._progress("Judging pairs", len(self.outcomes), self._pair_count)
