"""Find a page's main content, removing boilerplate such as menus, advertisements and footers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from annotation.formats.html.snapshot import BLOCKS, HEADINGS, is_data_table
from annotation.formats.html.tree import HtmlNode
from annotation.text.tokens import parse_word_set

_MIN_PROSE_BYTES = 70  # of a block's own unlinked text
_MIN_ARTICLE_BYTES = 400  # of prose
_LISTING_RATIO = 3  # link or teaser text over article prose, above which a page is a listing
_ARTICLE_SHARE = 0.85

_BOILERPLATE_TAGS = parse_word_set("nav footer aside noscript")
_BOILERPLATE_ROLES = parse_word_set(
    "navigation banner contentinfo complementary search dialog alertdialog menu"
)
_BOILERPLATE_WORDS = re.compile(
    r"footer|sidebar|navbar|navigation|breadcrumb|cookie|consent|newsletter|subscri|social|masthead|"
    r"\b(?:nav|menu|ads?|advert\w*|sponsor\w*|shar(?:e|ing)\w*|modal|popup|overlay|login|signup|pagination|"
    r"pager|skip|toolbar|copyright|gdpr|banner|promo\w*)\b"
)
_EXTRA_WORDS = re.compile(
    r"related|recommend|\b(?:tags?|tagcloud|byline|author\w*|bio|meta|metadata|postmeta\w*|widget|popular|"
    r"trending|teasers?(?!-text)|credits?|disclaimer|cta|rating|print|prev|previous|next|more|respond|categories)\b"
)
_COMMENTS = re.compile(r"\b(?:comments?|commentlist|disqus|kommentare?|comentarios|commentaires)\b")
# Classes that describe what an element holds or sits beside, and not what it is.
_QUALIFIER = re.compile(
    r"^(?:is|tag|category|format|type|status|layout|js|elementor)[-_]|"
    r"(?:^|[-_])(?:enabled|disabled|free|allowed|supported)$",
    re.IGNORECASE,
)
# The part of a class from such a word on, as in `story-with-sidebar`, or `block--has-ads`.
_QUALIFIER_SUFFIX = re.compile(r"\b(?:has|with|without|no|non|contains|allows?|show|hide|enable|disable)\b.*")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[_\d]")
_MAX_TEASER_BYTES = 300  # of prose; also the most for which a BEM modifier can name an element
_MIN_TEASER_COUNT = 3


@dataclass(slots=True)
class _TextSize:
    text: int = 0
    linked: int = 0
    prose: int = 0
    inline: int = 0  # unlinked text that is in no descendant block
    video: bool = False


class _SizeCache(dict[HtmlNode, _TextSize]):
    """Measures each node once, on first use. Pruning copies only the nodes that it changes."""

    def __missing__(self, node: HtmlNode) -> _TextSize:
        return self._measure_node(node)

    def _measure_node(self, node: HtmlNode) -> _TextSize:
        tag = node.tag
        text = linked = prose = inline = 0
        video = tag == "video"
        for child in node.children:
            if not isinstance(child, str):
                child_size = self.get(child) or self._measure_node(child)
                text += child_size.text
                linked += child_size.linked
                prose += child_size.prose
                inline += child_size.inline
                video |= child_size.video
            elif words := child.split():
                length = len(" ".join(words).encode())
                text += length
                inline += length
        if tag == "a" and "href" in node.attributes:
            linked, inline, prose = text, 0, 0
        elif tag in BLOCKS:
            if _is_prose_block(node, text, linked):
                prose = text - linked
            elif inline >= _MIN_PROSE_BYTES:
                prose += inline
            inline = 0
        size = self[node] = _TextSize(text, linked, prose, inline, video)
        return size


def extract_main_content(body: HtmlNode) -> HtmlNode:
    """Return the article in `body` or, for a listing or a home page, everything except boilerplate."""
    sizes, get_classes, get_name_words = _SizeCache(), cache(_get_boilerplate_classes), cache(_get_name_words)
    body_size = sizes[body]
    protected = [node for node, size in sizes.items() if node.tag in ("main", "h1") and size.text]
    # A player is often wrapped in something called "consent" or "social".
    players = [node for node, size in sizes.items() if node.tag == "div" and size.video]
    protected += [node for node in players if sizes[node].text < _MIN_ARTICLE_BYTES]
    # Pruning copies nodes, but each copy shares its attributes with the original.
    protected_ids = {id(node.attributes) for node in protected}

    def prune_role(
        root: HtmlNode, pattern: re.Pattern[str], share: float, *, by_markup: bool = False
    ) -> HtmlNode:
        """Remove each element with a name that `pattern` matches, unless it has over `share` of the prose.

        `by_markup` also selects the elements whose tag or ARIA role marks them as boilerplate.
        """
        max_prose = share * sizes[root].prose
        get_group_prose = cache(lambda: _sum_group_prose(root, sizes, get_classes))

        def match_name(name: str) -> bool:
            return bool(pattern.search(get_name_words(name)))

        @cache
        def may_match(name: str) -> bool:
            """Return whether `name` matches, with or without its BEM modifier."""
            return match_name(name) or ("--" in name and match_name(name.partition("--")[0]))

        def is_removed(node: HtmlNode) -> bool:
            names = _get_names(node)
            is_marked = by_markup and _has_boilerplate_markup(node)
            if not (is_marked or any(map(may_match, names))) or id(node.attributes) in protected_ids:
                return False
            prose = get_group_prose()[node]
            # A BEM modifier can name an element (`box--ad`) or only describe a variant (`story--sponsored`).
            stems = names if prose <= _MAX_TEASER_BYTES else [name.partition("--")[0] for name in names]
            return prose <= max_prose and (is_marked or any(map(match_name, stems)))

        return _prune_nodes(root, is_removed)

    page = prune_role(body, _COMMENTS, 1)
    if sizes[page].prose < 2 * _MIN_ARTICLE_BYTES:
        page = body
    page = prune_role(page, _BOILERPLATE_WORDS, 0.5, by_markup=True)
    if sizes[page].text < min(_MIN_ARTICLE_BYTES, body_size.text / 2):
        return body
    if sizes[page].prose < _MIN_ARTICLE_BYTES:
        return page
    article = prune_role(page, _EXTRA_WORDS, 0.35)
    article = _prune_teaser_lists(article, sizes)
    size = sizes[article]
    if max(size.linked, sizes[page].prose) > _LISTING_RATIO * size.prose:
        return page
    root = _find_article_root(article, sizes)
    return _prune_link_lists(HtmlNode("body", [*_find_lead_nodes(body, article, root, sizes), root]), sizes)


def _sum_group_prose(
    root: HtmlNode, sizes: _SizeCache, get_classes: Callable[[str], str]
) -> dict[HtmlNode, int]:
    """Return each node's prose, summed over its group, since an article can consist of many small sections.

    A group shares a tag, and either its depth and boilerplate classes, or else its parent and all classes.
    """

    def get_group(parent: HtmlNode, node: HtmlNode) -> object:
        if not (classes := node.attributes.get("class")):
            return node
        return node.tag, get_classes(classes) or (parent, classes)

    prose, level = {root: sizes[root].prose}, [root]
    while groups := {child: get_group(parent, child) for parent in level for child in parent.child_nodes}:
        totals: dict[object, int] = {}
        for node, group in groups.items():
            totals[group] = totals.get(group, 0) + sizes[node].prose
        prose.update((node, totals[group]) for node, group in groups.items())
        level = list(groups)
    return prose


def _get_boilerplate_classes(class_attribute: str) -> str:
    """Return the classes that match `_BOILERPLATE_WORDS`, separated by spaces."""
    return " ".join(name for name in class_attribute.split() if _BOILERPLATE_WORDS.search(_split_words(name)))


def _split_words(name: str) -> str:
    return _WORD_BOUNDARY.sub(" ", name).lower()


def _is_prose_block(node: HtmlNode, text: int, linked: int) -> bool:
    """Return whether `node` is code, a table or a plain list, which is prose however short its lines."""
    if node.tag in ("ul", "ol", "dl"):
        return text >= _MIN_PROSE_BYTES and linked < text / 4
    return node.tag == "pre" or (node.tag == "table" and is_data_table(node))


def _prune_nodes(node: HtmlNode, should_prune: Callable[[HtmlNode], bool]) -> HtmlNode:
    # Code, a paragraph and a table are kept or pruned whole: a gap would change their meaning.
    if node.tag in ("pre", "code", "p") or (node.tag == "table" and is_data_table(node)):
        return node
    replacements: dict[HtmlNode | str, HtmlNode | None] = {}
    for child in node.child_nodes:
        if should_prune(child):
            replacements[child] = None
        elif child.child_nodes and (pruned := _prune_nodes(child, should_prune)) is not child:
            replacements[child] = pruned
    if not replacements:
        return node
    children = [kept for child in node.children if (kept := replacements.get(child, child)) is not None]
    return HtmlNode(node.tag, children, node.attributes)


def _get_names(node: HtmlNode) -> list[str]:
    """Return the classes and id that may say what the element is."""
    attributes = node.attributes
    names = attributes["class"].split() if "class" in attributes else []
    # The id of a heading or a section often repeats its title, which may well be "Cookies".
    if (
        "id" in attributes
        and node.tag in ("div", "ul", "ol", "table", "td", "form")
        and "section" not in names
    ):
        names.append(attributes["id"])
    return names


def _get_name_words(name: str) -> str:
    """Return the words of a class or an id, without those that only qualify the element."""
    return "" if _QUALIFIER.search(name) else _QUALIFIER_SUFFIX.sub("", _split_words(name))


def _has_boilerplate_markup(node: HtmlNode) -> bool:
    return (
        node.tag in _BOILERPLATE_TAGS
        or (node.tag == "button" and "aria-expanded" not in node.attributes)  # keeps accordion headings
        or node.attributes.get("role") in _BOILERPLATE_ROLES
    )


def _find_lead_nodes(body: HtmlNode, page: HtmlNode, root: HtmlNode, sizes: _SizeCache) -> list[HtmlNode]:
    """Return the headline, with any summary and video player between it and `root`."""
    if any(node.tag == "h1" for node in root.iter_nodes()):
        return []
    before: list[HtmlNode] = []
    node = page
    while node is not root:
        siblings = node.child_nodes
        node = next(child for child in siblings if sizes[child].prose >= sizes[root].prose)
        before += siblings[: siblings.index(node)]
    lead: list[HtmlNode] = []
    for part in reversed(before):
        tags = [node.tag for node in part.iter_nodes()]
        if "h1" in tags:
            return [part, *lead]
        size = sizes[part]
        if size.prose or size.inline >= _MIN_PROSE_BYTES or size.video or tags.count("h2") == 1:
            lead.insert(0, part)
    return [node for node in body.iter_nodes() if node.tag == "h1"][:1] + lead[-2:]


def _find_article_root(node: HtmlNode, sizes: _SizeCache) -> HtmlNode:
    """Return the innermost element that holds `_ARTICLE_SHARE` of the prose."""
    min_prose = _ARTICLE_SHARE * sizes[node].prose
    while inner := [child for child in node.child_nodes if sizes[child].prose >= min_prose]:
        if inner[0].tag in ("p", "pre", "ul", "ol", "dl", "blockquote") or node.tag == "article":
            break
        node = inner[0]
    return node


def _prune_teaser_lists(root: HtmlNode, sizes: _SizeCache) -> HtmlNode:
    """Remove each section whose only prose is teasers under headings that link to the same site."""

    def is_teaser(node: HtmlNode) -> bool:
        return 0 < sizes[node].prose <= _MAX_TEASER_BYTES and any(
            heading.tag in HEADINGS
            and 0 < sizes[heading].linked == sizes[heading].text
            and any(re.match("/(?!/)[^#]*$", link.attributes.get("href", "")) for link in heading.child_nodes)
            for heading in node.child_nodes
        )

    def is_teaser_list(node: HtmlNode) -> bool:
        if len(node.child_nodes) < _MIN_TEASER_COUNT:
            return False
        teasers = list(filter(is_teaser, node.child_nodes))
        is_all_prose = sum(sizes[teaser].prose for teaser in teasers) == sizes[node].prose
        return len(teasers) >= _MIN_TEASER_COUNT and is_all_prose

    return _prune_nodes(root, is_teaser_list)


def _prune_link_lists(root: HtmlNode, sizes: _SizeCache) -> HtmlNode:
    def is_link_list(node: HtmlNode) -> bool:
        if node.tag not in ("div", "ul", "section", "header", "form", "table", "td", "dl"):
            return False
        size = sizes[node]
        return size.linked > 0.6 * size.text and not (size.prose or size.video)

    return _prune_nodes(root, is_link_list)
