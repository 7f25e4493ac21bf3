"""Building the sample study. Each step is atomic, so an interrupted build resumes on the next run."""

import csv
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q

from analysis.models import Report
from analysis.reports import start_report
from analysis.systems.sampling.config import DrawOptions
from analysis.systems.sampling.draws import draw_wave
from annotation.importers.pairs import import_pairs
from annotation.models import Pair, Role, Study
from annotation.models.runs import list_ranker_runs
from annotation.studies import build_study
from annotation.text import bm25, tokens
from jobs import queue
from jobs.errors import InputError
from jobs.models import State
from jobs.progress import Progress
from qrelab.demo import assessors, corpus
from ranking.study.tasks import RANK_JOB, queue_rank_job

SLUG = "sample"
SOURCE = "Python's documentation, searched with BM25"
DEPTH = 10
SAMPLED_QUERY_COUNT = 12
WAVE_BUDGETS = (30, 60)


def build_sample_study(progress: Progress) -> User:
    """Create the sample study if necessary, and return its admin. A new admin has no password."""
    if not Study.objects.filter(slug=SLUG).exists():
        draft = build_study(SLUG, title="Sample: Python's documentation")
        draft.consent = ""  # its one visitor is its admin
        import_pairs(draft, _iter_pair_rows(progress), source=SOURCE, progress=progress)
    study = Study.objects.get(slug=SLUG)
    if not study.batches.filter(source=SOURCE).exists():
        raise InputError(f"This site already has a study called {SLUG}. Set QRELAB_HOME to a new directory.")
    admin = User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    if admin is None:
        if User.objects.filter(username="demo").exists():
            raise InputError("This site already has a user called demo. Set QRELAB_HOME to a new directory.")
        admin = User.objects.create_superuser("demo")
    study.members.get_or_create(user=admin, defaults={"role": Role.ADMIN, "name": admin.username})
    if not study.judgments.exists():
        progress("Simulating assessors")
        _simulate_assessors(study)
    return admin


def fill_dashboard() -> None:
    """Start a report on the labels now, and another once the ranker has scored the study."""
    study = Study.objects.get(slug=SLUG)
    if list_ranker_runs(study):
        if getattr(Report.objects.get_current(study), "uts_run_id", None) is None:
            start_report(study)
        return
    start_report(study)
    rank_job = queue.get_latest_job(study.owner_key, RANK_JOB)
    if rank_job is None or not rank_job.active:
        rank_job = queue_rank_job(study)
    while rank_job.active:
        time.sleep(0.5)
        rank_job.refresh_from_db()
    if rank_job.state == State.FINISHED:
        start_report(study)


def _read_queries() -> dict[str, dict[str, str]]:
    """Return the queries by id, each with model-labelled lists of pages that answer it or help."""
    with Path(__file__).with_name("queries.csv").open(encoding="utf-8") as file:
        return {f"q{number:02}": row for number, row in enumerate(csv.DictReader(file), 1)}


def _iter_pair_rows(progress: Progress) -> Iterator[dict[str, Any]]:
    progress("Searching Python's documentation")
    queries, pages = _read_queries(), corpus.load_pages()
    texts = ((doc_id, page.text) for doc_id, page in pages.items())
    run = bm25.rank_documents({query_id: row["query"] for query_id, row in queries.items()}, texts, DEPTH)
    pending_html = {doc_id: page.html for doc_id, page in pages.items()}
    for query_id, results in run.items():
        query = {"query_id": query_id} | {name: queries[query_id][name] for name in ("query", "description")}
        for rank, (doc_id, _) in enumerate(results, 1):
            page = pages[doc_id]
            html = pending_html.pop(doc_id, "")  # only once for each page, since parsing is slow
            yield query | {"doc_id": doc_id, "rank": rank, "url": page.url, "title": page.title, "html": html}


def _simulate_assessors(study: Study) -> None:
    """Judge most queries in full and a first wave of the others, and leave a second wave open."""
    queries, rng = _read_queries(), random.Random(0)

    def judge_pairs(condition: Q) -> None:
        selected = Pair.objects.filter(condition, study=study)
        pairs = list(selected.select_related("query", "document").order_by("query__key", "rank"))
        true_grades = {pair.pk: _estimate_true_grade(pair, queries[pair.query.key]) for pair in pairs}
        assessors.simulate_judgments(study, simulated, pairs, true_grades, rng)

    with study.lock_for_write():
        simulated = assessors.create_assessors(study, rng)
        judge_pairs(Q(query__key__in=list(queries)[:-SAMPLED_QUERY_COUNT]))
        draw_wave(study, DrawOptions(WAVE_BUDGETS[0]))
        judge_pairs(Q(open_slots__gt=0))
        draw_wave(study, DrawOptions(WAVE_BUDGETS[1]))


def _estimate_true_grade(pair: Pair, query: dict[str, str]) -> float:
    if pair.document.key in query["answers"].split():
        return 3.8
    if pair.document.key in query["helps"].split():
        return 2.3
    return 0.9 * tokens.compute_token_share(query["query"], pair.document.body) ** 2
