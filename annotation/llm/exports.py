"""The columns that `judge` adds to the export of a label set."""

import json
from collections.abc import Iterable
from typing import Any

from annotation.models import LabelSet

EXTRA_COLUMNS = [
    "benefit",
    "highlights",
    "quotes",
    "unmatched_quotes",
    "truncated_at",
    "uts_explanation",
    "explanation",
]


def load_extra_cells(
    label_set: LabelSet, query_keys: Iterable[str]
) -> dict[tuple[str, str], tuple[Any, ...]]:
    """Return the cells of `EXTRA_COLUMNS` for the labelled pairs of `query_keys`, by their keys."""
    judgments = label_set.llm_judgments.filter(error="", pair__query__key__in=query_keys)
    cells = {}
    for judgment in judgments.select_related("pair__query", "pair__document").defer(
        "pair__document__snapshot"
    ):
        pair, document = judgment.pair, judgment.pair.document
        values = judgment.to_json(document.body, document.digest)
        values["highlights"] = judgment.get_highlights(document.digest)
        for name in ("highlights", "quotes"):
            values[name] = json.dumps(values[name], ensure_ascii=False)
        cells[pair.query.key, document.key] = tuple(values[name] for name in EXTRA_COLUMNS)
    return cells
