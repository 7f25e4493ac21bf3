"""Jobs under faults: each must finish once, or fail with its cause.

python -m benchmarks.job_faults kills      workers are killed, and Redis is stopped, while 40 jobs run
python -m benchmarks.job_faults disk DIR   DIR, a small file system of its own, is filled during an import
"""

import argparse
import random
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from tests.servers import PostgreSQL, Redis
from tests.support import http_assessors, synthetic_pairs
from tests.support.site import Site, wait_until

JOBS, KILLS = 40, 5


def run_kill_faults(directory: Path, *, on_servers: bool) -> None:
    rng = random.Random(0)
    with ExitStack() as stack:
        environment = {"QRELAB_JOB_LEASE": "3"}
        if on_servers:
            database, redis = stack.enter_context(PostgreSQL()), stack.enter_context(Redis())
            environment |= {"DATABASE_URL": database.url, "CELERY_BROKER_URL": redis.url}
        site = stack.enter_context(Site(directory, embedded=True, **environment))
        server = site.serve("--workers", "default", "default")
        site.run_python(
            "from tests.support.sample_jobs import start_sample_job\n"
            f"for n in range({JOBS}): start_sample_job('publish', name=str(n), seconds=0.4)"
        )
        for kill in range(KILLS):
            time.sleep(rng.uniform(1, 3))
            with suppress(psutil.NoSuchProcess):
                busy = wait_until(
                    lambda: [item for item in server.get_process_tree() if _is_job_process(item)]
                )
                rng.choice(busy).parent().kill()
            if on_servers and kill in (1, 3):
                redis.stop() if kill == 1 else redis.start()
        jobs = site.finish_jobs(300)
        rows = site.run_python("result = list(Group.objects.values_list('name', flat=True))")
    results = Counter(row.split()[0] for row in rows)
    states, lost = Counter(job["state"] for job in jobs), sum(job["lapses"] for job in jobs)
    name = "PostgreSQL and Redis" if on_servers else "Embedded"
    print(f"{name}: {dict(states)}, {lost} attempts lost, {results.total()} results for {len(results)} jobs")
    assert results == Counter(map(str, range(JOBS)))


def _is_job_process(process: psutil.Process) -> bool:
    return "jobs.child" in (process.as_dict(["cmdline"])["cmdline"] or [])


def run_disk_faults(directory: Path, small: Path) -> None:
    with (
        tempfile.TemporaryDirectory(dir=small) as home,
        Site(directory, embedded=True, QRELAB_HOME=home, QRELAB_JOB_LEASE="6") as site,
    ):
        site.run("import_pairs", "bench", synthetic_pairs.write_pairs(directory / "pairs.jsonl", 600))
        server = site.serve()
        assessor = http_assessors.HttpAssessor(server.url, site.run("invite", "bench").stdout.split()[-1])
        additional = synthetic_pairs.write_pairs(directory / "more.jsonl", 6000, prefix="more")
        site.run("import_pairs", "bench", additional, "--queue")

        steps = Counter[str]()
        filler = Path(home, "filler")
        assessor.load_page()
        wait_until(Path(home, "reserve").exists)
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while file.write(bytes(1 << 16)):
                pass
        for _ in range(400):
            try:
                assessor.submit_step()
                steps["stored"] += 1
            except http_assessors.RequestRefused as refusal:
                steps[str(refusal).split()[0]] += 1
            time.sleep(0.02)
        filler.unlink()
        assessor.complete_hit()
        [job] = site.finish_jobs()
        count = "result = Pair.objects.count()"
        print(f"While the disk was full, submits: {dict(steps)}. The import {job['state']}: {job['error']}")
        assert site.run_python(count) == (6600 if job["state"] == "finished" else 600)

        site.run_python("from jobs import queue; queue.retry(Job.objects.get())")
        assert (site.finish_jobs()[0]["state"], site.run_python(count)) == ("finished", 6600)
        stored = site.run_python(
            "result = list(Judgment.objects.values_list('pk', 'uts_label', 'utsb_label'))"
        )
        labelled = {pk: [label for label in labels if label is not None] for pk, *labels in stored}
        assert {pk: labels for pk, labels in labelled.items() if labels} == assessor.acknowledged
        with closing(sqlite3.connect(Path(home, "qrelab.sqlite3"))) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        print(f"The retry finished, and all {len(assessor.acknowledged)} acknowledged HITs are stored.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("kills")
    parts.add_parser("disk").add_argument(
        "small", type=Path, metavar="DIR", help="about 400 MB, such as a tmpfs"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "kills":
            run_kill_faults(Path(scratch, "embedded"), on_servers=False)
            run_kill_faults(Path(scratch, "servers"), on_servers=True)
        elif psutil.disk_usage(str(arguments.small)).total > 2e9:
            parser.error("DIR must be on a file system of at most 2 GB, since that will be filled")
        else:
            run_disk_faults(Path(scratch), arguments.small)
