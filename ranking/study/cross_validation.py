"""The experiment of Kazai and others (2022): a ranker per view and fold, scoring only unseen queries."""

import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from analysis import loading
from analysis.answers import SIMULATED_NOTE, QuestionAnswer
from analysis.reporting import archive
from analysis.reporting.store import save_result
from analysis.reports import get_last_settings
from analysis.stats.rankers import ReportConfig
from analysis.study_report.question import ReportContext
from analysis.study_report.rankers import QUESTION
from analysis.tasks import build_report_config, generate_report
from annotation.models import Run, View
from annotation.models.runs import list_ranker_runs
from jobs.errors import InputError, format_error, sanitise_message
from jobs.progress import Progress
from ranking.batches import get_default_device
from ranking.checkpoints import read_training_record
from ranking.config import RANKING_TASKS, get_model_name
from ranking.data.seen_queries import reject_seen_queries
from ranking.data.study_labels import build_study_topics, describe_labels
from ranking.data.study_pairs import get_ranked_pairs
from ranking.data.topics import LabelledTopic, hash_query
from ranking.evaluation.reranking import measure_queries, sort_candidates
from ranking.hub import get_model_directory
from ranking.models import Experiment, ExperimentResult, Training
from ranking.study import drafts
from ranking.training import storage
from ranking.training.config import TrainingConfig
from ranking.training.finetuning import FineTuning
from ranking.training.tasks import run_with_heartbeat

HELD_OUT = "its held-out fold"


def assign_folds(topics: Sequence[LabelledTopic], folds: int) -> Callable[[str], int]:
    """Return a function from a query's text to its fold. Labelled queries are spread evenly."""
    digests = sorted({hash_query(topic.query) for topic in topics if topic.has_distinct_labels})
    if len(digests) < max(4, folds):
        raise InputError(
            f"{folds} folds need {max(4, folds)} queries whose results differ in their labels, and the study "
            f"has {len(digests)}."
        )
    random.Random(0).shuffle(digests)
    fold_by_digest = {digest: index % folds for index, digest in enumerate(digests)}
    return lambda query: fold_by_digest.get(hash_query(query), int(hash_query(query), 16) % folds)


class CrossValidation:
    def __init__(self, experiment: Experiment, progress: Progress) -> None:
        self._experiment, self._study, self._progress = experiment, experiment.study, progress
        self._base = get_model_name(experiment.model)
        self._topics = {view: build_study_topics(self._study, view, experiment.gains) for view in View.values}
        self._get_fold = assign_folds(self._topics[View.UTS], experiment.folds)
        self._base_path = get_model_directory(experiment.model)
        queries = get_ranked_pairs(self._study).values_list("query__text", flat=True)
        reject_seen_queries(read_training_record(self._base_path), queries, self._base)

    def run(self) -> list[Run]:
        """Publish and return the UTS run, the UTSB run and any second seed's run."""
        seed = self._experiment.settings["seed"]
        runs = [self._open_draft(view, seed) for view in View.values]
        if self._experiment.second_seed:
            runs.append(self._open_draft(View.UTS, seed + 1, replicate_of=runs[0].pk))
        incomplete_runs = runs
        while incomplete_runs:  # again for pairs that were imported meanwhile
            for run in incomplete_runs:
                for fold in range(self._experiment.folds):
                    self._score_fold(run, fold)
            incomplete_runs = drafts.find_incomplete_runs(runs)
        drafts.publish_runs(self._study, runs)
        return runs

    def _open_draft(self, view: str, seed: int, **details: Any) -> Run:
        experiment, device = self._experiment, get_default_device().type
        # Stored drafts and migration 0003 depend on this exact fingerprint.
        key = f"{experiment.pk} {experiment.created_at} {view} {seed}"
        model = f"{self._base}, trained for {view.upper()}"
        fields = {"name": experiment.run_name, "view": view, "model": model}
        run = drafts.open_draft(self._study, fingerprint=hashlib.sha256(key.encode()).hexdigest(), **fields)
        labels = f"{describe_labels(self._study, experiment.label)}, by {experiment.folds} folds"
        run.details = {"trained_on": labels, "seed": seed, "precision": "exact", "device": device}
        run.details |= {name: experiment.settings[name] for name in ("epochs", "samples")} | details
        run.save(update_fields=["details"])
        return run

    def _score_fold(self, run: Run, fold: int) -> None:
        seed_suffix = ", second seed" if "replicate_of" in run.details else ""
        name = f"{run.view.upper()}{seed_suffix}, fold {fold + 1} of {self._experiment.folds}"

        def report_progress(stage: str, done: int = 0, total: int | None = None) -> None:
            self._progress(f"{name}: {stage}", done, total)

        training, _ = self._experiment.trainings.get_or_create(study=self._study, name=name)
        if not training.archive:
            self._train_fold(training, run, fold, report_progress)
        queries = self._study.queries.values_list("pk", "text")
        query_ids = [pk for pk, text in queries if self._get_fold(text) == fold]
        pairs = get_ranked_pairs(self._study).filter(query__in=query_ids)
        ranker = storage.load_archived_ranker(training)
        reject_seen_queries(ranker.checkpoint.record, pairs.values_list("query__text", flat=True), name)
        drafts.score_pairs(run, ranker, pairs, report_progress, "Scoring")
        self._measure_fold(training, run, fold)

    def _train_fold(self, training: Training, run: Run, fold: int, progress: Progress) -> None:
        progress("Opening the model")
        topics = [topic for topic in self._topics[run.view] if self._get_fold(topic.query) != fold]
        config = replace(TrainingConfig(**self._experiment.settings), seed=run.details["seed"])
        source = f"{describe_labels(self._study, self._experiment.label)}, reading {run.view.upper()}"
        tuning = FineTuning(
            self._base, "study", topics, None, config, source=source, directory=self._base_path
        )
        if training.key != tuning.key:
            storage.replace_state_file(training, "")
        run_with_heartbeat(tuning, training, storage.StorageCheckpointStore(training), progress)
        storage.archive_ranker(training, tuning)

    def _measure_fold(self, training: Training, run: Run, fold: int) -> None:
        rows = run.scores.values_list("query_key", "doc_key", "score")
        scores = {(query, doc): score for query, doc, score in rows}
        topics = [
            topic
            for topic in self._topics[run.view]
            if self._get_fold(topic.query) == fold
            and all((topic.id, candidate.id) in scores for candidate in topic.candidates)
        ]
        logits = (scores[topic.id, candidate.id] for topic in topics for candidate in topic.candidates)
        measure = RANKING_TASKS["study"].measure
        if values := measure_queries(measure, topics, sort_candidates(topics, logits)):
            result = {"measure": measure, "value": fmean(values.values()), "queries": len(values)}
            training.results = {HELD_OUT: result}
            training.save(update_fields=["results"])


def run_experiment(progress: Progress, experiment_id: int) -> dict[str, Any]:
    """Run whichever steps remain: training and scoring, the stored result, and the study's report."""
    rows = Experiment.objects.filter(pk=experiment_id)
    if (experiment := rows.first()) is None:
        raise InputError("This experiment has been removed.")
    rows.update(error="")
    try:
        _run_remaining_steps(experiment, progress)
    except Exception as error:
        rows.update(error=sanitise_message(format_error(error)))
        raise
    return {
        "experiment": experiment.pk,
        "run": experiment.uts_run and experiment.uts_run.name,
        "rankers": [
            {"name": training.name, "held_out": next(iter(training.results.values()), None)}
            for training in experiment.trainings.order_by("pk")
        ],
    }


def _run_remaining_steps(experiment: Experiment, progress: Progress) -> None:
    if not experiment.finished:
        experiment.uts_run, experiment.utsb_run, *_ = CrossValidation(experiment, progress).run()
        experiment.finished = True
        experiment.save(update_fields=["uts_run", "utsb_run", "finished"])
    if not experiment.has_runs:
        raise InputError("This experiment's runs have been removed from the study.")
    settings = get_last_settings(experiment.study) | {"uts_run": None, "utsb_run": None}
    if not ExperimentResult.objects.filter(experiment=experiment).exists():
        store_experiment_result(experiment, build_report_config(settings), progress)
    if list_ranker_runs(experiment.study)[0].uts == experiment.uts_run:
        generate_report(progress, study_id=experiment.study_id, settings=settings)


def store_experiment_result(experiment: Experiment, settings: ReportConfig, progress: Progress) -> None:
    """Compare the two runs of `experiment` as the report's page on rankers does, and store that."""
    data = loading.load_study(experiment.study, experiment.uts_run, experiment.utsb_run, progress)
    answer = QuestionAnswer(QUESTION, QUESTION.build_blocks(ReportContext(data, settings, {})))
    key, is_simulated = QUESTION.key, bool(data.with_excluded["simulated"].any())
    note = SIMULATED_NOTE if is_simulated else ""
    blocks = {title: block for title, block in answer.blocks.items() if not block.lacking}
    specs = {f"{key}-{name}": spec for block in blocks.values() for name, spec in block.figures.items()}
    figures = archive.render_charts(specs, progress, note)
    files = list(archive.iter_figure_files(figures))
    for title, block in blocks.items():
        caption = f"{title}. {note}." if note else f"{title}."
        files += archive.iter_table_files(key, caption, block, "simulated" * is_simulated)
    result = ExperimentResult(experiment=experiment, settings=asdict(settings), answer=answer.lead_block.text)
    result.blocks = [
        archive.serialize_block(key, title, block, figures)
        | ({"text": ""} if block is answer.lead_block else {})
        for title, block in blocks.items()
    ]
    save_result(result, files)
