import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.features import FEATURES, describe, features
from annotation.text.tokens import compute_token_share, tokenise_text


def build_pairs(**columns):
    table = {
        "query_id": ["007", "007", "7"],
        "query": ["boil an egg", "boil an egg", "acme bank"],
        "url": ["https://a.org/boil_an%20egg", "https://b.org/eggs", "https://www.acmebank.com/"],
        "title": ["Boil an EGG", "Eggs 🥚", "Acme"],
        "snippet": ["Boil it.", "", "Welcome to Acme Bank"],
        "body": ["An egg, boiled.", "Nothing", "bank"],
        "rank": [1, 2, 1],
    }
    return pd.DataFrame(table | columns, index=[30, 10, 20])


def test_lengths_are_in_characters_and_shares_are_of_whole_tokens():
    actual = features(build_pairs())
    assert list(actual.columns) == FEATURES
    assert actual.loc[30, "query_length":].tolist() == [11, 27, 11, 8, 15, 1, 1, 1 / 3, 2 / 3]
    assert actual.loc[10, "query_length":].tolist() == [11, 18, 6, 0, 7, 0, 0, 0, 0]


def test_a_missing_body_is_unknown_and_not_zero():
    actual = features(build_pairs(body=["", None, "bank"]))
    assert actual.isna().sum()[lambda n: n > 0].to_dict() == {"body_length": 2, "query_in_body": 2}


def test_the_studys_columns_take_precedence_and_the_rest_are_marked_as_estimates():
    table = build_pairs(navigational=[1, 1, 0], popularity=[None, 0.25, None])
    actual = features(table)
    assert actual["navigational"].tolist() == [1, 1, 0]
    assert actual["popularity"].tolist() == [0.25, 0.25, features(build_pairs()).loc[20, "popularity"]]
    assert describe(table)["source"].tolist()[:5] == [
        "estimated",
        "given",
        "partly estimated",
        "estimated",
        "measured",
    ]


def test_only_the_top_result_can_make_a_query_navigational():
    urls = ["https://news.org/story", "https://acmebank.com/", ""]
    table = build_pairs(query=["acme bank"] * 3, url=urls)
    assert features(table).loc[30, "navigational"] == 0
    assert features(table.assign(rank=[2, 1, 1])).loc[30, "navigational"] == 1
    assert features(table.drop(columns="rank")).loc[30, "navigational"] == 1


def test_no_estimate_reads_a_body():
    estimates = FEATURES[:4]
    assert features(build_pairs())[estimates].equals(
        features(build_pairs(body="boil an egg acme bank"))[estimates]
    )


def test_chunks_of_whole_queries_in_any_order_give_the_same_rows():
    table = build_pairs()
    chunks = pd.concat(features(chunk) for _, chunk in table[::-1].groupby("query_id"))
    pd.testing.assert_frame_equal(chunks.loc[table.index], features(table))


def test_no_pairs_give_an_empty_table():
    assert features(build_pairs()[:0]).shape == (0, 13)


@given(st.text("aA b_-é\u0301ß卵茹で1🥚", max_size=8), st.text("aA b_-é\u0301ßs卵茹で1🥚\n", min_size=1))
def test_shares_follow_the_shared_rule_for_tokens(query, body):
    body = "aab " * 40 + body
    actual = features(pd.DataFrame({"query_id": ["q"], "query": [query], "body": [body]})).iloc[0]
    assert actual["query_in_body"] == pytest.approx(
        compute_token_share(query, body) if tokenise_text(query) else 0
    )
    assert np.all((actual[:4] >= 0) & (actual[:4] <= 1))
