"""The jobs that run a Bloom retriever on a study: searching its pages, and predicting their levels."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import Any

from django.db.models.functions import Length

from analysis.models import StudyLevels
from annotation.formats.writers import batch_by_size
from annotation.models import Document, Study
from annotation.text.fields import format_fields
from annotation.text.hashing import hash_content
from annotation.text.tokens import compute_body_digest
from jobs import attempts
from jobs.progress import Progress
from ranking.config import get_model_name
from ranking.data.study_pairs import get_ranked_pairs
from ranking.experts.index import open_index
from ranking.experts.levels import compute_mean_level, normalise_probabilities
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from ranking.experts.storage import get_index_directory
from ranking.models import BloomModel

RESULT_COUNT = 50
_PAGES_PER_QUERY = 200  # pages
_SNIPPET_CHARACTERS = 240  # characters


def search_study(progress: Progress, *, study_id: int, model: str, query: str) -> dict[str, Any]:
    """Return the top pages with their scores and levels, which the browser re-ranks."""
    study = Study.objects.get(pk=study_id)
    with _open_searcher(study, model, progress) as searcher:
        ranking = searcher.search({"": query}, RESULT_COUNT)[""]
        rows = searcher.index.get_rows([key for key, _ in ranking])
        levels = {key: normalise_probabilities(searcher.levels[row]) for key, row in rows.items()}
    results = []
    for key, score in ranking:
        pair = get_ranked_pairs(study).filter(document__key=key).select_related("document").earliest("pk")
        prefix = " ".join((pair.document.body or pair.snippet)[: 4 * _SNIPPET_CHARACTERS].split())
        snippet = prefix
        if len(prefix) > _SNIPPET_CHARACTERS:
            snippet = prefix[:_SNIPPET_CHARACTERS].rsplit(" ", 1)[0] + "…"
        fields = {"id": key, "url": pair.document.url, "title": pair.title, "snippet": snippet}
        level = compute_mean_level(levels[key]).item()
        results.append(fields | {"score": score, "shares": levels[key].tolist(), "level": level})
    query_level = compute_mean_level(searcher.retriever.require_gate().levels([query]).tolist()).item()
    return {"results": results, "query_level": query_level, "pages": searcher.index.size}


def predict_study_levels(progress: Progress, *, study_id: int, model: str) -> dict[str, Any]:
    """Add the levels of the study's queries and pages to its features."""
    study = Study.objects.get(pk=study_id)
    with _open_searcher(study, model, progress) as searcher:
        gate, pages = searcher.retriever.require_gate(), compute_mean_level(searcher.levels)
        digests = map(compute_body_digest, searcher.index.read_texts(0))
        levels = dict(zip(digests, pages.tolist(), strict=True))
    progress("Predicting the levels of queries")
    pairs = get_ranked_pairs(study).order_by()
    queries = sorted(set(pairs.values_list("query__text", flat=True).distinct()) - {""})
    query_levels = compute_mean_level(gate.levels(queries)).tolist()
    levels |= zip(map(compute_body_digest, queries), query_levels, strict=True)
    rounded = {text: round(level, 3) for text, level in levels.items() if text}
    BloomModel.objects.get_or_create(model=model)
    stored = {"gate": get_model_name(model), "fingerprint": gate.compute_fingerprint(), "levels": rounded}
    with study.lock_for_write():
        attempts.confirm()
        StudyLevels.objects.update_or_create(study=study, defaults=stored)
    page_count = pairs.exclude(document__digest="").values("document").distinct().count()
    return {"queries": len(queries), "pages": page_count, "model": get_model_name(model)}


@contextmanager
def _open_searcher(study: Study, model: str, progress: Progress) -> Iterator[DenseSearcher]:
    progress("Opening the model")
    retriever = Retriever.load_for_job(model)
    retriever.require_gate()
    directory = get_index_directory(study.slug, study.owner_key)
    documents = partial(_read_study_documents, study)
    stamp = hash_content(study.created_at, study.revision)
    with open_index(directory, f"The study {study.slug}", documents, stamp, progress) as index:
        yield DenseSearcher(retriever, index, progress)


def _read_study_documents(study: Study) -> Iterator[tuple[str, str]]:
    """Yield each page's id and body or, without a body, the text of its first pair's card."""
    pairs = get_ranked_pairs(study)
    document_ids = pairs.order_by("document").values_list("document", flat=True).distinct()
    for ids in batched(document_ids, _PAGES_PER_QUERY):
        bodiless = pairs.filter(document__in=ids, document__digest="").order_by("-pk")
        rows = bodiless.values_list("document", "title", "snippet", "fields")
        summaries = {
            pk: f"{title} {snippet} {format_fields(fields, study.result_fields)}".strip()
            for pk, title, snippet, fields in rows
        }
        documents = Document.objects.filter(pk__in=ids).order_by("pk")
        for batch in batch_by_size(documents.values_list("pk", Length("body"))):
            for pk, key, body in documents.filter(pk__in=batch).values_list("pk", "key", "body"):
                if text := body or summaries.get(pk):
                    yield key, text
