"""Serialising report blocks for templates and as the files of a zip archive."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from analysis.reporting import charts
from analysis.reporting.blocks import ReportBlock
from analysis.reporting.latex import format_figure
from jobs.progress import Progress

ArchiveFile = tuple[str, bytes]  # a path, and the content


def render_charts(
    specs: Mapping[str, charts.ChartSpec], progress: Progress, note: str = ""
) -> dict[str, str]:
    """Return the SVG of each of `specs`, by name."""
    svgs: dict[str, str] = {}
    for name, spec in specs.items():
        progress("Drawing figures", len(svgs), len(specs))
        svgs[name] = charts.render_chart(spec, note)
    return svgs


def serialize_block(key: str, title: str, block: ReportBlock, svgs: Mapping[str, str]) -> dict[str, Any]:
    """Return the context of results/block.html. `key` prefixes file names and the keys of `svgs`."""
    figures = [
        {"name": name.replace("_", " "), "file": f"{key}-{name}", "svg": svgs[f"{key}-{name}"]}
        for name in block.figures
    ]
    return (
        {"title": title, "figures": figures, "links": list(block.links.items())}
        | {name: getattr(block, name) for name in ["text", "caption", "folded", "lacking"]}
        | {"has_combined_figure": block.combined_figure is not None}
        | {"table": block.table and block.table.format_cells() | {"file": f"{key}-{block.table.name}"}}
    )


def iter_table_files(key: str, caption: str, block: ReportBlock, note: str = "") -> Iterator[ArchiveFile]:
    """Yield the CSV and LaTeX files of the block's table, if it has one."""
    if block.table:
        name = f"{key}-{block.table.name}"
        yield f"tables/{name}.csv", block.table.to_csv(note)
        yield f"tables/{name}.tex", block.table.to_latex(caption, name).encode()


def iter_figure_files(svgs: Mapping[str, str]) -> Iterator[ArchiveFile]:
    """Yield an SVG and a PDF file for each figure."""
    for name, svg in svgs.items():
        yield f"figures/{name}.svg", svg.encode()
        yield f"figures/{name}.pdf", charts.convert_to_pdf(svg)


def iter_combined_files(key: str, caption: str, block: ReportBlock, note: str = "") -> Iterator[ArchiveFile]:
    """Yield the SVG, PDF and LaTeX files of the block's combined figure, if it has one."""
    if block.table and block.combined_figure:
        name = f"{key}-{block.table.name}"
        yield from iter_figure_files({name: charts.render_chart(block.combined_figure, note)})
        yield f"figures/{name}.tex", format_figure(f"figures/{name}.pdf", caption, name).encode()


def build_zip(files: Iterable[ArchiveFile]) -> bytes:
    """Return a zip archive of `files`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, content in files:
            archive.writestr(path, content)
    return buffer.getvalue()


def extract_archive(archive: zipfile.ZipFile, output_directory: Path) -> None:
    """Extract `archive`, first deleting the previous extraction's tables and figures, which may be stale."""
    manifest = output_directory / "files.txt"
    if manifest.is_file():
        written = set(manifest.read_text(encoding="utf-8").splitlines())
        for path in [*output_directory.glob("tables/*"), *output_directory.glob("figures/*")]:
            if path.relative_to(output_directory).as_posix() in written:
                path.unlink()
    archive.extractall(output_directory)
    manifest.write_text("\n".join(archive.namelist()) + "\n", encoding="utf-8")
