"""A template filter that renders an admin's Markdown as safe HTML."""

from django import template
from django.utils.safestring import SafeString
lazy from markdown_it import MarkdownIt

register = template.Library()


@register.filter
def markdown(source: str) -> SafeString:
    """Render `source` with raw HTML escaped, images disabled, and headings that start at h2."""
    parser = MarkdownIt("js-default").disable("image")
    tokens = parser.parse(source)
    headings = [token for token in tokens if token.type.startswith("heading_")]
    levels = sorted({token.tag for token in headings})
    for token in headings:
        token.tag = f"h{min(levels.index(token.tag) + 2, 6)}"
    for token in tokens:
        token.attrs.pop("style", None)  # a table's alignment, which the CSP would refuse
    return SafeString(parser.renderer.render(tokens, parser.options, {}))
