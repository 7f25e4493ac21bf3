"""Render the report of a probing or intervention run as page blocks, files and terminal text."""

import json
from typing import Any, NamedTuple

import numpy as np

from analysis.reporting import archive
from analysis.reporting.blocks import ReportBlock
from jobs.progress import Progress


class RenderedReport(NamedTuple):
    answer: str
    blocks: list[dict[str, Any]]
    files: list[archive.ArchiveFile]


def render_report(
    key: str, content: dict[str, Any], blocks: list[tuple[str, ReportBlock]], progress: Progress
) -> RenderedReport:
    """Render the titled `blocks`. `content` has "answer", and is written to KEY.json with null for NaN."""
    specs = {f"{key}-{name}": spec for _, block in blocks for name, spec in block.figures.items()}
    svgs = archive.render_charts(specs, progress)
    content = json.loads(json.dumps(content, default=np.generic.item), parse_constant=lambda name: None)
    files = [(f"{key}.json", json.dumps(content, indent=2, ensure_ascii=False).encode())]
    page = []
    for title, block in blocks:
        files += archive.iter_table_files(key, f"{title}.", block)
        text = "" if block.text == content["answer"] else block.text
        page.append(archive.serialize_block(key, title, block, svgs) | {"text": text})
    return RenderedReport(content["answer"], page, [*files, *archive.iter_figure_files(svgs)])


def format_report(answer: str, blocks: list[dict[str, Any]]) -> str:
    """Return the text and tables of a page's `blocks`, without their intervals."""
    lines = [answer]
    for block in blocks:
        table = block["table"]
        rows = [table["headings"], *table["rows"]] if table and table["rows"] else []
        if rows or block["text"]:
            lines += filter(None, [f"\n{block['title']}", block["text"]])
        widths = [max(len(cell["text"]) for cell in column) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(row, widths, strict=True)
            padded = (f"{cell['text']:{'>' if cell['number'] else '<'}{width}}" for cell, width in cells)
            lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
