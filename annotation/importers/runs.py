"""Import runs, so that their systems can be compared on the study's labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched, chain, count, islice
from operator import itemgetter
from pathlib import Path

from django.db.models import QuerySet

from annotation.formats import trec
from annotation.formats.errors import format_count, format_list
from annotation.formats.query_ids import describe_matches, describe_no_match, match_query_ids
from annotation.formats.runs import read_run
from annotation.importers.pair_keys import PairResolver, load_pair_keys, load_query_texts, map_escaped_ids
from annotation.importers.reference_labels import LabelSetImport, ParsedQrels
from annotation.importers.spool import Spool, open_spool
from annotation.importers.staging import StagedImport, stage_import
from annotation.importers.summary import ImportSummary
from annotation.models import Label, LabelSet, Pair, Run, Study
from annotation.models.labels import DEFAULT_SET_NAME
from annotation.models.runs import RankedList
from annotation.rankings import Results, compute_fingerprint, pack_results
from annotation.wording import MAX_GRADES, MIN_GRADES, default_grades
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

_CHUNK_RESULTS = 100_000  # per transaction


class RunPool:
    """Runs restricted to a study's queries, and their pool. Only one run at a time is in memory."""

    def __init__(
        self,
        spool: Spool,
        study: Study,
        queries: Mapping[str, str],
        depth: int = 0,
        *,
        keep_unknown: bool = False,
    ) -> None:
        """`queries` holds each topic's text by its id. `keep_unknown` keeps a run's other queries too."""
        self._keep_unknown = keep_unknown
        self.spool, self._queries, self._depth = spool, queries, depth
        self._resolver, self._escaped_ids = PairResolver(study, queries), map_escaped_ids(study)
        self.entries: list[tuple[str, str, int]] = []  # name, fingerprint and spool offset
        self.pool: dict[str, dict[str, int]] = {}  # by query, the best rank of each document within `depth`
        self.notes: list[str] = []

    def read_file(self, path: Path, progress: Progress, order_by: str) -> trec.Ranking:
        """Return the run in `path` under the topics' ids."""
        ranking = read_run(path, progress, order_by=order_by, resolve_pair=self._resolver.resolve_pair)
        matches = match_query_ids(ranking, self._queries)
        unknown = [self._resolver.describe_query(query) for query in ranking if query not in matches]
        if not matches:
            raise InputError(describe_no_match(path.name, unknown, self._queries))
        self.notes += describe_matches(path.name, matches)
        if self._keep_unknown:
            matches = {query: query for query in ranking} | matches
        elif unknown:
            topics = format_count(len(unknown), "unknown topic")
            self.notes.append(f"{path.name}: {topics} left out: {format_list(unknown)}.")
        return {
            matches[query]: self._unescape_ids(results)
            for query, results in ranking.items()
            if query in matches
        }

    def _unescape_ids(self, results: Results) -> Results:
        if not self._escaped_ids:
            return results
        return [(self._escaped_ids.get(doc, doc), score) for doc, score in results]

    def drop_own_documents(self, name: str, ranking: trec.Ranking, is_own: Callable[[str], bool]) -> None:
        """Remove from `ranking` each result that has its query's id, if `is_own` holds for that id."""
        query_ids = [key for key in ranking if any(doc == key for doc, _ in ranking[key]) and is_own(key)]
        for query in query_ids:
            ranking[query] = [result for result in ranking[query] if result[0] != query]
        if query_ids:
            note = f"the query's own document was left out for {format_count(len(query_ids), 'topic')}"
            self.notes.append(f"{name}: {note}, as in BEIR. --keep-own-id keeps it.")

    def keeps_query(self, query_key: str) -> bool:
        """Return whether a run's results for `query_key` are stored."""
        return self._keep_unknown or query_key in self._queries

    def add(self, name: str, ranking: trec.Ranking) -> None:
        """Spool `ranking` as the run `name`, and add its top results to the pool."""
        ranking = {
            query: results for query, results in ranking.items() if results and self.keeps_query(query)
        }
        for query in sorted(ranking):
            pooled = self.pool.setdefault(query, {})
            for rank, (document, _) in enumerate(ranking[query][: self._depth], 1):
                pooled[document] = min(rank, pooled.get(document, rank))
        packed_lists = [pack_results(query, results) for query, results in ranking.items()]
        self.entries.append((name, compute_fingerprint(packed_lists), self.spool.put(packed_lists)))


class RunImport:
    def __init__(self, staging: StagedImport, runs: RunPool, *, adds_pairs: bool = False) -> None:
        """`adds_pairs` says that the same import writes the pairs of the runs' pool."""
        self._staging, self._spool = staging, runs.spool
        stored_runs = Run.objects.filter(study=staging.study.pk or 0)
        fingerprints = dict(stored_runs.values_list("name", "fingerprint"))
        self._new, notes = [], list(runs.notes)
        self._pooled_runs = stored_runs.filter(
            name__in=[name for name, *_ in runs.entries if adds_pairs], view=""
        )
        for requested_name, fingerprint, offset in runs.entries:
            if fingerprints.get(requested_name, fingerprint) != fingerprint and (
                _compute_kept_fingerprint(stored_runs.filter(name=requested_name, published=True), runs)
                == fingerprint
            ):
                continue  # the same run, of which this import keeps fewer topics
            names = (requested_name if number == 1 else f"{requested_name}-{number}" for number in count(1))
            name = next(name for name in names if fingerprints.get(name, fingerprint) == fingerprint)
            if name not in fingerprints:
                fingerprints[name] = fingerprint
                self._new.append((name, fingerprint, offset))
            if name != requested_name:
                notes.append(f"Another run is named {requested_name}, so this one is {name}.")
        if self._new:
            notes.append(f"New runs: {format_list(name for name, *_ in self._new)}.")
        self.has_work = bool(self._new) or self._pooled_runs.exists()
        self.summary = ImportSummary({"new_runs": len(self._new)}, notes)

    def write(self) -> None:
        staging = self._staging
        for run in self._pooled_runs:  # so that the pairs' ranks are not taken for a search engine's order
            run.details["pool_batches"] = [*run.details.get("pool_batches", []), staging.batch.pk]
            run.save(update_fields=["details"])
        for name, fingerprint, offset in self._new:
            details = {"batch": staging.batch.pk}
            run = Run.objects.create(study=staging.study, name=name, fingerprint=fingerprint, details=details)
            packed_lists = self._spool.get(offset)
            lists_per_chunk = max(_CHUNK_RESULTS // max((row["size"] for row in packed_lists), default=1), 1)
            for chunk in batched(packed_lists, lists_per_chunk):
                staging.insert_rows(RankedList, ({"run_id": run.pk} | row for row in chunk), len(chunk))

    def publish(self) -> None:
        runs = Run.objects.filter(study=self._staging.study, details__batch=self._staging.batch.pk)
        runs.update(published=True)


def _compute_kept_fingerprint(runs: QuerySet[Run], pool: RunPool) -> str:
    """Return the fingerprint of `runs`, restricted to the queries that `pool` keeps."""
    rows = RankedList.objects.filter(run__in=runs).values("query_key", "doc_keys", "scores")
    return compute_fingerprint([row for row in rows.iterator() if pool.keeps_query(row["query_key"])])


def get_run_name(path: Path) -> str:
    """Return the file name without its run and compression extensions."""
    return re.sub(r"(?i)(?<=.)(\.(run|txt|trec|tsv|csv|xlsx|jsonl?|res|gz))+$", "", path.name)


def import_runs(
    study: Study,
    progress: Progress = ignore_progress,
    *,
    runs: Sequence[Path],
    qrels: Path | None = None,
    qrels_grades: int | None = None,
    order_by: str = "",
    keep_own_id: bool = False,
    preview: bool = False,
) -> ImportSummary:
    """Store runs without adding their documents to the pool, and return the summary.

    `qrels` go into the default label set in the same import. With them the study needs no queries or
    documents, and may be unsaved.
    """
    labels = _read_qrels(study, qrels, progress) if qrels else None
    has_pairs = Pair.objects.filter(study=study.pk or 0).exists()
    if labels and not has_pairs:
        qrels_grades = qrels_grades or _infer_grade_count(study, labels)
        if study.pk is None and MIN_GRADES <= qrels_grades <= MAX_GRADES:
            study.grades = default_grades(qrels_grades)
    known_documents = _load_known_documents(study, labels)
    queries = dict.fromkeys(known_documents, "") | load_query_texts(study)
    if not queries:
        raise InputError(f"Study {study.slug} has no queries or labels to score runs on. Give --qrels too.")
    with open_spool() as spool:
        # Later qrels can label more topics, and a run must not score 0 on those that its file had.
        pool = RunPool(spool, study, queries, keep_unknown=not has_pairs)
        for file in runs:
            ranking = pool.read_file(file, progress, order_by)
            # With no corpus to compare texts in, only a systematic match shows that queries are documents.
            first_count = sum(results[0][0] == query for query, results in ranking.items())
            if not keep_own_id and first_count * 2 > len(ranking):
                pool.drop_own_documents(file.name, ranking, lambda key: key not in known_documents[key])
            pool.notes += _describe_coverage(file.name, ranking, known_documents, queries)
            pool.add(get_run_name(file), ranking)
        source = format_list(file.name for file in ([qrels, *runs] if qrels else runs))
        with stage_import(study, source, progress) as staging:
            label_parts = (
                [LabelSetImport(staging, labels, qrels_grades, option="--qrels-grades")] if labels else []
            )
            summary = staging.commit_parts([*label_parts, RunImport(staging, pool)], preview=preview)
            for part in [] if preview else label_parts:
                part.recount_slots()
            return summary


def _read_qrels(study: Study, path: Path, progress: Progress) -> ParsedQrels:
    table, rows = trec.open_label_file(path, progress)
    if {"assessor", "uts_label"} & set(table.matched_titles):
        raise InputError(f"{path.name}: it holds assessors' judgments, not qrels. Import it as labels first.")
    qrels = ParsedQrels(study, rows, path.name)
    qrels.match_study(study, skip_unknown=False)
    return qrels


def _infer_grade_count(study: Study, qrels: ParsedQrels) -> int:
    """Return the scale of qrels for a study without pairs, whose own scale no judgment is on."""
    stored = LabelSet.objects.filter(study=study.pk or 0, name=DEFAULT_SET_NAME).first()
    if stored or qrels.uses_grade_names:
        return stored.grade_count if stored else len(study.grades)
    return max(qrels.top[0] + 1, 2)


def _load_known_documents(study: Study, qrels: ParsedQrels | None) -> defaultdict[str, set[str]]:
    """Return by query id the documents that have a pair or a label."""
    labels = Label.objects.filter(label_set__study=study.pk or 0).values_list("query_key", "doc_key")
    documents = defaultdict[str, set[str]](set)
    for query_key, doc_key in chain(load_pair_keys(study), labels, qrels.grades if qrels else ()):
        documents[query_key].add(doc_key)
    return documents


def _describe_coverage(
    file_name: str, ranking: trec.Ranking, known_documents: Mapping[str, set[str]], queries: Iterable[str]
) -> list[str]:
    """Return notes on the results and topics that the run shares with the study. It must share a result."""
    known_count = sum(
        len(known_documents[query].intersection(map(itemgetter(0), results)))
        for query, results in ranking.items()
    )
    if not known_count:
        examples = format_list(doc for doc, _ in islice(chain.from_iterable(ranking.values()), 10))
        raise InputError(
            f"{file_name}: none of its results is in the study, so it would score 0. Check its "
            f"document ids ({examples}), or pool it with import_collection."
        )
    total = format_count(sum(map(len, ranking.values())), "result")
    notes = [f"{file_name}: {known_count:,} of {total} kept are among the study's pairs or labels."]
    if missing := [query for query in queries if query not in ranking]:
        notes.append(
            f"{file_name} has no results for {format_count(len(missing), 'topic')}: {format_list(missing)}."
        )
    return notes
