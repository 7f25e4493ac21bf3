"""Reads a study's pairs as a ranker's input texts."""

import math
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Left

from annotation.models import Document, Pair, Study, View
from annotation.text.fields import format_fields
from ranking.config import MAX_CHARACTERS

MAX_CHUNK_CHARACTERS = 16_000_000
_PAIRS_PER_QUERY = 250


class StudyPair(NamedTuple):
    pk: int
    query_key: str
    doc_key: str
    query: str
    url: str
    title: str
    snippet: str
    body: str  # truncated to MAX_CHARACTERS
    fields: str = ""  # the structured fields, as text
    snippet_repeats_body: bool = False  # in a one-step study, whose HIT then shows only the body

    def build_text(self, view: str) -> str:
        """Return the text that a ranker reads in `view`."""
        body = self.body if view == View.UTSB else ""
        snippet = "" if body and self.snippet_repeats_body else self.snippet
        parts = [self.url, self.title, snippet, self.fields, body]
        return " ".join(part for part in parts if part)

    def get_body_offset(self, stop: int) -> int:
        """Return how much of the body lies within the first `stop` code points of the UTSB text."""
        return max(0, stop - (len(self.build_text(View.UTSB)) - len(self.body)))


def get_ranked_pairs(study: Study) -> QuerySet[Pair]:
    """Return the study's pairs in id order, without those that serve only as gold questions."""
    return Pair.objects.filter(study=study, check_only=False).order_by("pk")


def read_study_pairs(pairs: QuerySet[Pair], max_characters: float = math.inf) -> list[StudyPair]:
    """Return the texts of `pairs`, stopping once they hold `max_characters`.

    Pairs of one document share one string for its body, which is counted once.
    """
    columns = ["pk", "query__key", "document__key", "query__text", "document__url", "title", "snippet"]
    bodies: dict[int, str] = {}
    studies: dict[int, Study] = {}
    result: list[StudyPair] = []
    character_count = 0
    for pair_ids in batched(pairs.values_list("pk", flat=True), _PAIRS_PER_QUERY):
        rows = Pair.objects.filter(pk__in=pair_ids).values_list(
            *columns, "fields", "snippet_made", "study", "document"
        )
        rows_by_id = {row[0]: row for row in rows}
        documents = Document.objects.filter(pk__in={row[-1] for row in rows} - bodies.keys())
        new_bodies = dict(documents.values_list("pk", Left("body", MAX_CHARACTERS)))
        bodies |= new_bodies
        studies |= Study.stored.in_bulk({row[-2] for row in rows} - studies.keys())
        for *texts, fields, snippet_made, study_id, document_id in map(rows_by_id.__getitem__, pair_ids):
            study, body = studies[study_id], bodies[document_id]
            field_text = format_fields(fields, study.result_fields)
            repeats_body = study.is_one_step and (snippet_made or texts[-1] == body)
            result.append(StudyPair._make([*texts, body, field_text, repeats_body]))
            character_count += sum(map(len, texts[1:])) + len(field_text)
        character_count += sum(map(len, new_bodies.values()))
        if character_count >= max_characters:
            break
    return result


def read_chunk(pairs: QuerySet[Pair], after_pk: int, max_rows: int) -> list[StudyPair]:
    """Return up to `max_rows` pairs that follow `after_pk`, with about `MAX_CHUNK_CHARACTERS` at most."""
    return read_study_pairs(pairs.filter(pk__gt=after_pk)[:max_rows], MAX_CHUNK_CHARACTERS)


def iter_chunks(pairs: QuerySet[Pair], size: int) -> Iterator[list[StudyPair]]:
    """Yield all of `pairs` in chunks of at most `size`."""
    last_pk = 0
    while chunk := read_chunk(pairs, last_pk, size):
        yield chunk
        last_pk = chunk[-1].pk
