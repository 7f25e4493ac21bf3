"""Load a test collection's topics and qrels from files, a BEIR directory or ir_datasets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from annotation.formats import beir, corpora
from annotation.formats.errors import format_count, format_list
from annotation.formats.ir_dataset import IrDataset
from annotation.formats.query_ids import describe_matches, describe_no_match, match_query_ids
from annotation.formats.tables import Row
from annotation.formats.trec import Ranking, open_label_file
from annotation.formats.values import parse_text
from annotation.importers.pair_keys import load_query_texts
from annotation.importers.pair_rows import make_query_id
from annotation.importers.reference_labels import ParsedQrels
from annotation.models import Study
from annotation.text.tokens import normalise_text
from jobs.errors import InputError
from jobs.progress import Progress


@dataclass
class SourceCollection:
    name: str
    topics: dict[str, Row]
    corpus: corpora.Corpus | None
    qrels: ParsedQrels | None = None
    grades: int | None = None  # the scale of the qrels, if the collection defines it
    is_beir: bool = False
    excluded_pairs: set[tuple[str, str]] = field(default_factory=set)  # removed from every run
    notes: list[str] = field(default_factory=list)

    def get_query_texts(self) -> dict[str, str]:
        """Return each topic's query by its id."""
        return {key: parse_text(topic, "query") for key, topic in self.topics.items()}

    def drop_excluded(self, ranking: Ranking) -> Ranking:
        """Return `ranking` without `excluded_pairs`."""
        if not self.excluded_pairs:
            return ranking
        return {
            query: [result for result in results if (query, result[0]) not in self.excluded_pairs]
            for query, results in ranking.items()
        }

    def is_own_document(self, query_id: str) -> bool:
        """Return whether the document with a query's id is that query itself, as in ArguAna.

        It must not be judged relevant. Outside BEIR, where queries and documents may both be numbered from 1,
        it must have the query's text too.
        """
        is_relevant = self.qrels and self.qrels.grades.get((query_id, query_id))
        return not is_relevant and (self.is_beir or query_id in self._ids_with_same_text)

    @cached_property
    def _ids_with_same_text(self) -> set[str]:
        queries = self.get_query_texts()
        return {
            key
            for row in (self.corpus(queries) if self.corpus else ())
            if (key := row["doc_id"].strip()) in queries
            and normalise_text(row.get("body", "")).split() == queries[key].split()
        }


def load_files(
    study: Study, topics: Path | None, documents: Sequence[Path], qrels: Path | None, progress: Progress
) -> SourceCollection:
    """Return the collection in these files. Without `topics`, the study's queries are the topics."""
    name = format_list(path.name for path in [topics, *documents, qrels] if path)
    corpus = (lambda _: corpora.read_documents(documents, progress)) if documents else None
    collection = SourceCollection(name, {}, corpus)
    if topics:
        _set_topics(study, collection, corpora.read_topics(topics, progress))
    else:
        collection.topics = {
            key: Row(f"study {study.slug}", {"query_id": key, "query": text})
            for key, text in load_query_texts(study).items()
            if text
        }
    if not collection.topics:
        raise InputError("The study has no queries yet, so it needs a file of topics.")
    if qrels:
        _set_qrels(study, collection, open_label_file(qrels, progress)[1], qrels.name)
    return collection


def load_beir(study: Study, name: str, files: beir.BeirFiles, progress: Progress) -> SourceCollection:
    """Return one BEIR split. One file holds the queries of all splits, so the qrels select them."""
    collection = load_files(study, files.queries, [files.corpus], files.qrels, progress)
    assert collection.qrels
    judged = {query for query, _ in collection.qrels.grades}
    if unjudged_count := len(collection.topics.keys() - judged):
        collection.notes.append(
            f"{format_count(unjudged_count, 'topic')} outside this split's qrels left out."
        )
    collection.topics = {key: topic for key, topic in collection.topics.items() if key in judged}
    collection.name, collection.is_beir = name, True
    collection.grades = max(collection.qrels.top[0] + 1, 2)
    return collection


def load_ir_dataset(study: Study, name: str, progress: Progress) -> SourceCollection:
    """Return the collection that ir_datasets registers as `name`."""
    dataset = IrDataset(name, progress)
    is_beir = name.startswith(("beir/", "nano-beir/"))
    collection = SourceCollection(name, {}, dataset.read_documents, is_beir=is_beir)
    _set_topics(study, collection, dataset.read_topics())
    collection.notes.append(f"{name} has {format_count(len(collection.topics), 'topic')}.")
    if dataset.has_qrels:
        qrels = _set_qrels(study, collection, dataset.read_qrels(), name)
        collection.grades = max(dataset.top_grade, qrels.top[0], 1) + 1
        collection.excluded_pairs = dataset.excluded_pairs
    if collection.excluded_pairs:
        pairs = format_count(len(collection.excluded_pairs), "pair")
        collection.notes.append(f"{pairs} that {name} excludes from evaluation left out of the runs.")
    return collection


def _set_topics(study: Study, collection: SourceCollection, rows: Iterable[Row]) -> None:
    """Set the topics. Each takes the id of a stored query with its text, if the ids match or it has none."""
    stored_texts = load_query_texts(study)
    stored_ids = {text: key for key, text in stored_texts.items()}

    def add_missing_id(row: Row) -> Row:
        if "query_id" not in row:
            text = parse_text(row, "query")
            row["query_id"] = stored_ids.get(text) or make_query_id(text)
        return row

    topics = corpora.index_topics(map(add_missing_id, rows))
    matches = {
        key: stored_key
        for key, stored_key in match_query_ids(topics, stored_texts).items()
        if stored_texts[stored_key] in ("", parse_text(topics[key], "query"))
    }
    collection.notes += describe_matches(collection.name, matches)
    for key, topic in topics.items():
        topic["query_id"] = matches.get(key, key)
        collection.topics[topic["query_id"]] = topic


def _set_qrels(study: Study, collection: SourceCollection, rows: Iterable[Row], name: str) -> ParsedQrels:
    """Read the qrels under the topics' ids. Raise InputError if they match no topic."""
    qrels = collection.qrels = ParsedQrels(study, rows, name, queries=collection.get_query_texts())
    query_ids = dict.fromkeys(query for query, _ in qrels.grades)
    if not (matches := qrels.rename_queries(collection.topics)):
        raise InputError(describe_no_match(name, query_ids, collection.topics))
    collection.notes += describe_matches(name, matches)
    if unknown := [query for query in query_ids if query not in matches]:
        topics = format_count(len(unknown), "unknown topic")
        collection.notes.append(f"{name} also has labels for {topics}: {format_list(unknown)}.")
    return qrels
