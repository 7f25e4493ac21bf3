"""Markup on which the HTML parser is quadratic must not reach it."""

import random

import pytest
from resiliparse.parse.html import HTMLTree

from annotation.formats.html import limits
from annotation.formats.html.extract import extract_page
from annotation.formats.html.parsing import parse_html
from annotation.text.tokens import clean_text
from jobs.errors import InputError
from tests.support.web import generate_tag_soup


@pytest.mark.parametrize("template", [" a{}", ' a{}=">"', "/a{}", "\na{} = 'b c'", "a{}=''"])
def test_a_tag_with_100_000_attributes_keeps_its_first_and_its_text(template):
    attributes = " " + "".join(map(template.format, range(100_000)))
    paragraph = parse_html(f"<p{attributes}>Text</p{attributes}>").body.first_child
    assert (paragraph.text, len(paragraph.attribute_names)) == ("Text", limits.ATTRIBUTES)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("<body a{0}>", "distinct tag and attribute names"),
        ("<t{0}></t{0}>", "distinct tag and attribute names"),
        ("<span></x>", "nested more than 400 deep"),
        ("<svg><g>", "nested more than 400 deep"),
    ],
)
def test_repeated_markup_is_refused_before_it_is_parsed(template, message):
    with pytest.raises(InputError, match=message):
        parse_html("".join(map(template.format, range(11_000))))


def test_the_options_of_a_select_are_not_parsed():
    tree = parse_html("<select>" + "<option selected>a" * 1000 + "</select><p>Text")
    assert (tree.body.query_selector("option"), tree.body.query_selector("p").text) == (None, "Text")


def test_a_long_attribute_is_not_copied_into_every_paragraph():
    tree = parse_html(f"<p><a class=c href='{'x' * 100_000}'>" + "<p>Text" * 1000)
    assert tree.body.last_child.html == '<p><a class="c" href="">Text</a></p>'


@pytest.mark.parametrize(
    "repeated", ["<tr><td><font>a", "<p><span>a", "<li><a href=x>a", "<br>", "<svg><path d=1 /></svg>"]
)
def test_omitted_end_tags_are_not_taken_for_nesting(repeated):
    assert "Text" in extract_page("Text<table>" + repeated * 2100).body


@pytest.mark.parametrize("wrapper", ["<script>{}</script>", "<!--{}-->", "<p title='{}'>"])
def test_markup_in_a_script_comment_or_attribute_is_not_counted(wrapper):
    assert extract_page(wrapper.format("<div>" * 3000) + "Text").body == "Text"


def test_ordinary_markup_parses_as_it_does_without_the_scan():
    rng = random.Random(0)
    for html in (generate_tag_soup(rng).replace("<select", "<span") for _ in range(200)):
        assert parse_html(html).body.html == HTMLTree.parse(clean_text(html)).body.html


def test_an_empty_svg_title_does_not_end_the_scan():
    attributes = "".join(f" a{index}" for index in range(1000))
    paragraph = parse_html(f"<svg><title/></svg><p{attributes}>Text").body.query_selector("p")
    assert len(paragraph.attribute_names) == limits.ATTRIBUTES


def test_mismatched_heading_tags_do_not_count_as_nesting():
    assert len(parse_html("<h2>Text</h3>" * 2500).body.query_selector_all("body > h2")) == 2500


def test_a_short_select_keeps_its_options_out_of_the_body():
    html = "<select><option>First<option>Second</select><p>Text"
    assert len(parse_html(html).body.query_selector_all("option")) == 2
    assert extract_page(html).body == "Text"


def test_trimming_the_attributes_of_a_raw_text_element_keeps_its_text():
    attributes = "".join(f" a{index}" for index in range(100))
    element = parse_html(f"<XMP{attributes}><b>Text</b></xmp>").body.first_child
    assert (element.text, len(element.attribute_names)) == ("<b>Text</b>", limits.ATTRIBUTES)


def test_attribute_names_are_counted_exactly_where_their_upper_bound_is_over_the_limit():
    html = "".join(f'<p class="a b c{index}">Text</p>' for index in range(limits.DISTINCT_NAMES // 4))
    assert parse_html(html).body.child_element_count == limits.DISTINCT_NAMES // 4
