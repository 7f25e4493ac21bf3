"""Loading a study from the database into DataFrames."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import batched
from typing import Any

import pandas as pd
from django.db.models import Count, Manager, Q, QuerySet, Sum
from django.db.models.functions import Length

from analysis.features import ESTIMATED_FEATURES
from analysis.models import StudyLevels
from analysis.reports import format_run_title
from analysis.stats import data
from annotation.judging.slots import SKIP_LIMIT
from annotation.label_sets.loading import resolve_label_set
from annotation.models import Document, HitKind, HitStatus, Judgment, LabelSet, Pair, Run, Study, View
from annotation.models.labels import HUMAN_SET_NAME
from annotation.rankings import load_ranking
from annotation.sampling.waves import find_partly_sampled_queries
from annotation.text.tokens import compute_body_digest
from jobs.errors import InputError
from jobs.progress import Progress

_CHUNK_CHARACTERS = 4_000_000
_ROW_OVERHEAD = 1500  # added to each pair's characters, so that short texts also give bounded chunks
_DOCUMENTS_PER_STATEMENT = 2000
_JUDGMENT_FIELDS = ["pair_id", "member_id", "uts_label", "utsb_label", "benefit", "reason", "highlights"]
_JUDGMENT_FIELDS += ["marked_images", "views_used", "position", "seen_before", *data.TIME_COLUMNS]


def load_study(
    study: Study, uts: Run | None, utsb: Run | None, progress: Progress, label_name: str = ""
) -> data.Data:
    """Return the `Data` of `study`, with `uts` and `utsb` as the runs to score on the set `label_name`."""
    progress("Reading judgments")
    judgments = _to_dataframe(Judgment.objects.valid().filter(study=study), *_JUDGMENT_FIELDS)
    pairs = Pair.objects.filter(study=study, check_only=False)
    keys = _to_dataframe(pairs, pair_id="pk", query_id="query__key", doc_id="document__key")
    if keys.empty:
        raise InputError(f"The study {study.slug!r} has no pairs to report on. Import some first.")
    members = _to_dataframe(study.members, "excluded", "simulated", member_id="pk", assessor="pseudonym")
    runs = _load_runs(study)
    replicate = next((run for run in runs if uts and run.details.get("replicate_of") == uts.pk), None)
    label_set = resolve_label_set(study, label_name)
    return data.Data(
        _iter_pair_chunks(pairs, StudyLevels.objects.filter(study=study).first(), progress),
        judgments.merge(keys).merge(members),
        grades=[grade["name"] for grade in study.grades],
        uts=runs.get(uts) if uts else None,
        utsb=runs.get(utsb) if utsb else None,
        replicate=runs[replicate] if replicate else None,
        systems=[scores for run, scores in runs.items() if "replicate_of" not in run.details],
        reference=_load_labels(label_set) if label_set else None,
        reference_grades=label_set.grade_count if label_set else None,
        reference_title=label_set.title if label_set else "",
        read_bodies=_read_bodies,
        sampled_queries=find_partly_sampled_queries(study, HUMAN_SET_NAME),
        sampled_reference_queries=find_partly_sampled_queries(study, label_set.name) if label_set else (),
    )


def count_omitted(study: Study) -> dict[str, int]:
    """Count the judgments and pairs that the analysis omits, by reason."""
    is_study_work = Q(kind=HitKind.STUDY, pair__check_only=False)
    is_finished = Q(status=HitStatus.FINISHED)
    conditions = {
        "late judgments": is_study_work & is_finished & Q(late=True),
        "UTS labels whose HIT was never finished": is_study_work & Q(uts_label__isnull=False) & ~is_finished,
        "skips": is_study_work & Q(status=HitStatus.SKIPPED),
        "practice, qualification and gold judgments": ~is_study_work & is_finished,
    }
    aggregates = {f"n{index}": Count("pk", filter=q) for index, q in enumerate(conditions.values())}
    counts = Judgment.objects.filter(study=study).aggregate(**aggregates)
    check_counts = {"pairs that only test assessors": study.pairs.filter(check_only=True).count()}
    return dict(zip(conditions, counts.values(), strict=True)) | check_counts


def _to_dataframe(rows: QuerySet[Any] | Manager[Any], /, *fields: str, **renamed: str) -> pd.DataFrame:
    columns = renamed | {field: field for field in fields}
    return pd.DataFrame(list(rows.values_list(*columns.values())), columns=list(columns))


def _load_labels(label_set: LabelSet) -> pd.DataFrame:
    labels = label_set.labels.filter(view=View.UTSB)
    return _to_dataframe(labels, "grade", query_id="query_key", doc_id="doc_key")


def _split_by_size(rows: pd.DataFrame, max_size: int) -> Iterator[pd.DataFrame]:
    """Yield consecutive groups of rows. Without its first row, a group's `size` sums to under `max_size`."""
    return (group for _, group in rows.groupby(rows["size"].cumsum() // max_size))


def _iter_pair_chunks(
    pairs: QuerySet[Pair], bloom: StudyLevels | None, progress: Progress
) -> Iterator[pd.DataFrame]:
    """Yield the pairs of a few whole queries at a time, without their bodies."""
    text_length = Length("title") + Length("snippet") + Length("document__url") + Length("query__text")
    by_query = pairs.values("query").annotate(count=Count("pk"), size=Sum(text_length + _ROW_OVERHEAD))
    sizes = _to_dataframe(by_query.order_by("query"), "query", "count", "size")
    columns = {"query_id": "query__key", "query": "query__text", "doc_id": "document__key"}
    columns |= {"url": "document__url", "digest": "document__digest", "ruling": "adjudication__utsb_label"}
    columns |= {name: name for name in ["document_id", "title", "snippet", "rank", "skips"]}
    columns |= {name: f"query__{name}" for name in ESTIMATED_FEATURES}
    loaded_count = 0
    for queries in _split_by_size(sizes, _CHUNK_CHARACTERS):
        progress("Measuring pages", loaded_count, int(sizes["count"].sum()))
        rows = pairs.filter(query__in=queries["query"].tolist()).order_by("query", "document__key")
        chunk = _to_dataframe(rows, **columns)
        loaded_count += len(chunk)
        if bloom:
            chunk["query_bloom"] = [bloom.levels.get(compute_body_digest(text)) for text in chunk["query"]]
            chunk["page_bloom"] = [bloom.levels.get(body_digest) for body_digest in chunk["digest"]]
        yield chunk.assign(set_aside=chunk["skips"] >= SKIP_LIMIT)


def _read_bodies(chunk: pd.DataFrame) -> Iterator[tuple[str, list[int]]]:
    """Implement BodyReader, reading each document once and about _CHUNK_CHARACTERS at a time."""
    row_indexes = defaultdict(list)
    for index, document_id in enumerate(chunk["document_id"].tolist()):
        row_indexes[document_id].append(index)
    for document_ids in batched(row_indexes, _DOCUMENTS_PER_STATEMENT):
        documents = Document.stored.filter(pk__in=document_ids).exclude(digest="")
        sizes = _to_dataframe(documents.annotate(size=Length("body")), "pk", "size")
        for batch in _split_by_size(sizes, _CHUNK_CHARACTERS):
            bodies = Document.stored.filter(pk__in=batch["pk"].tolist()).values_list("pk", "body")
            for document_id, body in bodies:
                yield body, row_indexes[document_id]


def _load_scores(run: Run) -> pd.DataFrame:
    if run.view:
        return _to_dataframe(run.scores, "score", "tokens", "stop", query_id="query_key", doc_id="doc_key")
    rows = [(query, *result) for query, results in load_ranking(run).items() for result in results]
    return pd.DataFrame(rows, columns=["query_id", "doc_id", "score"]).assign(tokens=None, stop=None)


def _load_runs(study: Study) -> dict[Run, data.Run]:
    runs, names = {}, Counter[str]()
    for run in study.runs.filter(published=True).order_by("pk"):
        scores = _load_scores(run)
        name = format_run_title(run)
        names[name] += 1
        details = run.details | ({"fingerprint": run.fingerprint} if run.fingerprint else {})
        unique_name = name + f" ({names[name]})" * (names[name] > 1)
        runs[run] = data.Run(unique_name, scores, run.model, details, run.view, run.name)
    return runs
