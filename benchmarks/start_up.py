"""How soon the demo and jobs start, and what an idle site costs: python -m benchmarks.start_up"""

import re
import sqlite3
import tempfile
import time
from contextlib import closing
from statistics import median

import requests

from tests.support.site import RunningCommand, Site, wait_until


def time_demo(site: Site) -> RunningCommand:
    def count_reports(condition: str) -> int:
        with closing(sqlite3.connect(site.home / "qrelab.sqlite3")) as database:
            return database.execute(f"SELECT count(*) FROM analysis_report WHERE {condition}").fetchone()[0]

    start_time = time.perf_counter()
    server = site.start("demo", "--port", 0)
    requests.get(re.search(r"one-time link: (\S+)", server.output)[1]).raise_for_status()
    print(f"Demo's first page: {time.perf_counter() - start_time:.1f} s", flush=True)
    for name, condition in [("labels", "published"), ("rankers", "published AND uts_run_id")]:
        wait_until(lambda: time.sleep(0.2) or count_reports(condition), 600)  # noqa: B023
        print(f"Dashboard with {name}: {time.perf_counter() - start_time:.1f} s", flush=True)
    return server


def time_empty_job(site: Site) -> None:
    times = site.run_python(
        "import time\nfrom tests.support.sample_jobs import start_sample_job\n"
        "result = []\nfor n in range(5):\n"
        "    job = start_sample_job('echo', value=n); time.sleep(1); job.refresh_from_db()\n"
        "    result.append((job.ended_at - job.created_at).total_seconds())"
    )
    print(f"An empty job, from queued to finished: {median(times):.2f} s")


def measure_idle_cost(server: RunningCommand, seconds: float = 10) -> None:
    family = server.get_process_tree()
    before = sum(sum(process.cpu_times()[:2]) for process in family)
    time.sleep(seconds)
    used = sum(sum(process.cpu_times()[:2]) for process in family) - before
    memory = sum(process.memory_full_info().pss for process in family) / 1e6
    print(f"Idle, with both workers: {used / seconds:.1%} of a core, {memory:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Site(scratch, embedded=True) as site:
        server = time_demo(site)
        time_empty_job(site)
        measure_idle_cost(server)
