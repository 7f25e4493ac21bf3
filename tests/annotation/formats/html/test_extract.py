import html
import random
import re

import pytest
from resiliparse.parse.html import HTMLTree

from annotation.formats.html import limits
from annotation.formats.html.extract import extract_page
from annotation.text.tokens import normalise_text
from jobs.errors import InputError
from tests.support.labelled_pages import count_found_passages, read_labelled_pages
from tests.support.web import generate_tag_soup

PROSE = "<p>A paragraph that is long enough to count as prose, since it goes on for a while.</p>" * 12
MENU = "<nav><a href=/>Home</a> <a href=/shop>Shop</a></nav>"
SAFE_TAG = re.compile(
    r"</?(?:p|ul|ol|li|pre|blockquote|div|table|tbody|tr|th|td|span|br|b|i|s|sub|sup|code)"
    r'(?: (?:dir="(?:ltr|rtl)"|(?:start|colspan|rowspan|tabindex)="\d+"|role="img"|aria-label="[^"<>]*"'
    r'|class="(?:h[1-6]|caption|term|wide|media (?:image|video|audio|embed))"))*>'
)


def check_snapshot(page):
    assert page.body == normalise_text(page.body)
    if page.snapshot:
        assert html.unescape(SAFE_TAG.sub("", page.snapshot)) == page.body
        assert not set("<>") & set(SAFE_TAG.sub("", page.snapshot))
        assert HTMLTree.parse(f"<div>{page.snapshot}</div>").body.text_content == page.body


def test_real_pages_keep_their_content_and_lose_their_boilerplate(data):
    pages = [(entry, extract_page(source)) for entry, source in read_labelled_pages(data)]
    (kept, content_count), (boilerplate_kept, boilerplate_count) = count_found_passages(
        [(entry, page.body) for entry, page in pages]
    )
    assert len(pages) == 85
    assert kept / content_count >= 0.94
    assert boilerplate_kept / boilerplate_count <= 0.15
    for entry, page in pages:
        assert page.snapshot, entry["file"]
        assert not re.search("\ufffd|Ã[\xa0-\xbf]|â€", page.title + page.body), entry["file"]
        assert extract_page(page.snapshot)[1:] == page[1:], entry["file"]
        check_snapshot(page)


def test_any_markup_gives_a_safe_snapshot_whose_text_is_the_body():
    for seed in range(400):
        check_snapshot(extract_page(generate_tag_soup(random.Random(seed))))


def test_structure_is_kept():
    page = extract_page(
        "<h2>Eggs</h2><ol start=3><li>One<li>Two <a href=x>links</a></ol><pre>\n\n  a &lt; b\n    c\n</pre>"
        "<table><tr><th>Size<th>Time<tr><td>Big<td>7</table><p>x<br>y<br><br>z"
    )
    assert page.body == "Eggs\n\nOne\nTwo links\n\n  a < b\n    c\n\nSize\tTime\nBig\t7\n\nx\ny\n\nz"
    for part in ('class="h2"', '<ol start="3"', '<pre dir="ltr">  a &lt; b', "<th>", "x<br>\ny"):
        assert part in page.snapshot


def test_what_a_reader_would_not_see_is_left_out():
    page = extract_page(
        "<title> A\n title </title><style>p{}</style><p onclick=go()>Seen<script>no</script><i hidden>no</i>"
        "<i style='display: none'>no</i><template>no</template><!-- no --><svg><text>no</text></svg>"
    )
    assert page == ("A title", "Seen", '<p dir="ltr">Seen</p>')


def test_media_leave_a_placeholder_but_no_text():
    page = extract_page(
        "<p>Text<img src=a.jpg alt='\"><b>Hen'><img src=pixel.gif width=1 height=1><video>No video</video>"
        "<iframe src='https://www.youtube.com/embed/1' title=Boiling></iframe>"
    )
    labels = re.findall('aria-label="([^"]*)"', page.snapshot)
    assert (page.body, labels) == ("Text", ["Image: &quot;&gt;&lt;b&gt;Hen", "Video", "Video: Boiling"])


def test_each_paragraph_runs_in_the_direction_of_its_script():
    page = extract_page("<p>iPhone هو هاتف ذكي من شركة أبل<p>It is called آيفون in Arabic, they say.")
    assert re.findall('dir="(...)"', page.snapshot) == ["rtl", "ltr"]


def test_an_article_keeps_its_headline_and_summary_and_loses_the_rest():
    summary = "A summary that stands between the headline and the article, in a box of its own."
    body = extract_page(
        f"{MENU}<h1>Headline</h1><div>{summary}</div><div class=has-sidebar>{PROSE * 2}"
        "<h2 id=cookies>Cookies</h2><pre><span class=comment># code</span></pre>"
        "<div class=share-bar>Share</div></div>"
        f"<div id=comments>{PROSE.replace('prose', 'chatter')}</div><footer>Imprint</footer>"
    ).body
    assert body.startswith(f"Headline\n\n{summary}\n\nA paragraph")
    assert body.endswith("a while.\n\nCookies\n\n# code")


def test_short_lines_cells_and_words_of_the_content_are_kept():
    ingredients = "".join(f"<li><label><input type=checkbox>{n} spoons of sugar</label>" for n in range(12))
    body = extract_page(
        f"<ul>{ingredients}</ul><div>{PROSE}<p>As <span class=author>Child</span> has it, "
        "<img class=math alt=x²>."
        "<table><tr><th>Book<th>By<tr><td><a href=b>Eggs</a><td class=author>Roux</table>"
        "<h3><button aria-expanded=false>Why?</button></h3><button>Print</button></div>"
    ).body
    assert body.count("sugar") == 12
    assert body.endswith("As Child has it, x².\n\nBook\tBy\nEggs\tRoux\n\nWhy?")


def test_a_player_that_a_script_would_start_is_marked_once():
    page = extract_page(f"<div>{PROSE}<div class=consent><div class=video-player><div data-video-id=7>")
    assert page.snapshot.count('aria-label="Video"') == 1


@pytest.mark.parametrize("introduction", ["", PROSE[: len(PROSE) // 2]], ids=["bare", "introduced"])
def test_a_listing_keeps_its_links(introduction):
    links = "".join(f"<li><a href=/{n}>Headline of story number {n}</a>" for n in range(80))
    body = extract_page(f"{MENU}<div>{introduction}</div><ul>{links}</ul>").body
    assert (body.count("Headline"), "Shop" in body) == (80, False)


def test_a_home_page_keeps_its_teasers():
    assert extract_page(PROSE.replace("<p>", "<p class=teaser>")).body.count("prose") == 12


@pytest.mark.parametrize(
    ("source", "body"),
    [
        (MENU, "Home Shop"),
        ("<body style='display:none'>Shown by a script", "Shown by a script"),
        ("<meta name=Description content='A film.'><div id=app></div>", "A film."),
        ("<h1>Help</h1><div class=comment>Try this.</div>", "Help\n\nTry this."),
    ],
)
def test_a_page_with_little_text_is_not_emptied(source, body):
    assert extract_page(source).body == body


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_page_saved_in_another_encoding_reads_the_same(encoding):
    assert extract_page("<meta charset=iso-8859-1><p>„Grüße“".encode(encoding)).body == "„Grüße“"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: b" " * (limits.PAGE_BYTES + 1), "larger than 20 MB"),
        (lambda: "<br>" * (limits.PAGE_TAGS + 1), "more than 500,000 tags"),
        (lambda: "<div>" * 100_000, "nested more than 400 deep"),
        (lambda: "<p>" + "".join(f"<b id={n}>" for n in range(300)) + "<p>x" * 5000, "formatting tags open"),
    ],
)
def test_a_page_past_a_limit_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        extract_page(source())


@pytest.mark.parametrize("tag", ["<div>", "<blockquote>", "<span>"])
def test_a_page_just_within_the_nesting_limit_is_read(tag):
    assert extract_page(tag * (limits.NESTING - 1) + PROSE).body.count("prose") == 12
