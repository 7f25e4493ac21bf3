"""The content hash behind cache keys and fingerprints. It does not depend on any Python name."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from datetime import date
from pathlib import PurePath
from typing import Any


def hash_content(*parts: object) -> str:
    """Return the SHA-256, in hex, of `parts` as lines of canonical JSON.

    Each part is serialised on its own, so pass the items of a long list as separate parts.
    """
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{_ENCODER.encode(part)}\n".encode())
    return digest.hexdigest()


def _convert_to_json(value: Any) -> object:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value, key=_ENCODER.encode)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, PurePath | date):
        return str(value)
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        return value.tolist()
    raise TypeError(f"Cannot hash a value of type {type(value).__name__}.")


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_convert_to_json)
