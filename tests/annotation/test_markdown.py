from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from annotation.templatetags.markdown import markdown

PIECES = [
    *"[]()<>!*`#|\\\"' \n",
    "<script>",
    "<img src=x onerror=alert(1)>",
    "[a](javascript:alert(1))",
    "[a](JaVaScRiPt&#58;alert(1))",
    "<javascript:alert(1)>",
    "![a](https://example.org/a.png)",
    '[a](/b "c\\" onclick=\\"d")',
    "\n\n| a |\n|--:|\n| b |\n",
]


def test_emphasis_lists_and_links_work_and_headings_sit_under_the_pages_own():
    html = markdown("# One\n\n#### Two\n\n- **bold** [here](https://example.org)")
    assert "<h2>One</h2>\n<h3>Two</h3>" in html
    assert '<li><strong>bold</strong> <a href="https://example.org">here</a></li>' in html


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_becomes_a_script_an_image_or_a_style(source):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(markdown(source))
    for tag, attributes in tags:
        assert tag not in ("script", "img", "h1")
        assert set(attributes) <= {"href", "title", "class"}
        assert not (attributes.get("href") or "").lower().startswith("javascript:")
