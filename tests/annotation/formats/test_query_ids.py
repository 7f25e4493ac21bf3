import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.formats.query_ids import describe_matches, match_query_ids


@pytest.mark.parametrize(
    ("file_ids", "topic_ids", "expected"),
    [
        (["1", "2", "3"], ["MB001", "MB002"], {"1": "MB001", "2": "MB002"}),
        (["MB01"], ["1"], {"MB01": "1"}),
        (["MB01"], ["MB001"], {"MB01": "MB001"}),
        (["051", "100"], ["51", "100"], {"051": "51", "100": "100"}),
        (["1.0", "2.5"], ["1", "2"], {"1.0": "1"}),
        (["q%203"], ["q 3"], {"q%203": "q 3"}),
        (["7", "007"], ["007"], {"007": "007"}),
        (["7"], ["07", "007"], {}),
        (["1"], ["A1", "B1"], {}),
        (["train-1"], ["test-1"], {}),
        (["q1", "2"], ["q1", "q2"], {"q1": "q1"}),
    ],
)
def test_ids_match_only_when_unambiguous(file_ids, topic_ids, expected):
    assert match_query_ids(file_ids, topic_ids) == expected


_IDS = st.sets(st.text("01q ", min_size=1, max_size=3), max_size=8)


@given(_IDS, _IDS)
def test_matching_is_one_to_one_symmetric_and_keeps_equal_ids(file_ids, topic_ids):
    matches = match_query_ids(file_ids, topic_ids)
    assert {topic: key for key, topic in matches.items()} == match_query_ids(topic_ids, file_ids)
    assert len(set(matches.values())) == len(matches)
    assert all(matches[key] == key for key in file_ids & topic_ids)


def test_only_inexact_matches_are_reported():
    assert describe_matches("qrels", {"1": "1"}) == []
    assert describe_matches("qrels", {"1": "MB001", "2": "MB002"}) == [
        "qrels: query '1' was matched to topic 'MB001', and 1 more in the same way."
    ]
