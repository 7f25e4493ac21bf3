"""Import a test collection: topics, runs pooled to a depth, and the pooled documents."""

import tempfile
from collections import Counter
from collections.abc import Iterator, KeysView, Mapping, Sequence
from pathlib import Path

from annotation.formats import corpora, limits, trec
from annotation.formats.beir import find_beir_files, unzip_beir
from annotation.formats.errors import format_list
from annotation.formats.query_ids import escape_id
from annotation.formats.tables import Row
from annotation.importers.collection_sources import SourceCollection, load_beir, load_files, load_ir_dataset
from annotation.importers.pair_rows import ParsedPairs
from annotation.importers.pairs import PairImport
from annotation.importers.reference_labels import LabelSetImport
from annotation.importers.runs import RunImport, RunPool, get_run_name
from annotation.importers.spool import open_spool
from annotation.importers.staging import ImportPart, stage_import
from annotation.importers.summary import ImportSummary
from annotation.models import Pair, Study
from annotation.text.tokens import normalise_text
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

DEFAULT_POOL_DEPTH, MAX_POOL_DEPTH = 10, 1000
_BM25_DEPTH = 100  # of the stored run, so that measures with deeper cut-offs can be computed


def import_collection(
    study: Study,
    progress: Progress = ignore_progress,
    *,
    topics: Path | None = None,
    documents: Sequence[Path] = (),
    qrels: Path | None = None,
    beir: Path | None = None,
    split: str = "test",
    ir_dataset: str = "",
    runs: Sequence[Path] = (),
    rankings: Mapping[str, trec.Ranking] | None = None,
    depth: int = DEFAULT_POOL_DEPTH,
    qrels_grades: int | None = None,
    order_by: str = "",
    keep_own_id: bool = False,
    preview: bool = False,
) -> ImportSummary:
    """Pool `runs` (files) and `rankings` (by name, unfiltered), or else a BM25 run, into pairs."""
    if sum(map(bool, [topics or documents or qrels, beir, ir_dataset])) != 1:
        raise InputError("Give one collection: topics and documents, a BEIR directory, or --ir-dataset.")
    if not 1 <= depth <= MAX_POOL_DEPTH:
        raise InputError(f"--depth must be from 1 to {MAX_POOL_DEPTH:,}; got {depth}.")
    with tempfile.TemporaryDirectory() as directory, open_spool() as spool:
        if ir_dataset:
            collection = load_ir_dataset(study, ir_dataset, progress)
        elif beir:
            unzipped = beir.is_file() and unzip_beir(beir, split, Path(directory))
            collection = load_beir(study, beir.name, unzipped or find_beir_files(beir, split), progress)
        else:
            collection = load_files(study, topics, documents, qrels, progress)
        if qrels_grades is not None:
            collection.grades = qrels_grades
        pooled_runs = RunPool(spool, study, collection.get_query_texts(), depth)

        for path in runs:
            ranking = collection.drop_excluded(pooled_runs.read_file(path, progress, order_by))
            if not keep_own_id:
                pooled_runs.drop_own_documents(path.name, ranking, collection.is_own_document)
            pooled_runs.add(get_run_name(path), ranking)
        for name, ranking in (rankings or {}).items():
            pooled_runs.add(name, ranking)
        if not (runs or rankings):
            _add_bm25_run(collection, pooled_runs, max(depth, _BM25_DEPTH), keep_own_id)
        return _store_pool(study, collection, pooled_runs, progress, preview)


def _add_bm25_run(collection: SourceCollection, runs: RunPool, depth: int, keep_own_id: bool) -> None:
    from annotation.text import bm25

    if not collection.corpus:
        raise InputError("With no run to pool, there must be documents to search.")
    # Search deeper by as many results as one query can lose.
    extra_depth = 1 + max(Counter(query for query, _ in collection.excluded_pairs).values(), default=0)
    documents = corpora.extract_search_texts(collection.corpus(None))
    queries = collection.get_query_texts()
    ranking = collection.drop_excluded(bm25.rank_documents(queries, documents, depth + extra_depth))
    if not keep_own_id:
        runs.drop_own_documents("bm25", ranking, collection.is_own_document)
    runs.add("bm25", {query: trec.sort_by_score(dict(results[:depth])) for query, results in ranking.items()})


def _store_pool(
    study: Study, collection: SourceCollection, runs: RunPool, progress: Progress, preview: bool
) -> ImportSummary:
    if not (size := sum(map(len, runs.pool.values()))):
        raise InputError(f"{collection.name}: no document matches any of the topics.")
    if size > limits.MAX_PAIRS:
        raise InputError(f"The pool has {size:,} pairs; the limit is {limits.MAX_PAIRS:,}. Lower --depth.")
    # A pair's rank comes from one system, so a pool of several runs has none.
    has_ranks = len(runs.entries) == 1 and not Pair.objects.filter(study=study.pk or 0).exists()
    parsed = ParsedPairs(runs.spool)
    parsed.add_rows(_make_pair_rows(collection, runs, has_ranks))
    if collection.corpus:
        parsed.add_corpus(_select_documents(collection.corpus, parsed.documents.keys()))
    with stage_import(study, collection.name, progress) as staging:
        pairs = PairImport(staging, parsed)
        parts: list[ImportPart] = [pairs, RunImport(staging, runs, adds_pairs=pairs.has_work)]
        if qrels := collection.qrels:
            grades, option = collection.grades, "--qrels-grades"
            labels = LabelSetImport(staging, qrels, grades, new_pairs=parsed.pairs, option=option)
            parts.append(labels)
        summary = staging.commit_parts(parts, preview=preview)
        if qrels and not preview:
            labels.recount_slots()
    summary.notes += collection.notes
    if qrels and not summary.counts["reference_labels_on_a_pair"]:
        summary.notes.append(
            f"No label in {qrels.name} is on a pooled pair. Compare its document ids "
            f"({format_list(dict.fromkeys(doc for _, doc in qrels.grades), 3)}) with the pool's "
            f"({format_list(parsed.documents, 3)})."
        )
    unpooled = [key for key in collection.topics if not runs.pool.get(key)]
    summary.add_count_note(len(unpooled), "topic", f"without results left out: {format_list(unpooled)}")
    return summary


def _select_documents(corpus: corpora.Corpus, doc_ids: KeysView[str]) -> Iterator[Row]:
    """Yield the rows of `corpus`, with `%20` in an id where `doc_ids` has it. Require one of `doc_ids`."""
    other_ids: list[str] = []
    has_match = False
    for row in corpus(doc_ids):
        key = row["doc_id"].strip()
        if " " in key and key not in doc_ids and escape_id(key) in doc_ids:
            key = row["doc_id"] = escape_id(key)
        if not has_match and not (has_match := normalise_text(key) in doc_ids) and len(other_ids) < 3:
            other_ids.append(key)
        yield row
    if not has_match:
        hint = f" ({format_list(other_ids)}). If another column holds their ids, give --column doc_id=SOURCE"
        message = f"None of the pooled documents ({format_list(doc_ids, 3)}) is in the corpus"
        raise InputError(f"{message}{hint if other_ids else ''}.")


def _make_pair_rows(collection: SourceCollection, runs: RunPool, has_ranks: bool) -> Iterator[Row]:
    for key, topic in collection.topics.items():
        for document, rank in sorted(runs.pool.get(key, {}).items(), key=lambda pooled: pooled[1]):
            yield Row(topic.location, topic | {"doc_id": document, "rank": str(rank) if has_ranks else ""})
