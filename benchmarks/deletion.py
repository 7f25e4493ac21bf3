"""How long deletion holds SQLite's write lock: python -m benchmarks.deletion NEW_DIRECTORY [QUERIES]"""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection


@contextmanager
def measure_transactions(name):
    """Print the block's duration and that of its longest transaction, in wall-clock and in CPU time."""
    durations, start_times = [], []

    def read_clocks():
        return time.perf_counter(), time.process_time()

    def record_transaction(execute, sql, *arguments):
        if sql.startswith("BEGIN"):
            start_times.append(read_clocks())
            connection.run_on_commit.append((set(), record_commit, False))
        return execute(sql, *arguments)

    def record_commit():
        durations.append([end - start for start, end in zip(start_times[-1], read_clocks(), strict=True)])

    wall_start, cpu_start = read_clocks()
    with connection.execute_wrapper(record_transaction):
        yield
    wall_end, cpu_end = read_clocks()
    longest_wall, longest_cpu = map(max, zip(*durations, strict=True))
    print(
        f"{name}: {wall_end - wall_start:.1f} s ({cpu_end - cpu_start:.1f} s CPU) in {len(durations):,} "
        f"transactions; the longest {longest_wall * 1000:.0f} ms ({longest_cpu * 1000:.0f} ms CPU)",
        flush=True,
    )


def main(home_directory, query_count):
    os.environ |= {"QRELAB_HOME": str(home_directory), "DJANGO_SETTINGS_MODULE": "qrelab.settings"}
    django.setup()
    from annotation.lifecycle.removal import remove_data
    from annotation.lifecycle.studies import delete_study
    from tests.support.simulated_studies import simulate_study, store_simulated_study

    call_command("migrate", verbosity=0)
    simulated = simulate_study(queries=query_count, body=8000, assessors=200)
    undone, deleted = store_simulated_study(simulated, "undone"), store_simulated_study(simulated, "deleted")
    print(
        f"{undone.pairs.count():,} pairs and {undone.judgments.count():,} simulated judgments in each study"
    )
    with measure_transactions("remove --query"):
        remove_data(undone, "query", undone.queries.first().pk, typed_name="undone")
    with measure_transactions("undo_import"):
        remove_data(undone, "import", undone.batches.get().pk, typed_name="undone")
    with measure_transactions("delete_study"):
        delete_study(deleted, typed_name="deleted")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 1000)
