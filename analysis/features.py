"""The 13 query and document features of the paper's Table 1."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from analysis import feature_estimates
from annotation.text.tokens import UNSPACED, tokenise_text

FEATURE_NAMES = {
    "performance": "Performance predictor",
    "navigational": "Navigational",
    "popularity": "Head/tail",
    "question": "Question",
    "query_length": "Query length",
    "url_length": "URL length",
    "title_length": "Title length",
    "snippet_length": "Snippet length",
    "body_length": "Body length",
    "query_in_url": "Query tokens in URL",
    "query_in_title": "Query tokens in title",
    "query_in_snippet": "Query tokens in snippet",
    "query_in_body": "Query tokens in body",
}
FEATURES = list(FEATURE_NAMES)
ESTIMATED_FEATURES = FEATURES[:4]
# Beyond the paper. A table of pairs may have these, from 1 (Remember) to 6 (Create).
BLOOM_FEATURE_NAMES = {"query_bloom": "Query's Bloom level", "page_bloom": "Page's Bloom level"}
QUERY_FEATURES = [*FEATURES[:5], "query_bloom"]
BODY_FEATURES = ["body_length", "query_in_body"]
_MAX_SUBSTRING_MATCHES = 30


def features(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a row of features for each row of `pairs`, which may be any chunk of whole queries.

    `body_length` and `query_in_body` are NaN for a pair without a body.
    """
    texts = [_get_text_column(pairs, name) for name in ("query", "url", "title", "snippet", "body")]
    queries, urls, titles, snippets, bodies = texts
    ranks = _get_float_column(pairs, "rank")
    given = np.column_stack([_get_float_column(pairs, name) for name in ESTIMATED_FEATURES])
    table = np.empty((len(pairs), len(FEATURES)))
    for group in pairs.groupby("query_id", sort=False, observed=True, dropna=False).indices.values():
        rows = np.asarray(group)[np.argsort(ranks[group], kind="stable")]
        query = queries[rows[0]]
        terms = _get_terms(query)
        fields = [(unquote(urls[row]), titles[row], snippets[row], bodies[row]) for row in rows]
        matches = [[_find_terms(terms, text) for text in row_fields] for row_fields in fields]
        top_rows = rows if np.isnan(ranks[rows[0]]) else rows[:1]
        estimated = [
            feature_estimates.predict_performance(terms, [title | text for _, title, text, _ in matches]),
            any(feature_estimates.is_navigational(query, urls[row]) for row in top_rows),
            feature_estimates.estimate_popularity(query),
            feature_estimates.score_question(query),
        ]
        stated = np.fmax.reduce(given[rows])
        table[rows, :4] = np.where(np.isnan(stated), estimated, stated)
        table[rows, 9:] = np.array([list(map(len, match)) for match in matches]) / max(len(terms), 1)
    table[:, 4:9] = np.column_stack([[len(text) for text in column] for column in texts])
    result = pd.DataFrame(table, index=pairs.index, columns=FEATURES)
    result.loc[result["body_length"].to_numpy() == 0, BODY_FEATURES] = np.nan
    bloom = {name: _get_float_column(pairs, name) for name in BLOOM_FEATURE_NAMES if name in pairs}
    return result.assign(**bloom)


def measure_body(body: str, queries: Iterable[str]) -> list[tuple[int, float]]:
    """Return the BODY_FEATURES of one non-empty body under each of `queries`."""
    folded = body.casefold()
    return [
        (len(body), sum(_is_token(term, folded) for term in terms) / max(len(terms), 1))
        for terms in map(_get_terms, queries)
    ]


def is_on_unit_scale(values: pd.Series[float]) -> bool:
    """Return whether all known `values` lie in [0, 1], as Qrelab's estimates do."""
    return bool(values.dropna().between(0, 1).all())


def get_feature_names(table: pd.DataFrame) -> dict[str, str]:
    """Return the display name of each feature of `table`: the paper's, and any Bloom levels."""
    return FEATURE_NAMES | {key: name for key, name in BLOOM_FEATURE_NAMES.items() if key in table}


def describe(queries: pd.DataFrame) -> pd.DataFrame:
    """Return each feature's `name`, `level` and `source` for a table of pairs or queries, reading no text."""
    table = pd.DataFrame({"name": get_feature_names(queries), "level": "pair", "source": "measured"})
    table.index.name = "feature"
    table.loc[table.index.isin(QUERY_FEATURES), "level"] = "query"
    table.loc[table.index.isin(list(BLOOM_FEATURE_NAMES)), "source"] = "model-labelled"
    for name in ESTIMATED_FEATURES:
        is_known = pd.Series(~np.isnan(_get_float_column(queries, name)))
        is_given = is_known.groupby(queries["query_id"].to_numpy()).any()
        source = "estimated" if not is_given.any() else "given" if is_given.all() else "partly estimated"
        table.loc[name, "source"] = source
    return table


@lru_cache(maxsize=1024)
def _get_terms(query: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tokenise_text(query)))


def _find_terms(terms: Iterable[str], text: str) -> set[str]:
    folded = text.casefold()
    return {term for term in terms if _is_token(term, folded)}


def _is_token(term: str, text: str) -> bool:
    """Return whether `term` is a token of `text`. Tokenising only around substring matches is much faster."""
    start = -1
    for _ in range(_MAX_SUBSTRING_MATCHES):
        start = text.find(term, start + 1)
        if start < 0:
            return False
        if UNSPACED.match(term) or term in tokenise_text(text[max(start - 1, 0) : start + len(term) + 1]):
            return True
    return term in _get_token_set(text)


@lru_cache(maxsize=1)
def _get_token_set(text: str) -> frozenset[str]:
    """Return the tokens of `text`. Cached, so that a body under many queries is tokenised once."""
    return frozenset(tokenise_text(text))


def _get_text_column(table: pd.DataFrame, column: str) -> list[str]:
    return table[column].astype(object).fillna("").tolist() if column in table else [""] * len(table)


def _get_float_column(table: pd.DataFrame, column: str) -> np.ndarray[Any, np.dtype[np.float64]]:
    if column not in table:
        return np.full(len(table), np.nan)
    return pd.to_numeric(table[column]).to_numpy(dtype=float, na_value=np.nan)
