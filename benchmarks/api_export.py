"""An export through the API against the command: time, and the web process's memory.

python -m benchmarks.api_export [--sizes 2000 20000]
"""

import argparse
import filecmp
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.files import OVERLAP, generate_labels, measure_command, write_csv
from qrelab.client import Client
from tests.support import synthetic_pairs
from tests.support.site import Site

REPEATS = 3


def read_peak_memory(process: psutil.Process) -> float:
    """Return the peak resident memory in MB. It needs Linux."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def measure_size(site: Site, size: int) -> None:
    pairs = synthetic_pairs.write_pairs(site.directory / "pairs.jsonl", size, body_length=2000)
    site.run("import_pairs", "bench", pairs)
    site.run(
        "import_labels", "bench", write_csv(site.directory / "in.csv", generate_labels(size)), "--grades=5"
    )
    token = site.run("create_token", "bench", "--role=admin").stdout.strip()
    server = site.serve("--processes", 1, "--workers")
    client, output_path = Client(server.url, token), site.directory / "download.csv"
    start = time.perf_counter()
    client.get_study()
    print(f"The first request, which loads the API: {time.perf_counter() - start:.2f} s")
    web_process = max(server.get_process_tree(), key=read_peak_memory)
    idle_memory = read_peak_memory(web_process)
    for kind, row_count in [("labels", size * OVERLAP), ("pairs", size)]:
        command_times, api_times = [], []
        for _ in range(REPEATS):
            command_times.append(measure_command(site, "export", "bench", kind)[0])
            start = time.perf_counter()
            client.download(f"exports/{kind}", output_path)
            api_times.append(time.perf_counter() - start)
        assert filecmp.cmp(output_path, site.directory / "output.txt", shallow=False)
        command_time, api_time = median(command_times), median(api_times)
        print(
            f"{row_count:,} {kind} ({output_path.stat().st_size / 1e6:.0f} MB): "
            f"command {command_time:.2f} s, "
            f"API {api_time:.2f} s, ratio {api_time / command_time:.2f} (median of {REPEATS}); "
            f"web process {idle_memory:.0f} MB idle, {read_peak_memory(web_process):.0f} MB at peak",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 20000], help="pairs")
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as directory, Site(directory) as site:
            measure_size(site, size)


if __name__ == "__main__":
    main()
