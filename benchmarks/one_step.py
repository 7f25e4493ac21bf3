"""The server time of a one-step HIT, relative to a two-step HIT on the same pairs.

python -m benchmarks.one_step [--postgresql] [--hits N]

A HIT's time covers all of its requests, through every middleware, as hit.js sends them.
"""

import argparse
import random
import re
import time
from statistics import median
from typing import Any
from urllib.parse import urlencode

from benchmarks.database import use_temporary_database
lazy from annotation.importers.pairs import import_pairs
lazy from tests.support.factories import add_member, create_client, make_study

PAIR_COUNT, RESULTS_PER_QUERY, WARM_UP_HITS = 2000, 20, 20
ANSWERS: dict[str, list[dict[str, Any]]] = {
    "two-step": [{"uts_label": 2}, {"utsb_label": 2, "benefit": "not_needed"}],
    "one-step": [{"utsb_label": 2}],
}


class TimedAssessor:
    def __init__(self, protocol: str, rows: list[dict[str, str]], slug: str) -> None:
        study = make_study(slug, queries=0, protocol=protocol)
        import_pairs(study, rows, source="benchmark")
        self._client, self._answers = (
            create_client(add_member(study), HTTP_HOST="localhost"),
            ANSWERS[protocol],
        )
        self._html = self._client.get(f"/studies/{slug}/judge/").text

    def complete_hit(self) -> tuple[float, float]:
        """Answer the current HIT, and return the CPU and wall-clock seconds of its requests."""
        cpu_seconds = wall_seconds = 0.0
        for answer in self._answers:
            url, body = re.findall(r'id="answer"[^>]* action="([^"]+)"', self._html)[0], urlencode(answer)
            cpu_start, wall_start = time.process_time(), time.perf_counter()
            response = self._client.post(
                url, body, "application/x-www-form-urlencoded", HTTP_X_STAGE_ONLY="1"
            )
            cpu_seconds += time.process_time() - cpu_start
            wall_seconds += time.perf_counter() - wall_start
            self._html = response.text
        return cpu_seconds, wall_seconds


def generate_rows(word_count: int, **cells: str) -> list[dict[str, str]]:
    """Return `PAIR_COUNT` pairs whose bodies have `word_count` words, each with `cells`."""
    rng, words = random.Random(0), [f"word{index}" for index in range(500)]
    return [
        {
            "query": f"word1 word{index // RESULTS_PER_QUERY}",
            "doc_id": str(index),
            "title": " ".join(rng.choices(words, k=8)),
            "snippet": " ".join(rng.choices(words, k=25)),
            "body": " ".join(rng.choices(words, k=word_count)),
            **cells,
        }
        for index in range(PAIR_COUNT)
    ]


def print_ratios(hit_count: int) -> None:
    """Print the median times of `hit_count` HITs in each protocol, for passages, products and pages."""
    passages = [row | {"snippet": row["body"]} for row in generate_rows(60)]
    products = generate_rows(60, **{"fields.price": "19.99", "fields.brand": "Acme", "fields.colour": "Red"})
    for name, rows in {"passages": passages, "products": products, "pages": generate_rows(600)}.items():
        assessors = [TimedAssessor(protocol, rows, f"{name}-{protocol}") for protocol in ANSWERS]
        samples = [
            [assessor.complete_hit() for assessor in assessors] for _ in range(WARM_UP_HITS + hit_count)
        ]
        for index, clock in enumerate(["CPU", "wall clock"]):
            two_step, one_step = (
                median(row[column][index] for row in samples[WARM_UP_HITS:]) for column in (0, 1)
            )
            times = f"two steps {1000 * two_step:.2f} ms, one step {1000 * one_step:.2f} ms"
            print(f"{name}, {clock}: {times}, ratio {one_step / two_step:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgresql", action="store_true", help="start a temporary PostgreSQL server")
    parser.add_argument(
        "--hits", type=int, default=300, help="for each protocol and kind of pair, up to 1900"
    )
    arguments = parser.parse_args()
    with use_temporary_database(postgresql=arguments.postgresql):
        print_ratios(arguments.hits)


if __name__ == "__main__":
    main()
