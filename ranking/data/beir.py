"""Reads a BEIR directory for the model code, in the same way as an import does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from annotation.formats import corpora, values
from annotation.formats.beir import find_beir_files
from annotation.formats.columns import DOC_ID_ALIASES, LABEL_ALIASES, QUERY_ID_ALIASES
from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.query_ids import match_query_ids
from annotation.formats.tables import Table
from annotation.formats.trec import Ranking
from annotation.text import bm25
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.config import MAX_CHARACTERS
from ranking.data.topics import Candidate, LabelledTopic

BM25_DEPTH = 100


class BeirSplit:
    """One split's queries and grades. The corpus stays on disk."""

    def __init__(self, directory: Path, split: str) -> None:
        self.files = files = find_beir_files(directory, split)
        grades = _read_grades(files.qrels)
        rows = corpora.index_topics(corpora.read_topics(files.queries))
        query_ids = match_query_ids(grades, rows)
        if unknown := sorted(grades.keys() - query_ids.keys()):
            query_id = quote_value(unknown[0])
            raise InputError(f"{files.qrels.name}: query {query_id} is not in {files.queries.name}.")
        self.grades = {query_ids[key]: judged for key, judged in grades.items()}
        self.queries = {key: values.parse_text(rows[key], "query") for key in rows if key in self.grades}


def read_documents(corpus: Path, progress: Progress = ignore_progress) -> Iterator[tuple[str, str]]:
    """Yield the id and searchable text of each document in `corpus`."""
    return corpora.extract_search_texts(corpora.read_documents([corpus], progress))


def drop_own_documents(ranking: Ranking, grades: Mapping[str, Mapping[str, float]]) -> Ranking:
    """Drop each result that has its query's id, as BEIR does, unless `grades` has it as relevant."""
    return {
        query: [(doc, score) for doc, score in results if doc != query or grades.get(query, {}).get(doc)]
        for query, results in ranking.items()
    }


def read_beir_topics(
    directory: Path, split: str, progress: Progress, *, keep_own_id: bool = False
) -> list[LabelledTopic]:
    """Return topics whose candidates are BM25's top results. Unjudged ones are not relevant."""
    beir = BeirSplit(directory, split)
    queries, grades = beir.queries, beir.grades
    documents = partial(read_documents, beir.files.corpus, progress)
    ranking = bm25.rank_documents(queries, documents(), BM25_DEPTH + 1)
    if not keep_own_id:
        ranking = drop_own_documents(ranking, grades)
    retrieved = {query: dict(results[:BM25_DEPTH]) for query, results in ranking.items()}
    doc_ids = {doc for query in queries for doc in (query, *retrieved[query], *grades[query])}
    texts = {key: text[:MAX_CHARACTERS] for key, text in documents() if key in doc_ids}
    topics = []
    for key, query in queries.items():
        candidates = [Candidate(doc, texts[doc], grades[key].get(doc, 0)) for doc in retrieved[key]]
        # Some collections judge documents that their corpus lacks. They still count against a ranking.
        missed_ids = [doc for doc, grade in grades[key].items() if grade and doc not in retrieved[key]]
        missed = [Candidate(doc, texts.get(doc, ""), grades[key][doc]) for doc in missed_ids]
        own_text = "" if keep_own_id or grades[key].get(key) else texts.get(key, "")
        topics.append(LabelledTopic(key, query, candidates, missed, own_text))
    return topics


def _read_grades(qrels: Path) -> dict[str, dict[str, int]]:
    names = {"query_id": QUERY_ID_ALIASES, "doc_id": DOC_ID_ALIASES, "score": ["label", *LABEL_ALIASES]}
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    errors = ErrorCollector()
    for row in errors.iterate(Table(qrels, names, list(names), headerless=list(names))):
        try:
            if (grade := values.parse_integer(row, "score", minimum=-100)) is None:
                raise InputError("score is empty.")
            judged, document = grades[values.parse_id(row, "query_id")], values.parse_id(row, "doc_id")
            if judged.setdefault(document, max(0, grade)) != max(0, grade):
                raise InputError(f"document {quote_value(document)} has two grades for this query.")
        except InputError as error:
            errors.add(row.location, error)
    return dict(grades)
