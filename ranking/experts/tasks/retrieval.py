"""The job of `retrieve`: search a BEIR directory with each model, compare them, and pool the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from django.db.models import F

from annotation.formats import trec
from annotation.formats.beir import find_file
from annotation.formats.options import get_read_options
from annotation.importers.collections import import_collection
from annotation.label_sets.loading import select_labels
from annotation.models import Query, Study
from annotation.models.labels import DEFAULT_SET_NAME
from annotation.studies import find_or_draft_study
from annotation.text import bm25
from jobs.errors import InputError
from jobs.progress import Progress
from ranking.checkpoints import read_training_record
from ranking.config import get_model_name
from ranking.data.beir import BeirSplit, drop_own_documents, read_documents
from ranking.data.read_options import accept_read_options
from ranking.data.seen_queries import find_seen_queries
from ranking.experts import comparison
from ranking.experts.config import RETRIEVAL_MEASURES
from ranking.experts.embedding_config import TextRole
from ranking.experts.index import compute_corpus_stamp, open_index
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from ranking.experts.storage import get_index_directory
from ranking.hub import get_model_directory

BM25 = "bm25"


@dataclass(frozen=True)
class RetrievalConfig:
    depth: int
    prompts: dict[TextRole, str]
    index: str | None = None  # its directory
    skip_own_id: bool = True

    def search_corpus(
        self, model: str, corpus: Path, queries: dict[str, str], progress: Progress
    ) -> trec.Ranking:
        """Return the results, with one more than `depth` if the caller is to drop a query's own document."""
        depth = self.depth + self.skip_own_id
        if model == BM25:
            ranking = bm25.rank_documents(queries, read_documents(corpus, progress), depth)
        else:
            progress(f"Opening {get_model_name(model)}")
            retriever = Retriever.load_for_job(model, prompts=self.prompts)
            directory = Path(self.index or get_index_directory(corpus.parent.name, str(corpus)))
            documents, stamp = partial(read_documents, corpus), compute_corpus_stamp(corpus)
            with open_index(directory, corpus.name, documents, stamp, progress) as index:
                ranking = DenseSearcher(retriever, index, progress).search(queries, depth)
        return {query: trec.sort_by_score(dict(results)) for query, results in ranking.items()}


@accept_read_options
def run_retrieval(
    progress: Progress,
    *,
    collection: str,
    split: str,
    models: list[str],
    search: dict[str, Any],
    runs: Sequence[str] = (),
    out: str | None = None,
    allow_seen: bool = False,
    study: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Search with each of `models` and return the metrics. `study` has `slug`, `pool` and `own_queries`."""
    directory, target = Path(collection), find_or_draft_study(study["slug"]) if study else None
    grades: comparison.Grades = {}
    counts: dict[str, int] = {}
    if study and target and study["own_queries"]:
        corpus = find_file(directory, "corpus.jsonl")
        queries = dict(Query.objects.filter(study=target.pk or 0).exclude(text="").values_list("key", "text"))
        if not queries:
            raise InputError(f"The study {target.slug} has no queries to search for.")
        source: dict[str, Any] = {"documents": [corpus]}
        qrels = _read_own_id_grades(target)
    else:
        beir, source = BeirSplit(directory, split), {"beir": directory, "split": split}
        corpus, queries, qrels = beir.files.corpus, beir.queries, beir.grades
        grades, counts = _select_test_queries(beir, models, allow_seen)
    next(read_documents(corpus), None)  # opens the table, which applies --column
    get_read_options().check_columns_applied()

    options, own_id_queries = RetrievalConfig(**search), set[str]()
    rankings: dict[str, trec.Ranking] = {}
    for model in models:
        name = get_model_name(model) + f"-{len(rankings) + 1}" * (get_model_name(model) in rankings)
        ranking = options.search_corpus(model, corpus, queries, progress)
        filtered = drop_own_documents(ranking, qrels)
        own_id_queries |= {query for query in ranking if len(filtered[query]) < len(ranking[query])}
        ranking = filtered if options.skip_own_id else ranking
        rankings[name] = {query: results[: options.depth] for query, results in ranking.items()}
    for path, (name, ranking) in zip(runs, rankings.items(), strict=False):
        trec.write_run(Path(path), ranking, name)

    result: dict[str, Any] = {"queries": len(grades or queries), **counts}
    result["queries_that_found_their_own_id"] = len(own_id_queries)
    if grades:
        caption = f"{directory.name}, {len(grades):,} queries. Paired t-tests against the first row."
        rows = comparison.evaluate_runs(rankings, grades, RETRIEVAL_MEASURES, out, caption)
        result = {measure: rows[0][measure] for measure in RETRIEVAL_MEASURES} | result | {"models": rows}
    if study and target:
        summary = import_collection(target, progress, rankings=rankings, depth=study["pool"], **source)
        result["study"] = summary.counts | {"notes": summary.notes}
    return result


def _select_test_queries(
    beir: BeirSplit, models: list[str], allow_seen: bool
) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    """Return the grades of queries with a relevant document that no model has seen, and exclusion counts."""
    records = [
        read_training_record(get_model_directory(model, parts=True)) for model in models if model != BM25
    ]
    answerable = {query: judged for query, judged in beir.grades.items() if any(judged.values())}
    if not answerable:
        raise InputError(f"{beir.files.qrels.name}: no query has a relevant document.")
    train_ids, dev_ids = find_seen_queries(records, {query: beir.queries[query] for query in answerable})
    excluded_ids = set() if allow_seen else train_ids | dev_ids
    if not (kept := {query: judged for query, judged in answerable.items() if query not in excluded_ids}):
        raise InputError(
            f"{beir.files.qrels.name}: a model was trained on all of its queries, or chose its checkpoint by "
            "them. Give another --split, or --allow-seen to measure the fit."
        )
    return kept, {
        "queries_without_relevant": len(beir.grades) - len(answerable),
        "queries_seen_in_training": len(train_ids),
        "queries_seen_in_dev": len(dev_ids),
    }


def _read_own_id_grades(study: Study) -> comparison.Grades:
    """Return the reference grades of the pairs in `study` whose query and document share an id."""
    labels = select_labels(study).filter(label_set__name=DEFAULT_SET_NAME, query_key=F("doc_key"))
    return {key: {key: grade} for key, grade in labels.values_list("query_key", "grade")}
