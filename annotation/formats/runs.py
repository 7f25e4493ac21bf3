"""Read a run: TREC's lines, their shorter variants, or a table."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, groupby, pairwise
from operator import gt, lt, neg
from pathlib import Path

from annotation.formats import columns, limits, trec
from annotation.formats.columns import TableSchema
from annotation.formats.errors import ErrorCollector, format_count, quote_value
from annotation.formats.files import TextFile
from annotation.formats.tables import Row, Table
from annotation.formats.values import Cells, normalise_name, parse_id, parse_number
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

RUN_ORDERS = ("score", "rank")
ResolvePair = Callable[[Cells], tuple[str, str]]

_RUN_SCHEMA: TableSchema = {
    "query_id": columns.QUERY_ID_ALIASES,
    "query": columns.QUERY_ALIASES,
    "doc_id": [*columns.DOC_ID_ALIASES, "id"],
    "url": columns.URL_ALIASES,
    "rank": ["position"],
    "score": ["similarity", "sim", "logit"],
    "distance": [],
    "run": ["run_id", "run_name", "run_tag", "system", "tag"],
}
_SUBSTITUTES = {"query": "query_id", "url": "doc_id", "distance": "score"}
# By the number of fields in the first line.
_LAYOUTS = {
    3: ("query_id", "doc_id", "rank"),  # MS MARCO
    4: ("query_id", "doc_id", "rank", "score"),  # ColBERT
    5: ("query_id", "Q0", "doc_id", "rank", "score"),
    6: ("query_id", "Q0", "doc_id", "rank", "score", "tag"),
}
_RANK = re.compile(r"\s*\d+(?:\.0*)?\s*")  # beside a score, any other rank is ignored
_MIN_SORTED_ROWS = 10  # fewer rows may be in ascending order by chance


@dataclass(slots=True)
class _QueryResults:
    """One query's results, in file order."""

    scores: dict[str, float] = field(default_factory=dict)
    ranks: "array[float]" = field(default_factory=lambda: array("d"))  # NaN where the file has none


def read_run(
    path: Path,
    progress: Progress = ignore_progress,
    *,
    order_by: str = "",
    resolve_pair: ResolvePair | None = None,
) -> trec.Ranking:
    """Return each query's results, best first.

    The default order is trec_eval's: by score and then by id, both descending. A run whose ranks
    contradict that in most queries raises InputError, unless `order_by` is "score" or "rank". Results
    ordered by rank get the scores -1, -2 and so on. `resolve_pair` returns the query id and document id
    of a table's row, which may then give a query's text or a URL instead.
    """
    if order_by not in ("", *RUN_ORDERS):
        raise InputError(f"--order-by must be score or rank; got {quote_value(order_by)}.")
    keys = ["query_id|query", "doc_id|url"] if resolve_pair else ["query_id", "doc_id"]
    required = [*keys, "score|rank|distance"]
    table = Table(path, _RUN_SCHEMA, required, substitutes=_SUBSTITUTES, progress=progress)
    is_table = trec.is_table(table)
    errors = ErrorCollector()
    run, has_scores = None if is_table or order_by == "rank" else _read_regular_run(table.file), True
    if run is None:
        rows = iter(table) if is_table else _read_lines(table, order_by, errors)
        run, has_scores = _collect_results(rows, order_by, resolve_pair if is_table else None, errors)
    if not run:
        raise InputError(f"{path.name}: the run has no results.")
    if not (has_scores or order_by or is_table):
        has_scores = _resolve_third_column(path.name, run)
    if not has_scores or order_by == "rank":
        ranking, order = {query: _order_by_rank(results) for query, results in run.items()}, "rank."
    else:
        ranking = {query: trec.sort_by_score(results.scores) for query, results in run.items()}
        order = "distance." if "distance" in table.matched_titles else "score."
        if not order_by and (conflict_count := _check_score_order(path.name, run)):
            order += f" Its ranks give another order for {format_count(conflict_count, 'topic')}."
    file_note = table.file.options.descriptions[path]()
    total = format_count(sum(map(len, ranking.values())), "result")
    size = f"{total} for {format_count(len(ranking), 'topic')}"
    table.file.set_description(f"{file_note} It has {size}, ordered by {order}")
    return ranking


def _read_regular_run(file: TextFile) -> dict[str, _QueryResults] | None:
    """Read six-column lines a block at a time, which is several times faster than one at a time.

    Return None at the first line that needs any check or correction by `_collect_results`.
    """
    run: dict[str, _QueryResults] = {}
    line_count = 0
    for block in file.read_blocks(whole_lines=True):
        if not (parsed := _parse_regular_block(block)):
            return None
        query_ids, doc_ids, ranks, scores = parsed
        if (line_count := line_count + len(doc_ids)) > limits.MAX_LINES:
            return None
        end = 0
        for query_id, group in groupby(query_ids):
            start, end = end, end + len(list(group))
            results = run.setdefault(query_id, _QueryResults())
            results.scores.update(zip(doc_ids[start:end], scores[start:end], strict=True))
            results.ranks.extend(ranks[start:end])
            if len(results.scores) != len(results.ranks):  # a repeated document
                return None
    if run:
        file.set_description(f"{file.name} is {file.encoding} text. Lines: {line_count:,} read.")
    return run or None


def _parse_regular_block(block: str) -> tuple[list[str], list[str], array[float], list[float]] | None:
    """Return the query ids, document ids, ranks and scores of `block`, or None if a line is irregular."""
    text = block.strip().replace("\r\n", "\n") + "\n"
    fields, line_count = text.replace("\n", " \0 ").split(), text.count("\n")  # NUL marks each line's end
    if not text.isascii() or "\r" in text or len(fields) != 7 * line_count or set(fields[6::7]) != {"\0"}:
        return None
    query_ids, constants, doc_ids, ranks, scores, tags = (fields[column::7] for column in range(6))
    ids = [*set(query_ids), *doc_ids]
    id_text = " " + " ".join(ids)
    is_regular = (
        constants.count(constants[0]) == tags.count(tags[0]) == len(tags)
        and trec.has_q0(fields)
        and id_text.isprintable()
        and "+" not in id_text  # as in 1E+17, an id that a spreadsheet rounded
        and " #" not in id_text
        and max(map(len, ids)) <= limits.MAX_ID_BYTES
        and "".join(ranks).isdigit()
    )
    try:
        numbers = list(map(float, scores))
    except ValueError:
        return None
    if not (is_regular and math.isfinite(sum(numbers))):
        return None
    return query_ids, doc_ids, array("d", list(map(float, ranks))), numbers


def _read_lines(table: Table, order_by: str, errors: ErrorCollector) -> Iterator[Row]:
    lines = trec.split_lines(table.file)
    if not (first_line := next(lines, None)):
        raise InputError(f"{table.file.name}: the file is empty.")
    location, fields = first_line
    if len(fields) == 4 and trec.has_q0(fields) and fields[3].lstrip("-").isdigit():
        raise InputError(f"{location}: this looks like qrels (query, 0, document, grade), not a run.")
    if len(fields) == 1:
        raise InputError(
            f"{location}: it has 1 field. Separate the fields by spaces or tabs, or add a header that names "
            "query_id, doc_id, and score or rank."
        )
    lacks_q0 = len(fields) == 5 and not trec.has_q0(fields)
    layout = _LAYOUTS[6 if lacks_q0 or len(fields) not in _LAYOUTS else len(fields)]
    doc_id_names = map(normalise_name, ["doc_id", *columns.DOC_ID_ALIASES])
    is_header = len(fields) == len(layout) and normalise_name(fields[layout.index("doc_id")]) in doc_id_names
    if len(fields) == 3 and (order_by == "score" or normalise_name(fields[2]) == "score"):
        layout = ("query_id", "doc_id", "score")
    for location, fields in lines if is_header else chain([first_line], lines):
        has_spaced_tag = len(fields) > len(layout) == 6 and fields[3].isdigit() and trec.has_q0(fields)
        if len(fields) == len(layout) or has_spaced_tag:
            yield Row(location, zip(layout, fields, strict=False))
        else:
            hint = " Write a space in an id as %20." if len(fields) > len(layout) else ""
            expected = f"{len(layout)} ({', '.join(layout)})"
            errors.add(location, f"it has {format_count(len(fields), 'field')}, not {expected}.{hint}")


def _collect_results(
    rows: Iterator[Row], order_by: str, resolve_pair: ResolvePair | None, errors: ErrorCollector
) -> tuple[dict[str, _QueryResults], bool]:
    """Return the results by query id, and whether the file has scores."""
    run: dict[str, _QueryResults] = {}
    has_scores, run_name = False, ""
    parse_query_id = cache(lambda cell: parse_id({"query_id": cell}, "query_id"))
    for row_count, row in enumerate(errors.iterate(rows), 1):
        if row_count > limits.MAX_LINES:
            raise InputError(f"{row.location}: a run may have up to {limits.MAX_LINES:,} results.")
        if row.get("run") and row["run"] != (run_name := run_name or row["run"]):
            names = f"{quote_value(run_name)} and {quote_value(row['run'])}"
            raise InputError(f"{row.location}: the table holds several runs, {names}. Give a file for each.")
        try:
            if resolve_pair:
                query, document = resolve_pair(row)
            else:
                query, document = parse_query_id(row["query_id"]), parse_id(row, "doc_id")
            has_scores = "score" in row or "distance" in row
            if order_by == "score" and not has_scores:
                raise InputError("there is no score, which --order-by score needs.")
            if "rank" in row and (order_by == "rank" or not has_scores):
                score = rank = _parse_number(row, "rank")
            else:
                score = _parse_number(row, "score") if "score" in row else -_parse_number(row, "distance")
                rank = float(row["rank"]) if _RANK.fullmatch(row.get("rank", "")) else math.nan
            results = run.get(query) or run.setdefault(query, _QueryResults())
            if document not in results.scores:
                results.scores[document] = score
                results.ranks.append(rank)
            elif results.scores[document] != score:
                kind = "ranks" if score is rank else "scores"
                raise InputError(f"document {quote_value(document)} has two {kind} for this query.")
        except InputError as error:
            errors.add(row.location, error)
    return run, has_scores


def _parse_number(row: Row, column: str) -> float:
    try:  # fast path: a run has millions of plain numbers
        if math.isfinite(plain_number := float(row[column])):
            return plain_number
    except ValueError:
        pass
    if (number := parse_number(row, column)) is None:
        raise InputError(f"{column} is not a number.")
    return number


def _order_by_rank(results: _QueryResults) -> list[tuple[str, float]]:
    """Return the results by rank, with scores -1, -2 and so on. Equal or missing ranks keep file order."""
    ranks = dict(zip(results.scores, results.ranks, strict=True))
    documents = ranks if any(map(math.isnan, results.ranks)) else sorted(ranks, key=ranks.__getitem__)
    return [(document, -float(position)) for position, document in enumerate(documents, 1)]


def _resolve_third_column(file_name: str, run: Mapping[str, _QueryResults]) -> bool:
    """Return whether the last of three columns holds scores, and if so clear the ranks in `run`.

    Raise InputError for integers that may be scores or grades instead of ranks.
    """
    if not all(rank.is_integer() for results in run.values() for rank in results.ranks):
        for results in run.values():
            results.ranks = array("d", [math.nan] * len(results.ranks))
        return True
    for query, results in run.items():
        ranks = results.ranks
        is_descending = len(ranks) > 1 and all(first > second for first, second in pairwise(ranks))
        if is_descending or len(set(ranks)) < len(ranks):
            cause = "descend" if is_descending else "repeat"
            raise InputError(
                f"{file_name}: the numbers in the third column {cause} for query {quote_value(query)}, "
                "so they may not be ranks. Give --order-by score or --order-by rank."
            )
    return False


def _check_score_order(file_name: str, run: Mapping[str, _QueryResults]) -> int:
    """Return the number of queries whose ranks contradict their scores.

    Raise InputError if in most queries the scores only rise with the rank, or are all equal.
    """
    trends, conflict_count = Counter[str](), 0
    for results in run.values():
        has_ranks = not any(map(math.isnan, results.ranks)) and len(set(results.ranks)) > 1
        scores = list(results.scores.values())
        if has_ranks and not all(map(lt, results.ranks, results.ranks[1:])):
            scores = [-score for _, score in sorted(zip(results.ranks, map(neg, scores), strict=True))]
        elif not has_ranks and len(scores) < _MIN_SORTED_ROWS:
            continue
        rises = any(map(lt, scores, scores[1:]))
        falls = any(map(gt, scores, scores[1:]))
        conflict_count += has_ranks and rises
        if falls or not (rises or has_ranks):
            trends[""] += 1
        elif rises:
            trends[f"rise {'with the rank' if has_ranks else 'down the file'}, as distances do"] += 1
        else:
            trends["are all equal, although the ranks differ"] += 1
    if trends[""] * 2 < trends.total():
        trend = max(filter(None, trends), key=trends.__getitem__)
        raise InputError(
            f"{file_name}: in {trends[trend]:,} of {format_count(len(run), 'topic')} the scores {trend}. "
            "Give --order-by rank to trust the ranks, or --order-by score to put the highest score first."
        )
    return conflict_count
