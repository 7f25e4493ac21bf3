"""Times each feature by command, in Python and as a page, at three sizes.

    python -m benchmarks.everything DIRECTORY [--parts study pages models] [--sizes small usual tenfold]

Figures accumulate in DIRECTORY, so parts can run separately. `pages` reads the site that `study` created.
"""

import argparse
import json
from pathlib import Path

from benchmarks.everything import models, pages, study
from tests.support.site import Site

PARTS = {"study": study, "pages": pages, "models": models}
SIZES = ["small", "usual", "tenfold"]


def format_cell(figure):
    if not figure:
        return ""
    seconds, memory = figure
    time = f"{seconds * 1000:.0f} ms" if seconds < 0.2 else f"{seconds:.{2 if seconds < 10 else 1}f} s"
    return f"{time}, {memory:,.0f} MB" if memory else time


def format_table(part, rows):
    headings = " | ".join(part.format_heading(part.SIZES[size]) for size in SIZES)
    yield f"\n| {part.TITLE} | {headings} | Growth |"
    yield "|---|---|---|---|---|"
    for name, row in rows.items():
        growth = f"{row['tenfold'][0] / row['usual'][0]:.1f}" if {"usual", "tenfold"} <= set(row) else ""
        yield f"| {name} | {' | '.join(format_cell(row.get(size)) for size in SIZES)} | {growth} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    figures_path = options.directory / "figures.json"
    figures = json.loads(figures_path.read_text()) if figures_path.exists() else {}
    for part in options.parts:
        for size in options.sizes:
            with Site(options.directory.resolve() / PARTS[part].SITE / size, embedded=True) as site:
                for name, figure in PARTS[part].measure_timings(site, PARTS[part].SIZES[size]):
                    print(f"{size}: {name}: {format_cell(figure)}", flush=True)
                    figures.setdefault(part, {}).setdefault(name, {})[size] = figure
                    figures_path.write_text(json.dumps(figures))
    for part, rows in figures.items():
        print(*format_table(PARTS[part], rows), sep="\n")


main()
