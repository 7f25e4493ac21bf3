"""Real pages, with passages labelled as main content or as boilerplate."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path


def read_labelled_pages(data: Path) -> Iterator[tuple[dict, bytes]]:
    directory = data / "pages/trafilatura-eval"
    for line in (directory / "index.jsonl").read_text(encoding="utf-8").splitlines():
        entry = json.loads(line)
        yield entry, gzip.decompress((directory / entry["file"]).read_bytes())


def contains_passage(text: str, passage: str) -> bool:
    """Return whether `passage` is in `text`, ignoring differences in white space."""
    return " ".join(passage.split()) in " ".join(text.split())


def count_found_passages(texts: list[tuple[dict, str]]) -> list[tuple[int, int]]:
    """Return (found, labelled) passage counts, for main content and for boilerplate."""
    results = [
        [contains_passage(text, passage) for entry, text in texts for passage in entry[kind]]
        for kind in ("with", "without")
    ]
    return [(sum(marks), len(marks)) for marks in results]
