"""Pickle values to a temporary file, so that an import's memory does not grow with them."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from django.conf import settings


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0

    def put(self, value: Any) -> int:
        """Append `value` and return its offset."""
        offset = self._end
        if self._file.tell() != offset:
            self._file.seek(offset)
        self._end += self._file.write(pickle.dumps(value))
        return offset

    def get(self, offset: int) -> Any:
        """Return the value at `offset`."""
        self._file.seek(offset)
        return pickle.load(self._file)


@contextmanager
def open_spool() -> Iterator[Spool]:
    """Yield a spool in the home directory, since the system's temporary directory may be in memory."""
    with tempfile.TemporaryFile(dir=settings.HOME) as file:
        yield Spool(file)
