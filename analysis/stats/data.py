"""A study as DataFrames of labels and features, without its text."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis import features
from analysis.features import BLOOM_FEATURE_NAMES, BODY_FEATURES, ESTIMATED_FEATURES
from analysis.stats import PAIR, Lacking, highlights
from analysis.stats.highlights import HIGHLIGHT_COLUMNS, Spans, measure_highlight
from analysis.stats.rankings import rank_by_score
from analysis.stats.run_names import RunNames, validate_run_view
from annotation.aggregation import aggregate_labels
from annotation.text.tokens import compute_body_digest

# Given a table of pairs, yields each non-empty body with the indexes of the rows that have it.
BodyReader = Callable[[pd.DataFrame], Iterable[tuple[str, list[int]]]]

DEFAULT_GRADE_COUNT = 5
TIME_COLUMNS = ["uts_ms", "utsb_ms"]
_NUMERIC_COLUMNS = ["uts_label", "utsb_label", "position", *TIME_COLUMNS]
_FLAG_COLUMNS = ["excluded", "simulated", "seen_before"]


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    scores: pd.DataFrame  # query_id, doc_id, score, and from a ranker also tokens and stop
    model: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    view: str = ""  # "uts" or "utsb", if it is known which input the ranker read
    ranking_name: str = ""  # shared by the views of one ranking

    @cached_property
    def ranking(self) -> pd.DataFrame:
        scores = self.scores.reindex(columns=[*PAIR, "score", "tokens", "stop"])
        return rank_by_score(scores.astype(dict.fromkeys(PAIR, "str") | {"tokens": float, "stop": float}))

    def restrict_to(self, pairs: pd.DataFrame) -> Run:
        """Return this run with only the results in `pairs`."""
        kept = self.ranking.merge(pairs[PAIR])
        return self if len(kept) == len(self.scores) else replace(self, scores=kept)


class Data:
    """The input of a report.

    `pairs` has the columns of a pairs file, and optionally `ruling`. It may come as an iterable of tables
    of whole queries, since the text is measured and discarded. `judgments` has the columns of a labels
    file, and optionally `highlights` (lists of [start, end]) and `ruling`. `reference` has query_id, doc_id
    and grade; if it is given, the two runs are scored on it alone, under the name `reference_title`.

    `grades` is the number of grades or their names. It defaults to the `grades` column of `judgments`, or
    else to 5. `read_bodies` replaces the `body` column, for bodies that do not fit in memory together.
    No run is scored on `sampled_queries`, for which `judgments` are only a sample, or likewise on
    `sampled_reference_queries` by `reference`.
    """

    pairs: pd.DataFrame

    def __init__(
        self,
        pairs: pd.DataFrame | Iterable[pd.DataFrame],
        judgments: pd.DataFrame,
        *,
        grades: int | Sequence[str] | None = None,
        uts: Run | None = None,
        utsb: Run | None = None,
        replicate: Run | None = None,
        systems: Sequence[Run] = (),
        reference: pd.DataFrame | None = None,
        reference_grades: int | None = None,
        reference_title: str = "reference",
        read_bodies: BodyReader | None = None,
        sampled_queries: Iterable[str] = (),
        sampled_reference_queries: Iterable[str] = (),
    ) -> None:
        self._sampled_queries = set(sampled_queries)
        self._sampled_reference_queries = set(sampled_reference_queries)
        self.grades = _resolve_grades(grades, judgments)
        for run, position in [(uts, "uts"), (utsb, "utsb"), (replicate, "uts")]:
            if run:
                validate_run_view(run.name, run.view, position)
        self.uts, self.utsb, self.replicate, self.systems = uts, utsb, replicate, systems
        self.reference = _select_columns(pd.DataFrame() if reference is None else reference, ["grade"])
        self.reference_grades, self.reference_title = reference_grades or len(self.grades), reference_title
        if len(self.reference) and not reference_grades:
            raise ValueError("Reference labels have a scale of their own. Give it as `reference_grades`.")
        rulings = _select_columns(judgments, ["ruling"]).dropna().drop_duplicates(PAIR)
        judgments = _read_judgments(judgments)
        _validate_scale(judgments[["uts_label", "utsb_label"]], len(self.grades), "grades")
        _validate_scale(self.reference[["grade"]], self.reference_grades, "reference_grades")

        chunks = [pairs] if isinstance(pairs, pd.DataFrame) else pairs
        self._measure_pairs(chunks, judgments, read_bodies or _read_body_column)
        self.pairs = self.pairs.fillna({"ruling": self.pairs[PAIR].merge(rulings, how="left")["ruling"]})
        self.with_excluded = judgments.drop(columns="highlights").merge(self.pairs[PAIR])
        self.judgments = self.with_excluded[~self.with_excluded["excluded"]].reset_index(drop=True)

    def _measure_pairs(
        self, chunks: Iterable[pd.DataFrame], judgments: pd.DataFrame, read_bodies: BodyReader
    ) -> None:
        spans_by_pair: dict[tuple[str, str], dict[str, Spans]] = defaultdict(dict)
        highlighted = judgments[judgments["highlights"].notna() & ~judgments["excluded"]]
        for query, doc, assessor, spans in _iter_rows(highlighted, *PAIR, "assessor", "highlights"):
            spans_by_pair[query, doc][assessor] = spans
        scored = _iter_rows(self.utsb.ranking.merge(highlighted[PAIR]), *PAIR, "stop") if self.utsb else []
        stops = {(query, doc): stop for query, doc, stop in scored}

        given, measured, tokens = [], [], []
        passages: list[tuple[Any, ...]] = []
        for chunk in chunks:
            chunk = chunk[chunk["check_only"].ne(True)] if "check_only" in chunk else chunk
            chunk = chunk.astype(dict.fromkeys(PAIR, "str")).reset_index(drop=True)
            texts = chunk.reindex(columns=[*PAIR, "query", "snippet"]).astype(object).fillna("").to_numpy()
            body_features = np.full((len(chunk), len(BODY_FEATURES)), np.nan)
            for body, row_indexes in read_bodies(chunk):
                body_features[row_indexes] = features.measure_body(body, texts[row_indexes, 2])
                for query, doc, _, snippet in texts[row_indexes]:
                    if spans_by_assessor := spans_by_pair.get((query, doc)):
                        stop = stops.get((query, doc), np.nan)
                        passages += _measure_highlights(query, doc, spans_by_assessor, snippet, body, stop)
                        if len(spans_by_assessor) > 1:
                            spans = list(spans_by_assessor.values())
                            tokens.append((query, doc, *highlights.count_token_coincidences(body, spans)))
            chunk_features = features.features(chunk.drop(columns="body", errors="ignore"))
            chunk_features[BODY_FEATURES] = body_features
            bloom_columns = chunk.columns.intersection(list(BLOOM_FEATURE_NAMES))
            given.append(_select_columns(chunk, [*ESTIMATED_FEATURES, *bloom_columns]))
            measured.append(_select_columns(chunk, ["rank", "ruling", "set_aside"]).join(chunk_features))

        self.pairs = _require_unique(_sort_rows(pd.concat(measured)), PAIR)
        self._drop_incomparable_estimates(_sort_rows(pd.concat(given)))
        self.highlights = _sort_rows(pd.DataFrame(passages, columns=[*PAIR, "assessor", *HIGHLIGHT_COLUMNS]))
        token_columns = [*PAIR, "neither", "one", "both", "chance_both"]
        self.token_agreement = _sort_rows(pd.DataFrame(tokens, columns=token_columns))

    def _drop_incomparable_estimates(self, given: pd.DataFrame) -> None:
        """Set `feature_sources`. Estimates lie in [0, 1], so they cannot fill a column of another scale."""
        self.feature_sources = features.describe(given)
        for name in ESTIMATED_FEATURES:
            if not features.is_on_unit_scale(given[name]):
                is_given = given[name].notna().groupby(given["query_id"]).transform("any")
                self.pairs[name] = self.pairs[name].where(is_given)
                self.feature_sources.loc[name, "source"] = "given"

    @property
    def run_names(self) -> RunNames:
        uts, utsb = self.uts, self.utsb
        if not (uts and utsb):
            return RunNames()
        if uts.view and utsb.view and uts.ranking_name == utsb.ranking_name:
            return RunNames(is_trained_per_view=uts.model != utsb.model)
        return RunNames(uts.name, utsb.name + " (2)" * (utsb.name == uts.name), is_page_effect=False)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Each pair's aggregated label in each view; NaN if it has none."""
        table = self.pairs[PAIR].copy()
        judged = self.judgments.merge(table.reset_index(names="row"))
        for column, rulings in [("uts_label", []), ("utsb_label", self.pairs["ruling"].dropna().items())]:
            grades = _iter_rows(judged.dropna(subset=column), "row", column)
            table[column] = pd.Series(aggregate_labels(grades, rulings), dtype=float)
        return table

    @property
    def human_title(self) -> str:
        """The name of the study's own judgments as a label set."""
        return "human" + " (simulated assessors)" * bool(self.with_excluded["simulated"].any())

    @property
    def label_title(self) -> str:
        """The name of the label set on which the two runs are scored."""
        return self.human_title if self.reference.empty else self.reference_title

    def get_sampled_queries(self, *, reference: bool = True) -> set[str]:
        """Return the queries for which `compute_gains` has only a sample of the labels."""
        uses_reference = reference and not self.reference.empty
        return self._sampled_reference_queries if uses_reference else self._sampled_queries

    def compute_gains(self, view: str, *, reference: bool = True) -> pd.DataFrame:
        """Return each pair's label in `view` over the top grade.

        Reference labels, if there are any and `reference` is true, replace all the judgments. They are UTSB
        labels, so the UTS view then has none.
        """
        if reference and not self.reference.empty:
            gains = self.reference[PAIR].assign(gain=self.reference["grade"] / (self.reference_grades - 1))
            return gains if view == "utsb" else gains.iloc[:0]
        return self.labels[PAIR].assign(gain=self.labels[f"{view}_label"] / (len(self.grades) - 1)).dropna()

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The judgments with both labels, with the sign of their `change` and their pair's features."""
        both = self.judgments.dropna(subset=["uts_label", "utsb_label"])
        if both.empty:
            raise Lacking("This needs judgments with both labels. Invite assessors, or import their labels.")
        both = both.assign(change=np.sign(both["utsb_label"] - both["uts_label"]))
        return both.merge(self.pairs[[*PAIR, *features.get_feature_names(self.pairs)]])


def _parse_spans(cell: Any) -> Spans | None:
    """Return the spans of a cell, which is JSON in a CSV file; None if there are none."""
    spans = json.loads(cell) if cell and isinstance(cell, str) else cell
    return spans if isinstance(spans, list | tuple) and spans else None


def _iter_rows(table: pd.DataFrame, *columns: str) -> Iterable[Any]:
    return zip(*(table[column].tolist() for column in columns), strict=True)


def _sort_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Sort by key, so that the input order does not affect folds, resampling or rounding."""
    keys = [name for name in [*PAIR, "assessor", "start"] if name in table]
    return table.sort_values(keys, ignore_index=True)


def _require_unique(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    if len(repeated := table.loc[table.duplicated(keys), keys]):
        raise ValueError(f"More than one row has {repeated.iloc[0].to_dict()}.")
    return table


def _select_columns(table: pd.DataFrame, float_columns: list[str]) -> pd.DataFrame:
    types = dict.fromkeys(PAIR, "str") | dict.fromkeys(float_columns, "float")
    # A view of the ids could keep the whole table alive, bodies and all.
    return table.reindex(columns=list(types)).astype(types).copy()


def _read_judgments(table: pd.DataFrame) -> pd.DataFrame:
    """Return the counted judgments with every column present. An export also holds uncounted ones."""
    for column, counted_value in [("status", "finished"), ("kind", "study"), ("late", False)]:
        if column in table:
            table = table[table[column].isna() | table[column].isin([counted_value])]
    others = table.reindex(columns=["assessor", "benefit", "reason", "highlights", *_FLAG_COLUMNS])
    images = table.reindex(columns=["marked_images", "views_used"])
    rows = _select_columns(table, _NUMERIC_COLUMNS).assign(
        **{name: others[name].astype("str").fillna("") for name in ["assessor", "benefit", "reason"]},
        **{name: others[name].eq(True) for name in _FLAG_COLUMNS},
        highlights=others["highlights"].map(_parse_spans),
        has_marked_image=images["marked_images"].map(_parse_spans).notna(),
        views_used=images["views_used"].astype("str").fillna(""),
    )
    rows.loc[(rows["utsb_label"] - rows["uts_label"]).abs() > 0, "benefit"] = "revised"
    return _require_unique(_sort_rows(rows.dropna(subset="utsb_label")), [*PAIR, "assessor"])


def _validate_scale(labels: pd.DataFrame, grades: int, argument: str) -> None:
    if not (labels.isin(range(grades)) | labels.isna()).all(axis=None):
        raise ValueError(
            f"Labels must be whole numbers from 0 to {grades - 1}. Give their scale as `{argument}`."
        )


def _resolve_grades(grades: int | Sequence[str] | None, judgments: pd.DataFrame) -> list[str]:
    """Return the names of the grades. Raise ValueError if `grades` contradicts the `grades` column."""
    stated_counts = sorted(set(map(int, judgments["grades"].dropna()))) if "grades" in judgments else []
    if len(stated_counts) > 1:
        raise ValueError(f"The `grades` column of `judgments` must hold one scale; got {stated_counts}.")
    if grades is None:
        grades = stated_counts[0] if stated_counts else DEFAULT_GRADE_COUNT
    names = [str(grade) for grade in (range(grades) if isinstance(grades, int) else grades)]
    if stated_counts and stated_counts[0] != len(names):
        raise ValueError(
            f"`grades` gives {len(names)} grades, but the `grades` column of `judgments` says "
            f"{stated_counts[0]}. Omit `grades` to use the column."
        )
    return names


def _read_body_column(chunk: pd.DataFrame) -> Iterator[tuple[str, list[int]]]:
    """Implement BodyReader. Raise ValueError for a body that still has a CSV export's apostrophe."""
    columns = chunk.reindex(columns=["doc_id", "body", "body_digest"]).astype(object).fillna("")
    for index, (doc_id, body, body_digest) in enumerate(_iter_rows(columns, *columns)):
        if body.startswith("'") and compute_body_digest(body[1:]) == body_digest:
            raise ValueError(
                f"The body of doc_id {doc_id!r} starts with the apostrophe that a CSV export adds to protect "
                "spreadsheets, which shifts its highlights. Read exports with analysis.exports.load_exports."
            )
        if body:
            yield body, [index]


def _measure_highlights(
    query_id: str, doc_id: str, spans_by_assessor: dict[str, Spans], snippet: str, body: str, stop: float
) -> Iterator[tuple[Any, ...]]:
    snippet_words = highlights.normalise_words(snippet)
    for assessor, spans in spans_by_assessor.items():
        for start, end in spans:
            seed = zlib.crc32(repr((query_id, doc_id, start, end)).encode())
            yield query_id, doc_id, assessor, *measure_highlight(body, start, end, snippet_words, stop, seed)
