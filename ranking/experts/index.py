"""A collection's vectors on disk: a table of its documents, and a file of rows for each model."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched, islice
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from annotation.formats.errors import quote_value
from annotation.formats.options import get_read_options
from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

DocumentSource = Callable[[], Iterable[tuple[str, str]]]  # returns the ids and texts, in a fixed order
VectorColumn = NDArray[np.float32]  # mapped from its file, with a row for each document

_WRITE_BATCH_ROWS = 512
_SCHEMA = """
CREATE TABLE IF NOT EXISTS documents (place INTEGER PRIMARY KEY, id TEXT UNIQUE, digest BLOB);
CREATE TABLE IF NOT EXISTS columns (name TEXT PRIMARY KEY, filled INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS source (stamp TEXT NOT NULL);
"""


def compute_corpus_stamp(path: Path) -> str:
    """Return a value that changes with the file, and with `--encoding` and `--column`."""
    status, options = path.stat(), get_read_options()
    version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hash_content(path.resolve(), version, options.encoding, list(options.columns))


@contextmanager
def open_index(
    directory: Path,
    name: str,
    documents: DocumentSource,
    stamp: str = "",
    progress: Progress = ignore_progress,
) -> Iterator["VectorIndex"]:
    """Lock and yield the index. Its documents are assumed unchanged while `stamp` is."""
    directory.mkdir(parents=True, exist_ok=True)
    progress("Opening the index")
    database_path = directory / "documents.sqlite3"
    with FileLock(directory / "index.lock"), closing(sqlite3.connect(database_path)) as database:
        try:
            database.executescript(_SCHEMA)
            yield VectorIndex(directory, database, name, documents, stamp, progress)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The index in {directory} reports: {error}. It is safe to remove it."
            ) from error


class VectorIndex:
    def __init__(
        self,
        directory: Path,
        database: sqlite3.Connection,
        name: str,
        documents: DocumentSource,
        stamp: str,
        progress: Progress,
    ) -> None:
        self.name, self._directory, self._database = name, directory, database
        self._documents, self._progress = documents, progress
        if not stamp or (stamp,) not in database.execute("SELECT stamp FROM source").fetchall():
            with database:
                self._list_documents()
                database.execute("DELETE FROM source")
                database.execute("INSERT INTO source VALUES (?)", [stamp])
        self.size: int = database.execute("SELECT coalesce(max(place) + 1, 0) FROM documents").fetchone()[0]
        if not self.size:
            raise InputError(f"{name} has no documents to search.")

    def get_rows(self, ids: Sequence[str]) -> dict[str, int]:
        """Return the row of each of `ids` that is in the index."""
        return dict(self._select_documents("id", ids))

    def get_ids(self, rows: Sequence[int]) -> list[str]:
        """Return the document id of each of `rows`."""
        ids_by_row = {row: key for key, row in self._select_documents("place", rows)}
        return [ids_by_row[row] for row in rows]

    def read_texts(self, start: int) -> Iterator[str]:
        """Yield the texts from row `start`, verifying that they have not changed."""
        documents = islice(self._documents(), start, None)
        for row in range(start, self.size):
            key, text = next(documents, ("", ""))
            if self._get_entry(row) != (key, _hash_text(text)):
                raise InputError(f"{self.name} changed while it was being indexed. Try again.")
            yield text

    def get_or_compute_column(
        self, name: str, width: int, stage: str, compute: Callable[[int], Iterable[Tensor]]
    ) -> VectorColumn:
        """Return the column `name`, calling `compute` with the first missing row if it is incomplete."""
        path, row_bytes = self._directory / f"{name[:32]}.f32", 4 * width
        with path.open("ab") as file:
            cursor = self._database.execute("SELECT filled FROM columns WHERE name = ?", [name])
            [recorded_rows] = cursor.fetchone() or [0]
            row_count = min(recorded_rows, file.tell() // row_bytes)
            file.truncate(row_count * row_bytes)
            for rows in batched(compute(row_count), _WRITE_BATCH_ROWS) if row_count < self.size else []:
                file.write(torch.stack(rows).numpy().data)
                file.flush()
                os.fsync(file.fileno())
                row_count += len(rows)
                with self._database:
                    self._database.execute("REPLACE INTO columns VALUES (?, ?)", [name, row_count])
                self._progress(stage, row_count, self.size)
        return np.memmap(path, np.float32, "r", shape=(self.size, width))

    def _list_documents(self) -> None:
        """Update the table. Rows before the first changed document stay valid, so appending is cheap."""
        count, is_unchanged = 0, True
        for count, (key, text) in enumerate(self._documents(), 1):
            self._progress("Listing documents", count)
            entry = (key, _hash_text(text))
            if is_unchanged and self._get_entry(count - 1) != entry:
                is_unchanged = False
                self._delete_from_row(count - 1)
            try:
                if not is_unchanged:
                    self._database.execute("INSERT INTO documents VALUES (?, ?, ?)", [count - 1, *entry])
            except sqlite3.IntegrityError:
                raise InputError(f"{self.name}: document {quote_value(key)} comes twice.") from None
        self._delete_from_row(count)

    def _delete_from_row(self, row: int) -> None:
        self._database.execute("DELETE FROM documents WHERE place >= ?", [row])
        self._database.execute("UPDATE columns SET filled = min(filled, ?)", [row])

    def _get_entry(self, row: int) -> object:
        return self._database.execute("SELECT id, digest FROM documents WHERE place = ?", [row]).fetchone()

    def _select_documents(self, column: str, values: Sequence[object]) -> Iterable[tuple[str, int]]:
        query = f"SELECT id, place FROM documents WHERE {column} IN (SELECT value FROM json_each(?))"
        return self._database.execute(query, [json.dumps(values)])


def _hash_text(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()
