"""Draft runs: scores in progress. A draft outlives a cancelled job, so that a retry resumes from it."""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from annotation.models import Pair, Run, Score, Study, View
from annotation.text.hashing import hash_content
from jobs.attempts import confirm
from jobs.progress import Progress
from ranking.data.study_pairs import StudyPair, get_ranked_pairs, iter_chunks, read_chunk

if TYPE_CHECKING:
    from ranking.scoring import Ranker

_ROWS_PER_WRITE = 500
_SCORE_FIELDS = ["score", "tokens", "stop"]


def open_draft(study: Study, **fields: Any) -> Run:
    """Return the study's unpublished run with these `fields`, creating it if needed."""
    with study.lock_for_write(changes_results=False):
        run = Run.objects.filter(study=study, published=False, **fields).first()
        return run or Run.objects.create(study=study, **fields)


def is_draft(run: Run) -> bool:
    """Return whether `run` is still unpublished. Another job may have finished it."""
    return Run.objects.filter(pk=run.pk, published=False).exclude(fingerprint="").exists()


def score_pairs(run: Run, ranker: Ranker, pairs: QuerySet[Pair], progress: Progress, stage: str) -> int:
    """Give `run` a score for each of `pairs`, and return how many had to be computed."""
    total, done, computed_count = pairs.count(), 0, 0
    for chunk in iter_chunks(pairs, get_chunk_size(ranker)):
        for count in score_chunk(run, ranker, chunk):
            computed_count += 1
            progress(stage, done + count, total)
        done += len(chunk)
        progress(stage, done, max(done, total))
    return computed_count


def score_unclaimed_chunks(
    run: Run, ranker: Ranker, progress: Progress, should_continue: Callable[[], bool] = lambda: True
) -> int:
    """Score the chunks that no other worker has claimed, and return how many scores were computed."""
    pairs, draft = get_ranked_pairs(run.study), Run.objects.filter(pk=run.pk, published=False)
    total, computed_count = pairs.count(), 0
    while should_continue() and (last_pk := draft.values_list("claimed", flat=True).first()) is not None:
        if not (chunk := read_chunk(pairs, last_pk, get_chunk_size(ranker))):
            break
        if draft.filter(claimed=last_pk).update(claimed=chunk[-1].pk):
            done = pairs.filter(pk__lte=last_pk).count()
            for count in score_chunk(run, ranker, chunk):
                computed_count += 1
                progress(f"Scoring {run.view.upper()}", done + count, total)
    return computed_count


def get_chunk_size(ranker: Ranker) -> int:
    """Return how many pairs to read and score at a time."""
    return min(4 * ranker.runner.window_size, 8192)


def score_chunk(run: Run, ranker: Ranker, chunk: list[StudyPair]) -> Iterator[int]:
    """Store the scores of `chunk`, reusing any in the study. Yield the count computed so far."""
    missing = find_missing_scores(run, ranker, chunk)
    # With a filter on the study, SQLite would scan all its scores rather than use the digests' index.
    stored = Score.objects.filter(input_digest__in=[key for key, _ in missing])
    stored_rows = stored.values_list("run__study", "input_digest", *_SCORE_FIELDS)
    results = {row[1]: row[2:] for row in stored_rows if row[0] == run.study_id}
    # Equal inputs are scored once, so they tie exactly.
    new_inputs = {key: pair for key, pair in missing if key not in results}
    scores = ranker.stream((pair.query, pair.build_text(run.view)) for pair in new_inputs.values())
    for count, (scored, (key, pair)) in enumerate(zip(scores, new_inputs.items(), strict=True), 1):
        results[key] = (scored.logit, scored.tokens, pair.get_body_offset(scored.stop))
        yield count

    rows = []
    for key, pair in missing:
        score, tokens, stop = results[key]
        stop = (stop or 0) if run.view == View.UTSB else None
        keys = {"query_key": pair.query_key, "doc_key": pair.doc_key, "input_digest": key}
        rows.append(Score(run=run, score=score, tokens=tokens, stop=stop, **keys))
    for start in range(0, len(rows), _ROWS_PER_WRITE):
        with run.study.lock_for_write(changes_results=False):
            if not is_draft(run):
                return
            Score.objects.bulk_create(
                rows[start : start + _ROWS_PER_WRITE],
                update_conflicts=True,
                unique_fields=["run", "query_key", "doc_key"],
                update_fields=[*_SCORE_FIELDS, "input_digest"],
            )
        time.sleep(0.01)  # lets an assessor's answer take the lock


def find_missing_scores(run: Run, ranker: Ranker, chunk: list[StudyPair]) -> list[tuple[str, StudyPair]]:
    """Return (input digest, pair) for each pair that `run` has not scored in its present form."""
    expected = [(_hash_input(ranker, run.view, pair), pair) for pair in chunk]
    scores = Score.objects.filter(input_digest__in=[key for key, _ in expected])
    stored = set(scores.values_list("run", "input_digest", "query_key", "doc_key"))
    return [
        (key, pair) for key, pair in expected if (run.pk, key, pair.query_key, pair.doc_key) not in stored
    ]


def _hash_input(ranker: Ranker, view: str, pair: StudyPair) -> str:
    """Return a hash of everything that a score and its stop offset depend on."""
    body_length = len(pair.body) if view == View.UTSB else 0
    return hash_content(ranker.fingerprint, pair.query, pair.build_text(view), body_length)[:32]


def get_unscored_pairs(run: Run) -> QuerySet[Pair]:
    """Return the study's pairs that have no score in `run`."""
    score = run.scores.filter(query_key=OuterRef("query__key"), doc_key=OuterRef("document__key"))
    return get_ranked_pairs(run.study).exclude(Exists(score))


def find_incomplete_runs(runs: list[Run]) -> list[Run]:
    """Return the drafts among `runs` that have unscored pairs."""
    return [run for run in runs if is_draft(run) and get_unscored_pairs(run).exists()]


def publish_runs(study: Study, runs: list[Run]) -> None:
    """Publish these drafts atomically, replacing the runs that had their name."""
    run_ids = [run.pk for run in runs]
    # With a filter on the pair's own study, SQLite would scan all its pairs for each score.
    pair = Pair.objects.filter(
        query__study=study,
        query__key=OuterRef("query_key"),
        document__study=study,
        document__key=OuterRef("doc_key"),
        check_only=False,
    )
    _delete_scores(study, Score.objects.filter(run__in=run_ids, run__published=False).exclude(Exists(pair)))
    ranker_runs = study.runs.exclude(view="")
    # A replaced run is kept until now, since a report or an export may have been reading it.
    for run in ranker_runs.filter(published=False, fingerprint=""):
        _delete_scores(study, run.scores.all())
        with study.lock_for_write(changes_results=False):
            run.delete()
    with study.lock_for_write():
        confirm()
        if all(map(is_draft, runs)):
            ranker_runs.filter(name=runs[0].name, published=True).update(published=False, fingerprint="")
            ranker_runs.filter(pk__in=run_ids).update(published=True, created_at=timezone.now())


def _delete_scores(study: Study, scores: QuerySet[Score]) -> None:
    while score_ids := list(scores.values_list("pk", flat=True)[: 4 * _ROWS_PER_WRITE]):
        with study.lock_for_write(changes_results=False):
            Score.objects.filter(pk__in=score_ids).delete()
        time.sleep(0.01)
