import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.llm.answers import Answer, AnswerError, locate_quotes, parse_answer, resolve_benefit
from annotation.text.tokens import normalise_text

JSON_LIKE_TEXT = st.lists(st.sampled_from(['{"label": 0}', *'{}"\\\n\0\ud800é'])).map("".join)


@pytest.mark.parametrize(
    "content",
    [
        '{"label": 2}',
        '{"label": "2", "quotes": null, "benefit": 7}',
        '{"label": 2.0, "explanation": "two\nlines, with {\\"label\\": 0} quoted"}',
        'Sure!\n```json\n{\n  "label": 2\n}\n```\nI hope {this} helps.',
        '<think>Perhaps {"label": 0}, or {"lab...</think>{"label": 2}',
    ],
)
def test_a_label_is_read_from_the_forms_that_models_use(content):
    assert parse_answer(content, 4).label == 2


@pytest.mark.parametrize(
    "content",
    [
        "",
        "2",
        '{"grade": 2}',
        '{"label": true}',
        '{"label": 4}',
        '{"label": -1}',
        '{"label": 1.5}',
        '{"label": [1]}',
        '{"label": NaN}',
        '{"label": 1} or rather {"label": 2}',
        '<think>So far {"label": 2}, but',
        '{"explanation": "The page says {"label": 3}, which',
        '{"a":' * 100_000,
    ],
    ids=lambda content: content[:30],
)
def test_anything_else_is_an_error(content):
    with pytest.raises(AnswerError):
        parse_answer(content, 4)


@given(JSON_LIKE_TEXT, st.lists(JSON_LIKE_TEXT, max_size=3))
def test_no_text_in_an_answer_changes_its_label(explanation, quotes):
    fields = {"explanation": f"<think>{explanation}", "label": 1, "quotes": [*quotes, "</think>"]}
    assert parse_answer(json.dumps(fields), 4).label == 1


@pytest.mark.parametrize(
    ("label", "stated", "expected"),
    [(2, "confirmed", "revised"), (1, "Not needed", "not_needed"), (1, "revised", ""), (1, "lots", "")],
)
def test_the_benefit_is_revised_exactly_when_the_label_changed(label, stated, expected):
    assert resolve_benefit(1, parse_answer(json.dumps({"label": label, "benefit": stated}), 4)) == expected


def test_a_missing_benefit_is_not_invented():
    assert resolve_benefit(1, Answer(1)) == ""


def test_quotes_match_despite_case_spacing_and_typography_but_not_paraphrase():
    body = "🥚 Eggshell aside, it’s an Egg.\n\nBoil  it — café style. 把鸡蛋煮七分钟。"
    quotes = ["It's an egg. Boil it - cafe\u0301", "Egg", "鸡蛋", "Boil the egg", "\u200b\0", "Boil the egg"]
    ranges, unmatched = locate_quotes(quotes, body)
    assert [body[start:end] for start, end in ranges] == ["it’s an Egg.\n\nBoil  it — café", "Egg", "鸡蛋"]
    assert ranges[1][0] == body.index("Egg.") and unmatched == ["Boil the egg", "\u200b\0"]


@given(st.text("ab İß🥚\n’.", min_size=1).map(normalise_text).filter(bool), st.data())
def test_every_passage_of_the_body_is_found(body, data):
    quote = body[data.draw(st.integers(0, len(body) - 1)) :][: data.draw(st.integers(1, 9))]
    ranges, _ = locate_quotes([quote], body)
    assert [body[start:end].split() for start, end in ranges] == [quote.split()] * bool(quote.strip())
