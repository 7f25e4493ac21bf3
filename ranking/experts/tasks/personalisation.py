"""The job of `personalise`: tune on dev, re-rank each user's queries, and test the gain."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from annotation.formats import beir, trec
from annotation.formats.options import get_read_options
from annotation.formats.runs import read_run
from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress
from ranking.checkpoints import read_training_record
from ranking.data.beir import read_documents
from ranking.data.read_options import accept_read_options
from ranking.data.seen_queries import find_seen_queries
from ranking.data.topics import hash_query
from ranking.experts import comparison, expertise
from ranking.experts.config import PERSONALISATION_MEASURES
from ranking.experts.expertise import BlendParameters
from ranking.experts.index import compute_corpus_stamp, open_index
from ranking.experts.personaliser import Personaliser
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from ranking.experts.storage import get_index_directory
from ranking.experts.user_queries import UserQuery, read_stated_levels, read_user_queries, set_candidates
from ranking.hub import get_model_directory

_DEV_FILE, _TEST_FILE = "val/queries.jsonl", "test/queries.jsonl"


@accept_read_options
def run_personalisation(
    progress: Progress,
    *,
    collection: str,
    model: str,
    first_stage: str | None = None,
    order_by: str = "",
    rescore: bool = False,
    stated: str | None = None,
    weight: float | None = None,
    near: float | None = None,
    index: str | None = None,
    run: str | None = None,
    out: str | None = None,
    allow_seen: bool = False,
) -> dict[str, Any]:
    """Re-rank the test queries and return the metrics. `weight` and `near` are tuned if None."""
    directory, tuned = Path(collection), weight is None or near is None
    corpus = beir.find_file(directory, "collection.jsonl")
    read_split = partial(read_user_queries, progress=progress, with_bm25=not first_stage)
    test = read_split(beir.find_file(directory, _TEST_FILE))
    dev = read_split(beir.find_file(directory, _DEV_FILE)) if tuned or (directory / "val").is_dir() else []
    if first_stage:
        set_candidates(dev + test, read_run(Path(first_stage), progress, order_by=order_by))
    test_keys = {(query.user, hash_query(query.text)) for query in test}
    dev_queries = [
        query for query in dev if query.relevant and (query.user, hash_query(query.text)) not in test_keys
    ]
    if tuned and not dev_queries:
        raise InputError(
            f"{_DEV_FILE} has no query of its own with rel_doc_ids to tune on. Give --weight and --near."
        )
    statements = read_stated_levels(Path(stated)) if stated else None
    if statements and statements.keys().isdisjoint(query.user for query in test):
        raise InputError(f"{Path(stated or '').name} has none of the users in {_TEST_FILE}.")
    next(read_documents(corpus), None)  # opens the table, which applies --column
    get_read_options().check_columns_applied()
    records = [read_training_record(get_model_directory(model, parts=True))]
    judged = [query for query in test if query.relevant]
    train_ids, dev_ids = find_seen_queries(records, {query.id: query.text for query in judged})
    excluded_ids = set() if allow_seen else train_ids | dev_ids

    progress("Opening the model")
    retriever = Retriever.load_for_job(model)
    retriever.require_gate()
    # A benchmark has millions of documents, and only those that its queries mention are encoded.
    document_ids = {key for query in dev + test for key in (*query.candidates, *query.history)}
    stamp = hash_content(compute_corpus_stamp(corpus), document_ids)

    def read_mentioned_documents() -> Iterator[tuple[str, str]]:
        return (document for document in read_documents(corpus) if document[0] in document_ids)

    index_directory = Path(index) if index else get_index_directory(directory.name, str(corpus))
    with open_index(index_directory, corpus.name, read_mentioned_documents, stamp, progress) as vector_index:
        searcher = DenseSearcher(retriever, vector_index, progress)
        personaliser = Personaliser(searcher, statements, rescore=rescore)
        cases = personaliser.build_cases(test)
        parameters, dev_score = BlendParameters(weight or 0, near or 0), None
        if tuned:
            relevant = [query.relevant for query in dev_queries]
            labelled = list(zip(personaliser.build_cases(dev_queries), relevant, strict=True))
            progress("Tuning on dev")
            weights = expertise.WEIGHT_GRID if weight is None else [weight]
            thresholds = expertise.THRESHOLD_GRID if near is None else [near]
            parameters, dev_score = expertise.tune_parameters(labelled, weights, thresholds)

    rankings = {
        name: {query.id: case.rank_candidates(variant) for query, case in zip(test, cases, strict=True)}
        for name, variant in [("plain", parameters._replace(weight=0)), ("personalised", parameters)]
    }
    if run:
        trec.write_run(Path(run), rankings["personalised"], "personalised")
    result: dict[str, Any] = {"queries": len(test)}
    result["queries_without_expertise"] = sum(
        case.estimate_user_level(parameters.near) is None for case in cases
    )
    result |= parameters._asdict()
    result["dev"] = {"queries": len(dev_queries), expertise.TUNING_MEASURE: dev_score} if tuned else None
    result |= {"queries_seen_in_training": len(train_ids), "queries_seen_in_dev": len(dev_ids)}
    measured = [query for query in judged if query.id not in excluded_ids]
    return _evaluate_rankings(measured, rankings, out) | result if measured else result


def _evaluate_rankings(
    queries: list[UserQuery], rankings: dict[str, trec.Ranking], out: str | None
) -> dict[str, Any]:
    grades = {query.id: dict.fromkeys(query.relevant, 1) for query in queries}
    # Neither one user's queries nor those with the same words are independent.
    clusters = pd.DataFrame({"query_id": hash_query(query.text), "assessor": query.user} for query in queries)
    caption = (
        f"Personalised re-ranking of {len(queries):,} queries. Tests are clustered by query and by user."
    )
    rows = comparison.evaluate_runs(rankings, grades, PERSONALISATION_MEASURES, out, caption, clusters)
    means = {measure: rows[1][measure] for measure in PERSONALISATION_MEASURES}
    return means | {"queries_measured": len(queries), "models": rows}
