"""Time `compare` beside ranx, and the import, memory and pages of 100 runs of depth 1,000.

python -m benchmarks.compare NEW_DIRECTORY TREC_DL20_DIRECTORY [PYTHON_WITH_RANX]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import django

MEASURES = {"nDCG@10": "ndcg@10", "AP": "map", "RR": "mrr", "P@10": "precision@10", "R@100": "recall@100"}
TESTS = {"t": "student", "randomisation": "fisher"}
_RANX_SCRIPT = """
import json, sys, time, warnings
from pathlib import Path
import ranx

warnings.simplefilter("ignore")
directory, measures, tests = Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:]
qrels = ranx.Qrels.from_file(str(directory / "nist.qrels"), kind="trec")
runs = [ranx.Run.from_file(str(path), kind="gz", name=path.name) for path in directory.glob("runs/*")]
seconds = []
for test in tests:
    ranx.compare(qrels, runs[:2], measures, stat_test=test, make_comparable=True)  # compiles
    start = time.perf_counter(), time.process_time()
    ranx.compare(qrels, runs, measures, stat_test=test, make_comparable=True)
    seconds.append([time.perf_counter() - start[0], time.process_time() - start[1]])
print(json.dumps(seconds))
"""


def run_command(*arguments):
    """Run a command, and return its time and peak memory as text."""
    start_time = time.perf_counter()
    command = [sys.executable, "manage.py", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds = format_seconds(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime)
    return f"{seconds}, {usage.ru_maxrss / 1000:.0f} MB"


def format_seconds(wall_seconds, cpu_seconds):
    return f"{wall_seconds:.3f} s ({cpu_seconds:.3f} s of CPU)"


def time_call(function, *arguments, repeat_count=3):
    """Return the shortest wall-clock and CPU time of calls to `function`."""
    timings = []
    for _ in range(repeat_count):
        start = time.perf_counter(), time.process_time()
        function(*arguments)
        timings.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return format_seconds(*map(min, zip(*timings, strict=True)))


def time_pages(slug):
    from annotation.models import Role, Study
    from tests.support.factories import add_member, create_client

    client = create_client(add_member(Study.objects.get(slug=slug), Role.ADMIN), HTTP_HOST="localhost")
    for page in ["", "significance/", "pair/"]:
        path = f"/studies/{slug}/systems/{page}"
        assert "<table" in client.get(path).text
        print(f"  {path}: {time_call(client.get, path)}", flush=True)


def time_trec(trec_directory, ranx_python):
    from analysis.systems.comparison import compare_systems
    from analysis.systems.config import ComparisonOptions
    from annotation.models import Study

    files = ["--qrels", trec_directory / "nist.qrels", "--run-files", *trec_directory.glob("runs/*")]
    print(f"59 runs, from files to the table: {run_command('compare', 'trec', *files)}", flush=True)
    time_pages("trec")
    for test in TESTS:
        options = ComparisonOptions(measures=tuple(MEASURES), test=test)
        timing = time_call(compare_systems, Study.objects.get(slug="trec"), options, repeat_count=1)
        print(f"  Qrelab, five measures, all pairs, {test} test: {timing}", flush=True)
    if ranx_python:
        arguments = [trec_directory, json.dumps(list(MEASURES.values())), *TESTS.values()]
        output = subprocess.check_output([ranx_python, "-c", _RANX_SCRIPT, *arguments])
        for test, seconds in zip(TESTS.values(), json.loads(output.splitlines()[-1]), strict=True):
            print(f"  ranx, with the runs in memory, {test} test: {format_seconds(*seconds)}", flush=True)


def time_deep_runs(directory):
    from tests.support.simulated_runs import simulate_runs, write_files

    paths = []
    for number in range(10):  # a tenth at a time, since a child process starts with this one's memory
        sizes = {"query_count": 50, "doc_count": 3000, "depth": 1000, "judged_share": 0.3}
        grades, runs = simulate_runs(0, [number / 10 + index / 100 for index in range(10)], **sizes)
        qrels, run_paths = write_files(
            directory, grades, {f"r{number}{i}": run for i, run in enumerate(runs)}
        )
        paths += run_paths
    print("100 simulated runs of 50 queries and depth 1,000, 70% unjudged")
    print(f"  import_runs: {run_command('import_runs', 'deep', *paths, '--qrels', qrels)}", flush=True)
    print(f"  compare: {run_command('compare', 'deep')}", flush=True)
    time_pages("deep")


def count_false_alarms():
    from tests.support.simulated_runs import measure_false_alarm_rate

    rate = measure_false_alarm_rate(1000, 5, ["nDCG@10", "AP", "RR", "P@10"])
    print(f"Five equally good runs, four measures, 50 queries: {rate:.1%} of 1,000 tables show a difference")


def main(directory, trec_directory, ranx_python=None):
    directory.mkdir(parents=True)
    os.environ |= {"QRELAB_HOME": str(directory / "home"), "DJANGO_SETTINGS_MODULE": "qrelab.settings"}
    run_command("status")  # creates the database
    django.setup()
    time_trec(trec_directory, ranx_python)
    time_deep_runs(directory)
    count_false_alarms()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
