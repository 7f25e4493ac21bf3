"""A size-limited disk cache of vectors and probe scores."""

import fcntl
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from annotation.text.hashing import hash_content
from jobs.errors import InputError

GB = 10**9
Vectors = NDArray[np.float16]  # of shape (rows, layers, width)
Arrays = dict[str, NDArray[np.generic]]

_VERSION = 1  # Increment it when the contents for a key change.
_VECTORS, _SCORES = ".vectors", ".scores"
_RESERVED_DISK_BYTES = GB // 4  # of the disk, which the site's database may share
_MAX_RESIDENT_BYTES = GB // 2  # of one file; a larger one is left to the system's own cache


def compute_cache_key(*parts: object) -> str:
    """Return a key that depends on `parts` and on the cache format's version."""
    return hash_content(_VERSION, *parts)[:32]


class VectorFile:
    """A memory-mapped float16 array."""

    def __init__(self, descriptor: int, shape: tuple[int, int, int]) -> None:
        self._map = mmap.mmap(descriptor, 0)  # Nothing writes to it, but torch takes no read-only array.
        self.array: Vectors = np.frombuffer(self._map, np.float16).reshape(shape)

    def release_pages(self) -> None:
        """Drop mapped pages. Call it periodically, or the whole file becomes resident."""
        if len(self._map) > _MAX_RESIDENT_BYTES:
            self._map.madvise(mmap.MADV_DONTNEED)


class ProbeCache:
    def __init__(self, directory: Path, gigabytes: float) -> None:
        self._directory, self._max_bytes = directory, gigabytes * GB
        directory.mkdir(parents=True, exist_ok=True)

    def require_capacity(self, size: int, task_name: str) -> None:
        """Raise `InputError` if `size` bytes exceed the cache's limit."""
        if size > self._max_bytes:
            raise InputError(
                f"The vectors of {task_name} take {size / GB:.3g} GB, and the cache holds "
                f"{self._max_bytes / GB:g} GB. Cap the data, or raise QRELAB_PROBE_CACHE_GB."
            )

    def reserve_space(self, sizes: dict[str, int]) -> None:
        """Evict files until `sizes` (bytes by key) fit: least recently used vectors first, then scores."""
        entries = []
        for path in self._directory.iterdir():
            if path.suffix in (_VECTORS, _SCORES) and path.stem not in sizes:
                with suppress(FileNotFoundError):  # Another process may be evicting too.
                    status = path.stat()
                    entries.append((path.suffix == _SCORES, status.st_mtime, status.st_size, path))
        excess = sum(sizes.values()) + sum(size for _, _, size, _ in entries) - self._max_bytes
        for _, _, size, path in sorted(entries):
            if excess > 0:
                path.unlink(missing_ok=True)  # Open descriptors stay valid.
                excess -= size
        written = sum(path.stat().st_size for key in sizes for path in self._directory.glob(key + _VECTORS))
        missing_bytes = sum(sizes.values()) - written
        if missing_bytes and missing_bytes > shutil.disk_usage(self._directory).free - _RESERVED_DISK_BYTES:
            raise InputError(
                f"The disk lacks room for {missing_bytes / GB:.3g} GB of vectors. "
                "Free some, cap the data, or lower QRELAB_PROBE_CACHE_GB."
            )

    def get_or_compute_vectors(
        self, key: str, shape: tuple[int, int, int], compute_rows: Callable[[int], Iterable[Vectors]]
    ) -> VectorFile:
        """Return the vectors of `key`. The file is append-only, so `compute_rows` starts at missing rows."""
        row_size = 2 * math.prod(shape[1:])
        with (self._directory / f"{key}{_VECTORS}").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            row_count = min(shape[0], os.fstat(file.fileno()).st_size // row_size)
            file.truncate(row_count * row_size)
            if row_count < shape[0]:
                file.writelines(rows.data for rows in compute_rows(row_count))
                file.flush()
            os.utime(file.fileno())
            fcntl.flock(file, fcntl.LOCK_UN)  # The map would keep the lock.
            return VectorFile(file.fileno(), shape)

    def get_or_compute_scores(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays stored under `key`, calling `compute` on a cache miss."""
        path = self._directory / f"{key}{_SCORES}"
        with suppress(FileNotFoundError), np.load(path) as stored:
            return dict(stored)
        arrays = compute()
        with tempfile.NamedTemporaryFile(dir=self._directory, suffix=_VECTORS, delete=False) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(path)
        return arrays
