import pytest

from analysis import feature_estimates
from tests.support import estimate_quality


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("How long to boil an egg", 1),
        ("can dogs eat eggs", 1),
        ("卵は何分？", 1),
        ("egg boiling time how long", 0.5),
        ("doctor who", 0),
        ("can opener", 0),
        ("example.com/?id=3", 0),
        ("", 0),
    ],
)
def test_questions_are_detected_by_their_form(query, expected):
    assert feature_estimates.score_question(query) == expected


@pytest.mark.parametrize(
    ("query", "url", "expected"),
    [
        ("bank of acme", "https://www.bankofacme.co.uk/", True),
        ("acme city transit authority", "acta.org", True),
        ("acmebnak", "https://acmebank.com/", True),
        ("acme login", "", True),
        ("acme.com", "", True),
        ("how to login to acme", "https://acme.com/", False),
        ("boiled eggs", "https://recipes.org/boiled-eggs", False),
        ("boiled eggs", "http://[broken", False),
    ],
)
def test_a_query_is_navigational_when_it_names_a_site(query, url, expected):
    assert feature_estimates.is_navigational(query, url) is expected


def test_short_common_queries_are_nearer_the_head():
    queries = ["news", "weather today", "egg boiling time", "sous vide quail egg pasteurisation table"]
    actual = list(map(feature_estimates.estimate_popularity, queries))
    assert 1 > actual[0] > actual[1] > actual[2] > actual[3] > 0


def test_a_first_result_that_stands_out_predicts_good_performance():
    terms = ["the", "quail"]
    clear, flat, common, buried = (
        feature_estimates.predict_performance(terms, results)
        for results in ([set(terms), set()], [set(terms)] * 2, [{"the"}, set()], [set(), set(terms)])
    )
    assert 1 >= clear > flat > common > buried >= 0


def test_navigational_beats_the_simple_rule_on_orcas(data):
    assert estimate_quality.measure_navigational(data)["F1"] > 0.71
