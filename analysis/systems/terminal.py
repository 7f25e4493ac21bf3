"""A comparison as plain text."""

from collections.abc import Iterator, Sequence

from analysis.systems import wording
from analysis.systems.sampling import wording as sample_wording
from analysis.systems.sampling.tables import build_text_tables
from analysis.systems.wording import Result


def format_comparison(result: Result) -> str:
    """Return the table of systems with its findings, and any agreement between label sets."""
    iter_paragraphs = _iter_estimate_paragraphs if "sample" in result else _iter_system_paragraphs
    paragraphs = list(iter_paragraphs(result)) if result["systems"] else []
    if against := result.get("against"):
        grades = [str(grade) for grade in range(against["labels"]["grade_count"])]
        rows = [
            [str(grade), *(f"{count:,}" for count in row)] for grade, row in enumerate(against["confusion"])
        ]
        axes = f"Pairs by grade. Rows: {result['labels']['title']}. Columns: {against['labels']['title']}."
        paragraphs += [
            wording.describe_label_agreement(result),
            f"{axes}\n{_format_columns([['', *grades], *rows])}",
        ]
        if len(against["systems"]) > 1:
            paragraphs.append(
                "\n".join(wording.describe_conclusions(result, row) for row in against["measures"])
            )
    return "\n\n".join(filter(None, paragraphs))


def _iter_system_paragraphs(result: Result) -> Iterator[str]:
    marks, (first, *others) = wording.format_marks(result), result["measures"]
    table = [["#", "Run", first, "95% interval", *others, "Holes"]]
    for number, row in enumerate(result["systems"], 1):
        cells = [
            f"{wording.format_score(row[m])} {marks.get((row['run'], m), '')}".strip()
            for m in [first, *others]
        ]
        bounds = [wording.format_score(row[f"{first}_{end}"]) for end in ("low", "high")]
        interval = "–" if row[f"{first}_low"] is None else " to ".join(bounds)
        table.append(
            [str(number), " ".join(row["run"].split()), cells[0], interval, *cells[1:], f"{row['holes']:,}"]
        )
    yield wording.describe_scope(result)
    yield _format_columns(table)
    yield "\n".join(filter(None, [wording.describe_outcome(result, first), wording.explain_marks(result)]))
    if holes := wording.describe_holes(result):
        yield f"{holes} --queue-holes queues those; for sparse qrels, give --unjudged-not-relevant."
    yield "\n".join(result["notes"])


def _iter_estimate_paragraphs(result: Result) -> Iterator[str]:
    yield f"{wording.describe_scope(result)}\n{sample_wording.describe_basis(result)}"
    for measure in result["measures"]:
        yield from (_format_columns(table) for table in build_text_tables(result, measure) if len(table) > 1)
    yield sample_wording.describe_outcome(result, result["measures"][0])
    yield " ".join(
        [sample_wording.INTERVAL_CAPTION, *[sample_wording.SETTLED_CAPTION] * bool(result["tests"])]
    )
    yield "\n".join(result["notes"])


def _format_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
