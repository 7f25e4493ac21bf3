import random
import re
from html import unescape

import pytest

from annotation.formats.assets import read_image
from annotation.formats.html.extract import extract_page
from annotation.formats.layout import resources
from annotation.formats.layout.capture import capture_layout
from annotation.formats.layout.resources import PageAssets, Resource
from annotation.formats.layout.stylesheets import StyleRewriter
from jobs.errors import InputError
from tests.support.layouts import ARTICLE_HTML, PROSE, get_digest, make_png
from tests.support.web import generate_tag_soup

PNG = make_png("red")
DIGEST = get_digest(PNG)


def create_loader(files, requested=None):
    def load_resource(url):
        if requested is not None:
            requested.append(url)
        if (content := files.get(url.removeprefix("https://example.org/"))) is None:
            raise InputError("missing")
        return Resource(url, content)

    return load_resource


def capture(html, files={}, requested=None):  # noqa: B006
    body = extract_page(html.encode()).body
    return body, capture_layout(html, "https://example.org/page", body, create_loader(files, requested))


def list_segments(layout):
    segments = re.findall(r"<!--(\d+) (\d+)-->([^<]*)", layout.html.content.decode())
    return [(int(start), int(end), unescape(text)) for start, end, text in segments]


def test_a_repeated_sentence_gets_the_range_of_its_own_occurrence():
    body, layout = capture(ARTICLE_HTML)
    assert layout.html.content.decode().count(PROSE) == 3  # the first is in the menu
    starts = [start for start, _, text in list_segments(layout) if text.strip() == PROSE]
    assert starts == [body.index(PROSE), body.rindex(PROSE)]


def test_the_segments_of_random_markup_are_exactly_the_body():
    captured_count = 0
    for seed in range(250):
        body, layout = capture(generate_tag_soup(random.Random(seed)))
        if layout:
            captured_count += 1
            segments = sorted(list_segments(layout))
            assert all(body[start:end].split() == text.split() for start, end, text in segments), seed
            assert "".join("".join(text for *_, text in segments).split()) == "".join(body.split()), seed
    assert captured_count > 190


def test_a_caption_below_its_table_is_located():
    body, layout = capture(
        "<table><tr><th>Size<th>Time<tr><td>Big<td>7</td></tr><caption>Times</caption></table>"
    )
    assert [body[start:end] for start, end, _ in list_segments(layout)] == [
        "Size",
        "Time",
        "Big",
        "7",
        "Times",
    ]


@pytest.mark.parametrize(
    "image",
    [
        '<img src="a.png">',
        '<img src="data:image/gif;base64,R0lGODlhAQABAAAAACw=" data-src="/a.png">',
        '<img srcset="small.png 300w, a.png 1100w, huge.png 4000w">',
        '<picture><source srcset="b.png, a.png 2x"><img src="unsaved.png"></picture>',
        '<img data-src="a.png"><noscript><img src="a.png"></noscript>',
        '<object type="image/png" data="a.png"></object>',
    ],
)
def test_an_image_is_shown_once_in_each_view(image):
    other = make_png("blue")
    _, layout = capture(f"<p>{PROSE}</p>{image}", {"a.png": PNG, "small.png": other, "huge.png": other})
    for markup in (layout.snapshot, layout.html.content.decode()):
        assert re.findall(r'<img[^>]* src="(\w+)"', markup) == [DIGEST]
    assert layout.missing_count == 0


def test_a_missing_image_keeps_its_placeholder_and_a_tracking_pixel_is_not_requested():
    requested = []
    html = f"<p>{PROSE}<img src=gone.png alt=Egg><img src=text.png><img src=pixel width=1 height=1>"
    _, layout = capture(html, {"text.png": b"Not found"}, requested)
    assert 'aria-label="Image: Egg"' in layout.snapshot
    assert (layout.missing_count, layout.assets, len(requested)) == (2, [], 2)


def test_at_the_limit_stylesheets_and_the_articles_images_come_first(monkeypatch):
    monkeypatch.setattr(resources, "MAX_PAGE_ASSETS", 2)
    requested = []
    _, layout = capture(ARTICLE_HTML, {"css/site.css": b"", "egg.png": PNG, "logo.png": PNG}, requested)
    assert requested == ["https://example.org/css/site.css", "https://example.org/egg.png"]
    assert layout.missing_count == 1


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ("a{b:url(a.png)}", f'a{{b:url("{DIGEST}")}}'),
        (r"a{b:\75 RL( 'a.png' )}", f'a{{b:url("{DIGEST}")}}'),
        ('a{b:image-set("a.png" 1x, "b.png" 2x)}', f'a{{b:url("{DIGEST}")}}'),
        ("a{b:image-set(var(--url) 1x);c:url(gone.png)}", 'a{b:url("data:,");c:url("data:,")}'),
        ("@import 'gone.css' screen;", '@import url("data:text/css,") screen;'),
        ("a{fill:url(#gradient)}", 'a{fill:url("#gradient")}'),
        ("a:link,a[href$=pdf]{}", "a[data-qrelab-href],a[data-qrelab-href$=pdf]{}"),
        ("a" + "(" * 5000, ""),
    ],
)
def test_css_refers_only_to_stored_assets(css, expected):
    rewriter = StyleRewriter(PageAssets(create_loader({"a.png": PNG})))
    assert rewriter.rewrite_css(css, "https://example.org/") == expected


def test_one_format_of_a_font_is_kept_and_an_import_cycle_ends():
    requested = []
    css = b'@import "a.css"; @font-face{src:url(f.eot?#ie),url(f.woff2) format("woff2"),url(f.ttf)}'
    files = {"a.css": css, "f.woff2": b"wOF2 font", "f.ttf": b"\0\1\0\0"}
    _, layout = capture(f"<link rel=stylesheet href=a.css><p>{PROSE}", files, requested)
    assert sorted(file.media_type for file in layout.assets) == ["font/woff2", "text/css"]
    assert len(requested) == 2


def test_css_cannot_end_its_style_element():
    _, layout = capture(rf'<style>a::before{{content:"\3c/style><b>"}}</style><p>{PROSE}')
    assert layout.html.content.count(b"</style") == 1


def test_images_are_identified_by_content():
    svg = b'<?xml version="1.0"?><!-- <b> --><!DOCTYPE svg [<!ENTITY a "b">]>\n<svg/>'
    assert [read_image(content).media_type for content in (PNG, svg)] == ["image/png", "image/svg+xml"]
    for content, message in [(b"<html><svg/>", "not a PNG"), (PNG + bytes(10**7), "larger than 10 MB")]:
        with pytest.raises(InputError, match=message):
            read_image(content)
