"""Made-up pairs of the size of the paper's: twelve results a query, with bodies of 8 KB."""

import json
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import wordfreq

RESULTS = 12


@cache
def _build_vocabulary() -> tuple[list[str], list[str]]:
    """Return a vocabulary, and sentences whose words have their real frequencies."""
    rng, words = random.Random(0), wordfreq.top_n_list("en", 8000, ascii_only=True)
    weights = [wordfreq.word_frequency(word, "en") for word in words]
    stream = rng.choices(words, weights, k=400_000)
    return words, [
        " ".join(stream[position : position + 16]).capitalize() + "."
        for position in range(0, len(stream), 16)
    ]


def generate_pairs(count: int, *, prefix: str = "", body_length: int = 8000) -> Iterator[dict[str, Any]]:
    rng, (words, sentences) = random.Random(prefix), _build_vocabulary()
    for n in range(count):
        if n % RESULTS == 0:
            query = " ".join(rng.sample(words[100:], rng.randint(2, 5)))
        paragraphs = [" ".join(rng.choices(sentences, k=5)) for _ in range(body_length // 350 + 1)]
        yield {
            "query_id": f"{prefix}q{n // RESULTS}",
            "query": query,
            "doc_id": f"{prefix}d{n}",
            "url": f"https://example.org/{rng.choice(words)}/{n}",
            "title": rng.choice(sentences)[:60],
            "snippet": f"{query} {paragraphs[1]}"[:240],
            "body": f"About {query}.\n\n{chr(10).join(paragraphs)}"[:body_length],
            "rank": n % RESULTS + 1,
        }


def write_pairs(path: Path, count: int, **options: Any) -> Path:
    with path.open("w") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in generate_pairs(count, **options))
    return path
