"""The rate of `judge` against a local server that takes a second per response, while assessors submit.

python -m benchmarks.llm_judging [--pairs N] [--assessors N] [--seconds S]
"""

import argparse
import resource
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tests.support import synthetic_pairs
from tests.support.http_assessors import HttpAssessor
from tests.support.llm_server import LlmServer, ReceivedRequest, answer_normally
from tests.support.site import Site

CONCURRENCY = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1200)
    parser.add_argument("--assessors", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=1.0, help="per response, and between two HITs")
    options = parser.parse_args()
    arrival_times: list[float] = []
    is_finished = threading.Event()

    def respond(request: ReceivedRequest) -> Any:
        arrival_times.append(time.perf_counter())
        time.sleep(options.seconds)
        return answer_normally(request)

    def submit_hits(assessor: HttpAssessor) -> None:
        while not is_finished.wait(options.seconds):
            assessor.complete_hit()

    with (
        tempfile.TemporaryDirectory() as directory,
        LlmServer(respond) as llm_server,
        Site(directory, QRELAB_LLM_URL=llm_server.url) as site,
    ):
        pairs_file = synthetic_pairs.write_pairs(site.directory / "pairs.jsonl", options.pairs)
        site.run("import_pairs", "bench", pairs_file)
        link, server = site.run("invite", "bench").stdout.split()[-1], site.serve("--workers")
        assessors = [HttpAssessor(server.url, link) for _ in range(options.assessors)]
        with ThreadPoolExecutor(max(1, len(assessors))) as threads:
            submissions = threads.map(submit_hits, assessors)
            start_time, start_usage = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            try:
                output = site.run(
                    "judge", "bench", "--model", "m", "--yes", "--concurrency", CONCURRENCY
                ).stdout
            finally:
                is_finished.set()
            end_time, end_usage = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            list(submissions)

    request_count, possible_rate = len(arrival_times), CONCURRENCY / options.seconds
    cpu_seconds = sum(end_usage[:2]) - sum(start_usage[:2])
    print(output, end="")
    for name, seconds in [
        ("First request to last response", arrival_times[-1] + options.seconds - arrival_times[0]),
        ("Whole command", end_time - start_time),
    ]:
        rate = request_count / seconds
        print(f"{name}: {rate:.1f} requests/s, {rate / possible_rate:.1%} of the possible {possible_rate:g}")
    print(f"CPU time of the command: {1000 * cpu_seconds / request_count:.1f} ms per request")
    hit_count = sum(len(assessor.acknowledged) for assessor in assessors)
    longest_wait = max((assessor.longest_wait for assessor in assessors), default=0)
    print(f"{len(assessors)} assessors, {hit_count:,} HITs; slowest submit {1000 * longest_wait:.0f} ms")


if __name__ == "__main__":
    main()
