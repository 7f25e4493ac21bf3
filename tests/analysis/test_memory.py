"""The report's use of memory and address space."""

import resource
import subprocess
import sys
import tracemalloc

import pytest

from analysis import loading
from annotation.models import Pair, Query
from jobs.progress import ignore_progress
from tests.support.factories import add_pair
from tests.support.simulated_studies import simulate_study, store_simulated_study
from tests.support.site import ROOT, Site

MB = 10**6
BODY = "Boil the egg for 7m. " * 100_000  # 2.1 MB


def limit_address_space():
    resource.setrlimit(resource.RLIMIT_AS, (16_000 * MB, 16_000 * MB))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_large_body_under_500_queries_needs_under_400_mb_and_16_gb_of_addresses(transactional_db, tmp_path):
    study = store_simulated_study(simulate_study(queries=10, results=2, assessors=4), "eggs")
    pair = add_pair(study, "shared", "large", body=BODY)
    shared = {"study": study, "batch": pair.batch}
    queries = Query.stored.bulk_create(Query(**shared, key=f"more{n}", text="boil eggs") for n in range(499))
    Pair.stored.bulk_create(Pair(**shared, query=query, document=pair.document) for query in queries)

    output_directory = tmp_path / "report"
    # VmHWM, unlike ru_maxrss, does not include the memory of the forked test process.
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    program += "from qrelab.cli import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", program, "report", "eggs", "--out", output_directory],
        cwd=ROOT,
        env=Site.share_test_database(tmp_path).env,
        preexec_fn=limit_address_space,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert int(process.stdout.split("VmHWM:")[1].split()[0]) * 1024 < 400 * MB
    assert (output_directory / "figures/rankers-rbp.pdf").read_bytes().startswith(b"%PDF")


def test_the_bodies_of_one_query_are_not_in_memory_together(study):
    loading.load_study(study, None, None, ignore_progress)  # loads the word frequencies before tracing starts
    for index in range(20):
        add_pair(study, "q1", f"large{index}", body=BODY)
    tracemalloc.start()
    try:
        data = loading.load_study(study, None, None, ignore_progress)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (data.pairs["body_length"] > 2 * MB).sum() == 20
    assert peak_bytes < 10 * len(BODY)
