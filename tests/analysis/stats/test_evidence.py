import re

import krippendorff
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.stats import evidence
from analysis.stats.data import Data, Run
from analysis.stats.highlights import count_token_coincidences, is_in_snippet, normalise_words
from analysis.stats.rankers import ReportConfig
from analysis.study_report.evidence import build_visibility_block as describe_reach
from analysis.study_report.question import ReportContext

BODY = "Eggs 🥚 are cheap. Lower the egg into water, and boil it for seven minutes. Cool it under the tap."


def find_span(words):
    return [BODY.index(words), BODY.index(words) + len(words)]


def build_highlighted_data(*highlights, **options):
    pairs = pd.DataFrame([{"query_id": "q", "doc_id": "d", "query": "egg", "body": BODY}])
    judgments = pd.DataFrame(
        {"query_id": "q", "doc_id": "d", "assessor": n, "uts_label": 1, "utsb_label": 2, "highlights": spans}
        for n, spans in enumerate(highlights)
    )
    return Data(pairs.assign(snippet="… lower the egg into water and boil …"), judgments, **options)


@pytest.mark.parametrize(
    ("passage", "snippet", "expected"),
    [
        ("Boil it for seven minutes.", "… and BOIL it, for seven …", True),
        ("boil it for seven minutes", "seven ways to boil it in minutes for you", False),
        ("seven", "for seven minutes", True),
        ("even", "for seven minutes", False),
        ("…", "…", False),
        ("煮七分钟", "把鸡蛋煮七分钟就好", True),
    ],
)
def test_a_highlight_is_in_the_snippet_by_its_runs_of_words(passage, snippet, expected):
    assert is_in_snippet(passage, normalise_words(snippet)) is expected


def test_highlights_are_placed_against_the_snippet_and_the_rankers_stop():
    scores = pd.DataFrame([{"query_id": "q", "doc_id": "d", "score": 0, "stop": BODY.index("minutes")}])
    spans = [
        find_span("Eggs"),
        find_span("the egg into water"),
        find_span("seven minutes"),
        find_span("Cool it"),
    ]
    actual = evidence.tabulate_visibility(build_highlighted_data(spans, utsb=Run("utsb", scores)))
    assert actual.set_index("where")["share"].to_dict() == {
        "in_snippet": 0.25,
        "beyond": 0.25,
        "unseen": 0.25,
    }


def test_agreement_on_highlights_is_alpha_over_tokens():
    data = build_highlighted_data(
        [find_span("boil it for seven")], [find_span("ven minu")], [find_span("🥚"), find_span(" seven ")]
    )
    matrix = np.zeros((3, len(BODY.split())))
    matrix[0, 10:14] = matrix[1, 13:15] = matrix[2, [1, 13]] = 1
    alpha, overlap = evidence.estimate_token_agreement(data)
    assert alpha.value == pytest.approx(krippendorff.alpha(matrix, level_of_measurement="nominal"))
    assert overlap.value == pytest.approx(3 / 8)


@given(st.text("ab \n蛋🥚\xa0", min_size=1), st.data())
def test_a_token_is_marked_when_any_of_it_is(body, draw):
    start = draw.draw(st.integers(0, len(body) - 1))
    end = draw.draw(st.integers(start + 1, len(body)))

    def count(text):
        return len(text.replace("蛋", " 蛋 ").split())

    inside = count(body[start:end])
    assert count_token_coincidences(body, [[[start, end]]] * 2)[:3] == (
        2 * (count(body) - inside),
        0,
        2 * inside,
    )


def build_random_highlights(seed, *, snippet_words=40, from_snippet=0.0, stop=250):
    """Return 20 queries whose highlights are five random words, or with `from_snippet`, the snippet's."""
    rng, pairs, judgments = np.random.default_rng(seed), [], []
    for index in range(60):
        words = [f"w{number:03}" for number in range(rng.integers(60, 120))]
        keys = {"query_id": f"q{index // 3}", "doc_id": f"d{index}"}
        pairs.append(
            keys | {"query": "egg", "body": " ".join(words), "snippet": " ".join(words[:snippet_words])}
        )
        for assessor in "ab":
            first = int(rng.integers(snippet_words - 4 if rng.random() < from_snippet else len(words) - 4))
            judgments.append(keys | {"assessor": assessor, "highlights": [[5 * first, 5 * first + 24]]})
    pairs = pd.DataFrame(pairs)
    run = Run("utsb", pairs.assign(score=0, stop=stop))
    return Data(pairs, pd.DataFrame(judgments).assign(utsb_label=2), utsb=run)


def test_random_highlights_match_their_chance_baselines():
    studies = [build_random_highlights(seed) for seed in range(20)]
    rows = pd.concat(map(evidence.tabulate_visibility, studies))
    means = rows.groupby("where")[["share", "chance"]].mean()
    # Passages that start at the first 37 words have two of their three runs in the snippet.
    expected = np.mean([37 / (word_count - 4) for word_count in range(60, 120)])
    assert means.loc["in_snippet", "chance"] == pytest.approx(expected, abs=0.01)
    assert means["share"].tolist() == pytest.approx(means["chance"].tolist(), abs=0.025)
    assert rows.loc[rows["where"] == "in_snippet", "significant"].sum() <= 2
    tenths = (
        pd.concat(evidence.tabulate_positions(data)[0] for data in studies)
        .groupby("part")[["share", "chance"]]
        .mean()
    )
    assert tenths["share"].tolist() == pytest.approx(tenths["chance"].tolist(), abs=0.02)
    overlaps = [
        (evidence.estimate_token_agreement(d)[1].value, evidence.estimate_chance_overlap(d).value)
        for d in studies
    ]
    assert np.ptp(np.mean(overlaps, axis=0)) < 0.015


@pytest.mark.parametrize(
    ("from_snippet", "expected"), [(0, "not significantly different from"), (0.7, "more than")]
)
def test_the_sentence_on_the_snippet_gives_the_baseline(from_snippet, expected):
    text = describe_reach(
        ReportContext(build_random_highlights(0, from_snippet=from_snippet), ReportConfig(), {})
    ).text
    assert re.search(rf"lay in the snippet already, {expected} the 4\d% expected by chance", text)


def test_an_outcome_that_is_rare_by_chance_is_not_tested():
    row = evidence.tabulate_visibility(build_random_highlights(0, snippet_words=5)).iloc[0]
    assert 0 < row["chance"] < 0.05
    assert np.isnan(row["p"])
