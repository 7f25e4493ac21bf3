"""How fast pairs are imported, and labels exported.

python -m benchmarks.files importing [--sizes 12000 120000]
python -m benchmarks.files exporting [--potato VENV] [--sizes 12000 120000]
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import potato
from tests.support import synthetic_pairs
from tests.support.site import ROOT, Site

ASSESSORS, OVERLAP = 18, 3


def measure_process(command: list[Any], directory: Path, environment: dict[str, str]) -> tuple[float, float]:
    """Return a process's duration in seconds and its peak memory in MB."""
    # By way of a small process, since a child's peak starts at its parent's size.
    runner = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=open('output.txt', 'w'));"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"
    )
    os.sync()
    done = subprocess.run(
        [sys.executable, "-c", runner, *map(str, command)],
        cwd=directory,
        env=environment,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    seconds, memory = map(float, done.stdout.split())
    return seconds, memory


def measure_command(site: Site, *arguments: Any) -> tuple[float, float]:
    return measure_process([sys.executable, ROOT / "manage.py", *arguments], site.directory, site.env)


def print_median(name: str, runs: list[tuple[float, float]]) -> None:
    seconds, memory = zip(*runs, strict=True)
    print(f"{name}: {median(seconds):.2f} s, {max(memory):.0f} MB (median of {len(runs)})", flush=True)


def write_csv(path: Path, rows: Iterator[dict[str, Any]]) -> Path:
    first = next(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(first))
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)
    return path


def time_imports(directory: Path, options: argparse.Namespace) -> None:
    """Time whole import commands, starting with a single pair."""
    for size in [1, *options.sizes]:
        files = [synthetic_pairs.write_pairs(directory / "pairs.jsonl", size)]
        if size == options.sizes[0]:
            files.append(write_csv(directory / "pairs.csv", synthetic_pairs.generate_pairs(size)))
        for file in files:
            runs = []
            for _ in range(3 if size <= options.sizes[0] else 1):
                with tempfile.TemporaryDirectory(dir=directory) as home, Site(home) as site:
                    site.run("migrate")
                    runs.append(measure_command(site, "import_pairs", "bench", file))
            print_median(f"{size:,} pairs from {file.name}", runs)


def generate_labels(size: int) -> Iterator[dict[str, Any]]:
    """Yield complete HITs, each with a highlight and its timings."""
    for n in range(size * OVERLAP):
        pair, moment = n // OVERLAP, time.strftime("%Y-%m-%dT%H:%M:%S.123456Z", time.gmtime(1.7e9 + n))
        yield {
            "query_id": f"q{pair // synthetic_pairs.RESULTS}",
            "doc_id": f"d{pair}",
            "assessor": f"person{n % ASSESSORS}",
            **{
                "uts_label": 2,
                "utsb_label": 1,
                "highlights": "[[0, 40]]",
                "position": pair % synthetic_pairs.RESULTS,
            },
            **dict.fromkeys(["instructions_version", "consent_version"], 1),
            **dict.fromkeys(["uts_ms", "utsb_ms", "benefit_ms", "evidence_ms"], 1000 + n % 9000),
            **dict.fromkeys(["started_at", "locked_at", "finished_at"], moment),
        }


def time_exports(directory: Path, options: argparse.Namespace) -> None:
    """Time whole export commands, starting with a single pair."""
    for size in [1, *options.sizes]:
        count = OVERLAP * size
        with Site(directory / str(size)) as site:
            site.run("import_pairs", "bench", synthetic_pairs.write_pairs(directory / "pairs.jsonl", size))
            table = write_csv(directory / "labels.csv", generate_labels(size))
            print_median(
                f"import of {count:,} labels",
                [measure_command(site, "import_labels", "bench", table, "--grades=5")],
            )
            for kind in ("labels", "highlights"):
                print_median(
                    f"export of {count:,} {kind}",
                    [measure_command(site, "export", "bench", kind) for _ in range(3)],
                )
                assert len((site.directory / "output.txt").read_text().splitlines()) >= count + 1
        # Potato's one export also quotes the highlights, which is most of its time.
        for spans in (False, True) if options.potato and size == options.sizes[0] else ():
            study = build_potato_study(options.potato, directory / f"potato-{spans}", size, spans)
            command = [options.potato / "bin/python", "-m", "potato.export", "--config", "config.yaml"]
            command += ["--format", "csv", "--output", "out"]
            runs = [measure_process(command, study, dict(os.environ)) for _ in range(1 if spans else 3)]
            with (study / "out/annotations.csv").open(newline="") as written:
                assert sum(1 for _ in csv.reader(written)) == count + 1
            print_median(
                f"Potato's export of {count:,} labels {'with' if spans else 'without'} highlights", runs
            )


def build_potato_study(venv: Path, directory: Path, size: int, spans: bool) -> Path:
    """Potato stores one real HIT, and what it stored is copied to every assessor's items."""
    with potato.start_server(
        venv,
        potato.write_config(
            directory, synthetic_pairs.generate_pairs(synthetic_pairs.RESULTS), "fixed_order"
        ),
    ) as (
        url,
        _,
    ):
        potato.PotatoAssessor(url).complete_hit()
    [stored] = directory.glob("output/*/user_state.json")
    state = json.loads(stored.read_text())
    stored.unlink()
    potato.write_config(directory, synthetic_pairs.generate_pairs(size), "fixed_order")
    items: dict[str, list[str]] = {}
    for label in generate_labels(size):
        items.setdefault(label["assessor"], []).append(f"{label['query_id']}_{label['doc_id']}")
    for name, ids in items.items():
        qrelab_result = {"user_id": name, "instance_id_ordering": ids}
        for key in ("instance_id_to_label_to_value", "instance_id_to_span_to_value"):
            qrelab_result[key] = dict.fromkeys(ids, *state[key].values()) if spans or "label" in key else {}
        (directory / "output" / name).mkdir()
        (directory / "output" / name / stored.name).write_text(json.dumps(state | qrelab_result))
    return directory


if __name__ == "__main__":
    parts = {"importing": time_imports, "exporting": time_exports}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--potato", type=Path, help="a venv with potato-annotation and gunicorn")
    parser.add_argument("--sizes", type=int, nargs="+", default=[12_000, 120_000], help="in pairs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](Path(scratch), arguments)
