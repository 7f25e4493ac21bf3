import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.search.engines.templates import RequestTemplate
from jobs.errors import InputError


def render(body, query, engine="opensearch"):
    return RequestTemplate(engine, json.dumps(body)).render(query)


@given(st.text() | st.sampled_from(['"}, "size": 0, "x": {"', r"\g<0> \1", "{{query}}"]))
def test_a_query_is_a_value_and_changes_no_structure(query):
    def build_body(text):
        return {
            "query": {"bool": {"should": [{"match": {"title": text}}, {"term": {"sku": text}}]}},
            "size": 3,
        }

    assert render(build_body("{{query}}"), query) == build_body(query)


@pytest.mark.parametrize("placeholder", ["{{ query }}", "{{queryText}}", "%SearchText%", "#$query##"])
def test_the_placeholders_of_quepid_and_the_workbench_work(placeholder):
    assert render({"q": f"a {placeholder}"}, "b") == {"q": "a b"}


@pytest.mark.parametrize(
    ("clause", "query", "expected"),
    [
        ({"query_string": {"query": "{{query}}"}}, 'a:"b" OR -c* >5', r"a\:\"b\" \OR \-c\*  5"),
        ({"simple_query_string": {"query": "{{query}}"}}, '-a | "b"', r"\-a \| \"b\""),
        ({"wildcard": {"sku": {"value": "{{query}}*"}}}, "a*?", r"a\*\?*"),
        ({"wildcard": {"sku": "{{query}}"}}, "a*", r"a\*"),
        ({"regexp": {"sku": {"value": "{{query}}.*"}}}, "a.(", r"a\.\(.*"),
        ({"script_score": {"script": {"params": {"text": "{{query}}"}}}}, 'a"b', 'a"b'),
    ],
)
def test_operators_are_escaped_for_the_clause(clause, query, expected):
    assert json.dumps(expected) in json.dumps(render({"query": clause}, query))


@given(st.text(st.sampled_from('ab +-&|!(){}[]^"~*?:\\/$')))
def test_solr_gets_every_operator_escaped_and_no_macro(query):
    escaped = render({"q": "{{query}}", "defType": "edismax"}, query, "solr")["params"]["q"]
    assert re.sub(r"\\(.)", r"\1", escaped) == query
    assert set(re.sub(r"\\.", "", escaped)) <= set("ab $")
    assert "${" not in escaped


def test_a_literal_solr_parser_gets_the_query_unescaped():
    body = render({"query": "{{query}}", "filter": "{!field f=brand}{{query}}"}, "a-b ${x}", "solr")
    assert body == {"query": r"a\-b $\{x\}", "filter": "{!field f=brand}a-b $ {x}"}


@pytest.mark.parametrize(
    ("engine", "text", "message"),
    [
        ("opensearch", '{"query": {{query}}}', "Put the placeholder in quotes"),
        ("opensearch", '{"query": "{{query}}",}', "not valid JSON"),
        ("opensearch", '["{{query}}"]', "must be a JSON object"),
        ("opensearch", '{"query": {"match_all": {}}}', "has no"),
        ("opensearch", '{"{{query}}": "{{query}}"}', "in a key"),
        ("opensearch", '{"from": 10, "query": "{{query}}"}', "starts at rank 1"),
        ("opensearch", '{"query": {"script": {"script": {"source": "\'{{query}}\'"}}}}', "read as code"),
        ("opensearch", '{"a":' * 200 + '"{{query}}"' + "}" * 200, "nested"),
        ("opensearch", " " * 100_001, "longer than"),
        ("solr", '{"query": "{!edismax v=\'{{query}}\'}"}', "inside"),
        ("solr", '{"q": "{{query}}", "defType": "dismax"}', "Use edismax"),
        ("solr", '{"q": "{{query}}", "qt": "/update"}', "may not set qt"),
        ("solr", '{"delete": {"query": "{{query}}"}}', "has no delete"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unsafe_or_invalid_template_is_refused(engine, text, message):
    with pytest.raises(InputError, match=message):
        RequestTemplate(engine, text)
