"""Writing in transactions that are short enough not to block assessors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

from django.db.models import QuerySet

from annotation.importers.transactions import SQL_BATCH_SIZE, open_short_transaction
from annotation.models import Study
from jobs import attempts
from jobs.progress import Progress

PAIRS_PER_CHUNK = 100


def list_ids(rows: QuerySet[Any]) -> list[int]:
    """Return the primary keys of `rows` in ascending order."""
    return list(rows.order_by("pk").values_list("pk", flat=True))


def iterate_chunks(ids: Sequence[int], size: int, progress: Progress, step: str) -> Iterator[Sequence[int]]:
    """Yield `ids` in chunks of `size`, and report the progress of `step` before each."""
    for index, chunk in enumerate(batched(ids, size)):
        progress(step, index * size, len(ids))
        yield chunk


@contextmanager
def write_chunk(study: Study) -> Iterator[None]:
    """Open one transaction on `study`, and afterwards yield the write lock to any waiting assessors."""
    with open_short_transaction(), study.lock_for_write():
        attempts.confirm()
        yield


def delete_in_chunks(study: Study, rows: QuerySet[Any]) -> None:
    """Delete `rows` and whatever cascades from them, `SQL_BATCH_SIZE` per transaction."""
    while row_ids := list(rows.order_by().values_list("pk", flat=True)[:SQL_BATCH_SIZE]):
        with write_chunk(study):
            rows.model._base_manager.filter(pk__in=row_ids).only("pk").delete()
