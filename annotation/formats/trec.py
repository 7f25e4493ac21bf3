"""TREC's line formats: read qrels, and write runs and qrels."""

import math
import re
import zipfile
from array import array
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from annotation.formats import limits
from annotation.formats.columns import LABEL_SCHEMA, UTSB_LABEL_COLUMNS
from annotation.formats.errors import ErrorCollector, format_count
from annotation.formats.files import TextFile
from annotation.formats.query_ids import escape_id, escape_query_id
from annotation.formats.tables import Row, Table
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

Ranking = dict[str, list[tuple[str, float]]]  # each query's documents and scores, best first

_QREL = re.compile(r"^[ \t]*([^\s,;]+[ \t]+)(\S+[ \t]+){1,2}-?\d+(\.0*)?\s*$", re.MULTILINE)


def is_table(table: Table) -> bool:
    """Return whether the file is a table with a header. A `#` comment that lists columns is not one."""
    if not table.has_header or zipfile.is_zipfile(table.file.path):
        return table.has_header
    lines = [line.strip() for line in table.file.head.splitlines() if line.strip()]
    first_fields = next((line.split() for line in lines if not line.startswith("#")), [])
    return not (lines[0].startswith("#") and len(first_fields) >= 4 and has_q0(first_fields))


def has_q0(fields: list[str]) -> bool:
    """Return whether the second field is the constant `Q0` or `0` of a run or qrels line."""
    return fields[1].upper() in ("0", "Q0")


def _read_qrels(file: TextFile) -> Iterator[Row]:
    errors = ErrorCollector()
    for location, fields in errors.iterate(split_lines(file)):
        if len(fields) in (3, 4):
            cells = {"query_id": fields[0], "doc_id": fields[-2], "label": fields[-1]}
            if len(fields) == 4 and fields[1] == "model":  # as the qrels export flags a model's labels
                cells["label_source"] = fields[1]
            yield Row(location, cells)
        else:
            size = format_count(len(fields), "field")
            errors.add(location, f"it has {size}, not query, 0, document and grade.")


def split_lines(file: TextFile) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and whitespace-separated fields of each line that is not blank or a `#` comment."""
    line_count = comment_count = 0
    for line_number, text in enumerate(file.read_lines(), 1):
        if line_number > limits.MAX_LINES:
            raise InputError(f"{file.name}: it has more than {limits.MAX_LINES:,} lines.")
        # Concatenated files have a byte-order mark at the start of each part.
        if not (fields := text.removeprefix("\ufeff").split()):
            continue
        if fields[0].startswith("#"):
            comment_count += 1
        else:
            line_count += 1
            yield f"{file.name}, line {line_number}", fields
    skipped = f", {format_count(comment_count, 'comment')} skipped" if comment_count else ""
    file.set_description(f"{file.name} is {file.encoding} text. Lines: {line_count:,} read{skipped}.")


def sort_by_score(scores: dict[str, float]) -> list[tuple[str, float]]:
    """Return (doc_id, score) in trec_eval's order: by score and then by id, both descending."""
    return sorted(scores.items(), key=itemgetter(1, 0), reverse=True)


def separate_close_scores(results: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Return `results`, best first, with scores that give the same order in float32 as in float64.

    trec_eval 9 and pytrec_eval read scores as float32, and trec_eval 10 as float64. A score is lowered, by
    about one float32 step, only where they would otherwise disagree.
    """
    separated = results[:1]
    for document, score in results[1:]:
        above, above_score = separated[-1]
        rounded, above_rounded = array("f", [score, above_score])
        is_in_order = (rounded, document) < (above_rounded, above) and (score, document) < (
            above_score,
            above,
        )
        if not is_in_order and math.isfinite(above_rounded):
            score = above_rounded - max(abs(above_rounded) * 2**-23, 2**-126)
        separated.append((document, score))
    return separated


def write_run(path: Path, ranking: Ranking, name: str) -> None:
    """Write `ranking` as a TREC run with the tag `name`."""
    with path.open("wb") as file:
        for query, results in ranking.items():
            for rank, (document, score) in enumerate(results, 1):
                file.write(format_line(query, "Q0", document, rank, score, name))


def format_line(query_id: object, *fields: object) -> bytes:
    """Return one line of a run or qrels, with whitespace in the fields escaped."""
    escaped_fields = [escape_query_id(str(query_id)), *(escape_id(str(field)) for field in fields)]
    return (" ".join(escaped_fields) + "\n").encode()


def open_label_file(
    file: Path, progress: Progress = ignore_progress, *, missing: str = ""
) -> tuple[Table, Iterator[Row]]:
    """Return the table and rows of a label table or TREC qrels. For qrels, no title is matched."""
    required = ["query_id|query", "doc_id|url", "|".join([*UTSB_LABEL_COLUMNS, "uts_label"])]
    substitutes = {"query": "query_id", "url": "doc_id"}
    table = Table(
        file, LABEL_SCHEMA, required, substitutes=substitutes, missing_value=missing, progress=progress
    )
    has_qrels = not is_table(table) and _QREL.search(table.file.head.replace("\r", "\n"))
    return table, _read_qrels(table.file) if has_qrels else iter(table)
