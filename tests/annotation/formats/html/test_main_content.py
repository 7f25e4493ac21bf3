from pathlib import Path

import pytest
from django.core.management import call_command

from annotation.formats.html.extract import extract_page
from annotation.models import Document

CASE = Path(__file__).parents[3] / "cases/01-article-lost-to-class-name"
SENTENCE = "is a sentence that is long enough to count as prose, and it goes on for a while after that."
# Prose elsewhere keeps the article below the share at which any element stays.
OTHER_PROSE = f"<div>{f'<p>Other {SENTENCE}</p>' * 12}</div>"


def test_case_01_gives_the_three_paragraphs_of_the_article(db):
    call_command("import_pairs", "s", CASE / "pairs.csv")
    call_command("add_pages", "s", CASE / "pages")
    paragraphs = Document.objects.get().body.split("\n\n")
    assert [text[:16] for text in paragraphs] == ["The lantern rega", "Boats must be bu", "Entry is free, a"]


@pytest.mark.parametrize(
    "name",
    [
        "block--has-ads",
        "story-with-sidebar",
        "content_no_ads",
        "bodyHasSidebar",
        "text--show-share",
        "ads-enabled",
        "ad-free",
        "story--sponsored",
        "story--subscriber-only",
        "post--comments-open",
        "post--author-page",
    ],
)
@pytest.mark.parametrize(("section_count", "paragraph_count"), [(1, 6), (6, 1)])
def test_a_class_modifier_does_not_remove_an_article(name, section_count, paragraph_count):
    section = f'<section class="block {name}">{f"<p>Article {SENTENCE}</p>" * paragraph_count}</section>'
    assert extract_page(section * section_count + OTHER_PROSE).body.count("Article") == 6


def test_sibling_sections_with_most_of_the_prose_stay_whatever_their_class():
    sections = f'<div class="text-and-ad"><p>Article {SENTENCE}</p></div>' * 15
    assert extract_page(sections + OTHER_PROSE).body.count("Article") == 15


@pytest.mark.parametrize("name", ["box--ad", "ad--has-image", "sidebar--with-border", "sidebar-no-print"])
def test_a_class_that_names_an_advertisement_or_sidebar_still_removes_it(name):
    assert (
        "Noise"
        not in extract_page(f'{OTHER_PROSE}<div class="{name}"><p>Noise {SENTENCE * 2}</p></div>').body
    )


@pytest.mark.parametrize(("introduction", "href"), [(1, "/story"), (8, "https://shop.example/")])
def test_a_listing_and_an_article_of_external_links_keep_their_items(introduction, href):
    item = f'<div><h3><a href="{href}">Title</a></h3><p>Item {SENTENCE}</p></div>'
    html = f"<p>Introduction {SENTENCE}</p>" * introduction + f"<section>{item * 6}</section>"
    assert extract_page(html).body.count("Item") == 6


@pytest.mark.parametrize("name", ["story--sponsored", "story--ads", "subscriber-only"])
@pytest.mark.parametrize(
    "template", ['<section class="{0} part-{1}">{2}</section>', '<div><div class="{0}">{2}</div></div>']
)
def test_sections_that_are_numbered_or_wrapped_count_as_one_article(name, template):
    sections = "".join(template.format(name, index, f"<p>Article {SENTENCE}</p>") for index in range(14))
    body = extract_page(f'<main>{sections}</main>{OTHER_PROSE}<div class="box--ad">Buy {SENTENCE}</div>').body
    assert (body.count("Article"), body.count("Buy")) == (14, 0)
