"""How fast HITs are served: beside Potato, in a large study, and while jobs run.

python -m benchmarks.judging speed [--potato VENV]
python -m benchmarks.judging scale
python -m benchmarks.judging busy
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks import potato
from tests.support import http_assessors, synthetic_pairs
from tests.support.programs import find_program
from tests.support.site import Site

PAIRS, ASSESSORS = 12_000, 16


def measure_memory(processes: Iterable[psutil.Process]) -> float:
    """Return the processes' memory in MB, counting each shared page once."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def measure_first_page(url: str, path: str, cookies: dict[str, str]) -> float:
    """Return the KB that a browser with an empty cache receives, headers included."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=find_program("chromium")).new_context()
        context.add_cookies([{"name": name, "value": value, "url": url} for name, value in cookies.items()])
        context.route(lambda address: not address.startswith(url), lambda route: route.abort())
        requests: list[Any] = []
        context.on("requestfinished", lambda request: requests.append(request))
        context.new_page().goto(url + path, wait_until="networkidle")
        sizes = [request.sizes() for request in requests]
        return sum(size["responseBodySize"] + size["responseHeadersSize"] for size in sizes) / 1000


def measure_hits(hits: Sequence[Callable[[], None]], seconds: float) -> dict[str, float]:
    for hit in hits:
        hit()
    _, single_assessor = http_assessors.run_concurrently(hits[:1], seconds / 3)
    rate, _ = http_assessors.run_concurrently(hits, seconds)
    return {"HITs/s": rate, "one assessor's median, ms": 1000 * median(single_assessor)}


def print_figures(name: str, figures: dict[str, float]) -> None:
    print(f"{name}: " + "; ".join(f"{key} {value:.1f}" for key, value in figures.items()), flush=True)


def open_study(site: Site, pairs: int) -> str:
    site.run("import_pairs", "bench", synthetic_pairs.write_pairs(site.directory / "pairs.jsonl", pairs))
    return str(site.run("invite", "bench").stdout.split()[-1])


def time_speed(directory: Path, options: argparse.Namespace) -> None:
    with Site(directory / "qrelab") as site:
        link, server = open_study(site, PAIRS), site.serve("--workers")
        assessor_group = [http_assessors.HttpAssessor(server.url, link) for _ in range(ASSESSORS)]
        figures = measure_hits([assessor.complete_hit for assessor in assessor_group], options.seconds)
        figures["memory, MB"] = measure_memory(server.get_process_tree())
        figures["first page, KB"] = measure_first_page(
            server.url, assessor_group[0].home, assessor_group[0].cookies
        )
        print_figures("Qrelab", figures)
    for strategy in potato.STRATEGIES if options.potato else []:
        study = potato.write_config(directory / strategy, synthetic_pairs.generate_pairs(PAIRS), strategy)
        with potato.start_server(options.potato, study) as (url, pid):
            peers = [potato.PotatoAssessor(url) for _ in range(ASSESSORS)]
            figures = measure_hits([assessor.complete_hit for assessor in peers], options.seconds)
            figures["memory, MB"] = measure_memory([psutil.Process(pid), *psutil.Process(pid).children()])
            figures["first page, KB"] = measure_first_page(url, "/annotate", peers[0].cookies)
            print_figures(f"Potato, {strategy}", figures)


def time_scale(directory: Path, options: argparse.Namespace) -> None:
    """Time HITs at two study sizes. The timed assessors are among the 200 who made its judgments."""
    for pairs, judged in [(PAIRS, 0), (120_000, 100_000)]:
        with Site(directory / str(pairs)) as site:
            link, server = open_study(site, pairs), site.serve("--workers")
            assessor_group = [http_assessors.HttpAssessor(server.url, link) for _ in range(ASSESSORS)]
            site.run_python(f"from benchmarks.judging import *; store_judgments({judged}, assessors=200)")
            print_figures(
                f"{pairs} pairs, {3 * judged} judgments",
                measure_hits([item.complete_hit for item in assessor_group], options.seconds),
            )


def store_judgments(judged: int, assessors: int) -> None:
    """Store three finished judgments for each of the first pairs, as the HIT would have."""
    from django.db import connection

    from annotation.judging import slots
    from annotation.models import Member, Study

    study = Study.objects.get()
    Member.objects.bulk_create(Member(study=study) for _ in range(assessors - study.members.count()))
    with study.lock_for_write(), connection.cursor() as cursor:
        for offset in range(3):
            cursor.execute(
                f"""INSERT INTO annotation_judgment (
                    uid, study_id, pair_id, member_id, kind, status, holds_slot, uts_label, utsb_label,
                    benefit, highlights, reason, skip_cause, note, late, seen_before, corrected, opened_live)
                SELECT HEX(RANDOMBLOB(16)), study_id, id, 1 + (3 * query_id + {offset}) % {assessors},
                    'study', 'finished', 1, 1, 2, 'revised', '[[0, 40]]', '', '', '', 0, 0, 0, 0
                FROM annotation_pair ORDER BY id LIMIT {judged}"""
            )
        cursor.execute(
            """INSERT INTO annotation_sighting (member_id, digest)
            SELECT member_id, digest FROM annotation_judgment j JOIN annotation_pair p ON p.id = j.pair_id
            JOIN annotation_document d ON d.id = p.document_id"""
        )
    slots.recount_slots(study)


def time_under_load(directory: Path, options: argparse.Namespace) -> None:
    """Time submits while a command runs. A failed submit ends the benchmark."""
    with Site(directory) as site:
        link, server = open_study(site, PAIRS), site.serve()
        additional = synthetic_pairs.write_pairs(directory / "more.jsonl", 5 * PAIRS, prefix="more")
        site.run("import_pairs", "small", synthetic_pairs.write_pairs(directory / "small.jsonl", 120))
        assessor_group = [http_assessors.HttpAssessor(server.url, link) for _ in range(ASSESSORS)]

        os.sync()  # Else a submit would wait while the disk takes the file that was just made.

        def build_throttled_task(assessor: http_assessors.HttpAssessor) -> Callable[[], None]:
            return lambda: (assessor.complete_hit(), time.sleep(0.25))[0]

        for command in [("import_pairs", "bench", additional), ("rank", "small")]:
            with ThreadPoolExecutor() as threads:
                work, done = threads.submit(site.run, *command), 0
                while not work.done():
                    done += len(
                        http_assessors.run_concurrently(
                            [build_throttled_task(assessor) for assessor in assessor_group], 1
                        )[1]
                    )
                work.result()
            print_figures(
                command[0],
                {
                    "HITs": done,
                    "longest submit, ms": 1000 * max(item.longest_wait for item in assessor_group),
                },
            )
            for assessor in assessor_group:
                assessor.longest_wait = 0


if __name__ == "__main__":
    parts = {"speed": time_speed, "scale": time_scale, "busy": time_under_load}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--potato", type=Path, help="a venv with potato-annotation and gunicorn")
    parser.add_argument("--seconds", type=float, default=12)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](Path(scratch), arguments)
