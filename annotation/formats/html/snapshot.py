"""Render a page's tree as safe markup, together with the text content of that markup.

Only text is copied from the source. Every tag and attribute is generated here, in an order that needs no
error recovery from the HTML parser, so the browser builds the same tree and no offset moves.
"""

import re
import unicodedata
from html import escape
from itertools import groupby

from annotation.formats.html.tree import HtmlNode, SourceMedia
from annotation.text.tokens import clean_text, normalise_text, parse_word_set

MEDIA = parse_word_set("image video audio embed")
HEADINGS = parse_word_set("h1 h2 h3 h4 h5 h6")
BLOCKS = HEADINGS | parse_word_set(
    "address article aside blockquote body caption center dd details dialog div dl dt fieldset figcaption "
    "figure footer form header hgroup hr legend li main menu nav ol p pre section summary table tbody td "
    "tfoot th thead tr ul xmp"
)
_STYLES = {"b": "b", "strong": "b", "i": "i", "em": "i", "cite": "i", "var": "i", "sub": "sub", "sup": "sup"}
_STYLES |= {"code": "code", "kbd": "code", "samp": "code", "tt": "code", "s": "s", "del": "s", "strike": "s"}
_PARAGRAPHS = {"figcaption": "caption", "caption": "caption", "dt": "term", "summary": "term"}
_PARAGRAPHS |= {tag: tag for tag in HEADINGS}
_SPACES = re.compile(r"[ \t\n\xa0](?:[ \t\n\xa0]+|(?<! ))")  # any run of white space but a single space
_MAX_INDENT_DEPTH = 8  # lists and quotations below this depth are no longer indented

Fragment = tuple[str, str]  # markup, and its text content
InlineRun = tuple[str, tuple[str, ...], str]  # text, style tags, and a media placeholder's markup or ""


def render_snapshot(root: HtmlNode) -> Fragment:
    """Return the snapshot markup and the body text of `root`."""
    markup, body = _join_fragments(_render_blocks(root), "\n\n")
    # This fails only if a tag separates a combining mark from its base. The page is then shown as plain text.
    return (markup, body) if normalise_text(body) == body else ("", normalise_text(body))


def rerender_snapshot(root: HtmlNode) -> Fragment:
    """Render the parsed tree of a snapshot again, as when an export is imported."""
    for node in root.iter_nodes():
        kind = node.attributes.get("class", "").removeprefix("media ")
        if node.tag == "p":
            node.tag = {"caption": "figcaption", "term": "dt"}.get(kind, kind if kind in HEADINGS else "p")
        elif kind in MEDIA:
            alt = node.attributes.get("aria-label", "").partition(": ")[2]
            node.tag, node.attributes = kind, {"alt": alt}
    return render_snapshot(root)


def _join_fragments(fragments: list[Fragment], separator: str) -> Fragment:
    """Concatenate `fragments`, with `separator` between those that have text."""
    markup: list[str] = []
    texts: list[str] = []
    for part_markup, text in fragments:
        markup.append(separator + part_markup if text and texts else part_markup)
        if text:
            texts.append(text)
    return "".join(markup), separator.join(texts)


def _wrap_fragment(tag: str, fragment: Fragment, attributes: str = "") -> Fragment:
    return f"<{tag}{attributes}>{fragment[0]}</{tag}>", fragment[1]


def _format_dir_attribute(text: str) -> str:
    """Choose the direction by letter counts, since a right-to-left sentence may start with a Latin name."""
    classes = [] if text.isascii() else list(map(unicodedata.bidirectional, text[:200]))
    return ' dir="rtl"' if classes.count("R") + classes.count("AL") > classes.count("L") / 2 else ' dir="ltr"'


def _render_blocks(root: HtmlNode, depth: int = 0) -> list[Fragment]:
    """Render the paragraphs, lists, tables and code under `root`, whatever wraps them."""
    blocks: list[Fragment] = []
    runs: list[InlineRun] = []

    def end_paragraph(kind: str) -> None:
        markup, text = _render_inline(runs) if runs else ("", "")
        runs.clear()
        if markup:
            attributes = (f' class="{kind}"' if kind else "") + _format_dir_attribute(text)
            blocks.append(_wrap_fragment("p", (markup, text), attributes))

    def add_children(node: HtmlNode, styles: tuple[str, ...], kind: str) -> None:
        for child in node.children:
            if isinstance(child, str):
                text = _SPACES.sub(" ", clean_text(child)) if child.strip(" \t\n") else child and " "
                runs.append((text, styles, ""))
            elif child.tag == "br":
                if [text for text, _, media in runs[-3:] if text.strip(" ") or media][-1:] == ["\n"]:
                    end_paragraph(kind)
                else:
                    runs.append(("\n", (), ""))
            elif child.tag in MEDIA:
                runs.append(("", (), _render_media_placeholder(child)))
            elif child.tag in BLOCKS:
                end_paragraph(kind)
                if (structure := _render_structure(child, depth)) is None:
                    add_children(child, styles, _PARAGRAPHS.get(child.tag, kind))
                    end_paragraph(_PARAGRAPHS.get(child.tag, kind))
                else:
                    blocks.extend(fragment for fragment in structure if fragment[0])
            else:
                style = _STYLES.get(child.tag)
                add_children(child, (*styles, style) if style and style not in styles else styles, kind)

    add_children(root, (), "")
    end_paragraph("")
    return blocks


def _render_inline(runs: list[InlineRun]) -> Fragment:
    """Render inline text, collapsing white space as a browser does."""
    collapsed: list[InlineRun] = []
    space, has_text = "", False
    for text, styles, media in runs:
        if words := text.strip():
            space = space or (" " if text[0].isspace() else "")
            if space and has_text:
                collapsed.append((space, styles if space == " " and collapsed[-1][1] == styles else (), ""))
            collapsed.append((words, styles, ""))
            space, has_text = " " if text[-1].isspace() else "", True
        elif media:
            if not collapsed or collapsed[-1][2] != media:
                collapsed.append(("", (), media))
        elif text:
            space = "\n" if "\n" in (space, text) else " "
    fragments = []
    for (styles, media), group in groupby(collapsed, key=lambda run: run[1:]):
        text = unicodedata.normalize("NFC", "".join(run[0] for run in group))
        fragment = (media + escape(text, quote=False).replace("\n", "<br>\n"), text)
        for style in reversed(styles):
            fragment = _wrap_fragment(style, fragment)
        fragments.append(fragment)
    return _join_fragments(fragments, "")


def _render_media_placeholder(media: HtmlNode) -> str:
    if isinstance(media, SourceMedia) and media.markup:
        return media.markup
    alt = " ".join(clean_text(media.attributes["alt"]).split())
    alt = alt if len(alt) <= 120 else alt[:119].rsplit(" ", 1)[0] + "…"
    label = escape(f"{'Embedded content' if media.tag == 'embed' else media.tag.title()}: {alt}".strip(": "))
    return f'<span class="media {media.tag}" role="img" aria-label="{label}"></span>'


def _render_structure(node: HtmlNode, depth: int) -> list[Fragment] | None:
    """Render code, a list, a quotation or a data table; return None if `node` only groups paragraphs."""
    if node.tag in ("pre", "xmp"):
        # The parser drops a newline that follows <pre>, so none is left there.
        code = clean_text(get_raw_text(node)).rstrip()
        code = code[code.rfind("\n", 0, len(code) - len(code.lstrip())) + 1 :]
        media = "".join(_render_media_placeholder(part) for part in node.iter_nodes() if part.tag in MEDIA)
        return [(f'<pre dir="ltr">{escape(code, quote=False)}</pre>' if code else "", code), (media, "")]
    if depth >= _MAX_INDENT_DEPTH:
        return None
    if node.tag in ("ul", "ol", "menu"):
        return [_render_list(node, depth + 1)]
    if node.tag == "blockquote":
        quote = _join_fragments(_render_blocks(node, depth + 1), "\n\n")
        return [_wrap_fragment("blockquote", quote, _format_dir_attribute(quote[1]))] if quote[0] else []
    if node.tag == "table" and is_data_table(node):
        return _render_table(node, depth + 1)
    return None


def get_raw_text(node: HtmlNode) -> str:
    """Return the text under `node`, with a newline after each block and <br>."""
    parts = []
    for child in node.children:
        if isinstance(child, str):
            parts.append(child)
        else:
            parts += [get_raw_text(child), "\n" if child.tag == "br" or child.tag in BLOCKS else ""]
    return "".join(parts)


def _render_list(node: HtmlNode, depth: int) -> Fragment:
    entries: list[list[HtmlNode | str]] = []
    for child in node.children:
        if isinstance(child, HtmlNode) and child.tag == "li":
            entries.append(list(child.children))
        elif entries:
            entries[-1].append(child)
        else:
            entries.append([child])
    items = [_join_fragments(_render_blocks(HtmlNode("li", entry), depth), "\n") for entry in entries]
    fragment = _join_fragments([_wrap_fragment("li", item) for item in items if item[0]], "\n")
    start = _format_number_attribute(node, "start") if node.tag == "ol" else ""
    tag = "ol" if node.tag == "ol" else "ul"
    attributes = start + _format_dir_attribute(fragment[1])
    return _wrap_fragment(tag, fragment, attributes) if fragment[0] else fragment


def _get_table_rows(table: HtmlNode) -> list[list[HtmlNode]]:
    rows = [row for group in table.child_nodes if group.tag != "caption" for row in group.child_nodes]
    return [[cell for cell in row.child_nodes if cell.tag in ("td", "th")] for row in rows if row.tag == "tr"]


def is_data_table(table: HtmlNode) -> bool:
    """Return whether `table` holds data, as opposed to laying out the page."""
    rows = _get_table_rows(table)
    cells = [cell for row in rows for cell in row]
    if len(rows) < 2 or len(cells) <= len(rows) or table.attributes.get("role") == "presentation":
        return False
    if any(part.tag in ("table", "h1", "h2") for cell in cells for part in cell.iter_nodes()):
        return False
    return any(cell.tag == "th" for cell in cells) or all(len(get_raw_text(cell)) < 1000 for cell in cells)


def _render_table(node: HtmlNode, depth: int) -> list[Fragment]:
    def render_cell(source: HtmlNode) -> Fragment:
        fragment = _join_fragments(_render_blocks(source, depth), "\n")
        spans = _format_number_attribute(source, "colspan") + _format_number_attribute(source, "rowspan")
        return _wrap_fragment(source.tag if fragment[1] else "td", fragment, spans)

    row_contents = [_join_fragments([*map(render_cell, row)], "\t") for row in _get_table_rows(node)]
    rows = _join_fragments([_wrap_fragment("tr", content) for content in row_contents], "\n")
    captions = HtmlNode("div", [part for part in node.child_nodes if part.tag == "caption"])
    if not rows[1] and "<span" not in rows[0]:
        return _render_blocks(captions, depth)
    table = _wrap_fragment("table", _wrap_fragment("tbody", rows))
    attributes = f' class="wide" tabindex="0"{_format_dir_attribute(rows[1])}'
    return [*_render_blocks(captions, depth), _wrap_fragment("div", table, attributes)]


def _format_number_attribute(node: HtmlNode, name: str) -> str:
    value = node.attributes.get(name, "").strip()
    return f' {name}="{value}"' if re.fullmatch("[0-9]{1,3}", value) else ""
