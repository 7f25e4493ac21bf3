"""Pass files to a worker through Django's storage, so that the worker can be on another host."""

import secrets
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage

from jobs.errors import InputError

RETENTION_DAYS = 7

_DIRECTORY = "uploads"


@dataclass
class StoredUpload:
    """A file that `store_upload` stored for an earlier attempt."""

    name: str
    keys: dict[str, str]


def store_upload(source: Path | File[Any] | StoredUpload) -> dict[str, Any]:
    """Store a file or directory. Return its name, and storage keys by relative path ("." for a file)."""
    if isinstance(source, StoredUpload):
        return vars(source)
    _delete_expired_uploads()
    if not isinstance(source, Path):
        return {"name": source.name, "keys": {".": _save_file(source)}}
    keys = {}
    for file in filter(Path.is_file, source.rglob("*")) if source.is_dir() else [source]:
        with file.open("rb") as content:
            keys[file.relative_to(source).as_posix()] = _save_file(File(content))
    return {"name": source.resolve().name if source.is_dir() else source.name, "keys": keys}


def _save_file(content: File[Any]) -> str:
    return default_storage.save(f"{_DIRECTORY}/{date.today()}-{secrets.token_hex(16)}", content)


def download_upload(directory: str, upload: dict[str, Any]) -> Path:
    """Copy `upload` into `directory` under its original name, which messages and run names use."""
    path = Path(tempfile.mkdtemp(dir=directory), upload["name"])
    for relative_path, key in upload["keys"].items():
        if not default_storage.exists(key):
            raise InputError(f"{path.name}: uploads are kept for {RETENTION_DAYS} days. Upload it again.")
        (path / relative_path).parent.mkdir(parents=True, exist_ok=True)
        with default_storage.open(key) as stored, (path / relative_path).open("wb") as copy:
            shutil.copyfileobj(stored, copy)
    return path


def _delete_expired_uploads() -> None:
    with suppress(FileNotFoundError):
        for name in default_storage.listdir(_DIRECTORY)[1]:
            if name < str(date.today() - timedelta(days=RETENTION_DAYS)):
                default_storage.delete(f"{_DIRECTORY}/{name}")
