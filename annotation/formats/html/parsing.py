"""Parse HTML, after one linear scan that trims or refuses markup on which the parser is quadratic."""

import re
from collections import Counter, defaultdict
from functools import partial

from resiliparse.parse.html import HTMLTree

from annotation.formats.html import limits
from annotation.text.tokens import clean_text, parse_word_set
from jobs.errors import InputError

# No pattern can fail after consuming text, so none backtracks.
_NAME = r"[^\s/>][^\s/>=]*+"
_VALUE = r"""(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?+"""
_ATTRIBUTE = re.compile(rf"({_NAME}){_VALUE}", re.ASCII)
_NEXT_ATTRIBUTE = rf"""(?: [a-z-]++="[^"]*+"|[\s/]*+{_NAME}{_VALUE})"""  # the usual form matches sooner
# A comment, or a tag with any raw text that follows it. An empty tag, such as an SVG's <title/>, has none.
_TAG = re.compile(
    r"<(?:!(?=--).*?(?:--!?>|\Z)|(?P<slash>/?)"
    r"(?P<name>(?P<raw>(?<=<)(?i:script|style|textarea|title|xmp)(?![^\s/>]))|[a-zA-Z][^\s/>]*+)"
    rf"(?P<attributes>{_NEXT_ATTRIBUTE}{{0,{limits.ATTRIBUTES}}}+)"
    r"(?:(?=>)|(?P<excess>" + _NEXT_ATTRIBUTE + r"*+))(?P<end>[\s/]*+>?)"
    r"(?(raw)(?:(?<!/>)(?:[^<]++|<(?!/(?i:(?P=raw))))*+)?))",
    re.ASCII | re.DOTALL,
)
_Tag = tuple[str, str, str, str, str, str]  # the groups of `_TAG`
_VOID = parse_word_set(
    "area base br col embed frame hr image img input keygen link meta param source track wbr"
)
_CLOSED_BY_SIBLING = parse_word_set(
    "a body button dd dt form head html li nobr optgroup option p rp rt td th tr"
)
_HEADINGS = parse_word_set("h1 h2 h3 h4 h5 h6")
_FORMATTING = parse_word_set("b big code em font i nobr s small strike strong tt u")
_FORMATTING_ATTRIBUTES = parse_word_set("class hidden href style")
_REOPENED = _FORMATTING | {"a"}
_MAX_ATTRIBUTE_LENGTH = 200
_MAX_OPTION_COUNT = 500  # the parser rescans a <select> for each <option>, and none is ever shown
# The scan only estimates the depth; `tree.copy_visible_tree` applies `limits.NESTING` exactly.
_MAX_ESTIMATED_DEPTH = 5 * limits.NESTING


def parse_html(html: str) -> HTMLTree:
    """Parse `html`, or raise InputError if it exceeds a limit on its tags, names or nesting."""
    html = clean_text(html)
    tag_count = html.count("<")
    if tag_count > limits.PAGE_TAGS:
        raise InputError(f"the page has more than {limits.PAGE_TAGS:,} tags")
    tags: list[_Tag] = _TAG.findall(html)
    counts = Counter(tags)  # most tags repeat, so each check reads only the distinct ones
    start_counts = Counter[str]()
    for (slash, name, *_), count in counts.items():
        if name and not slash:
            start_counts[name.lower()] += count
    if sum(count for name, count in start_counts.items() if name not in _VOID) > _MAX_ESTIMATED_DEPTH:
        _check_depth(tags)
    _check_names(counts)
    _check_formatting(counts, tag_count)
    max_length, has_many_options = (
        limits.REOPENED_BYTES // max(1, tag_count),
        start_counts["option"] > _MAX_OPTION_COUNT,
    )
    if has_many_options or any(excess or len(text) > max_length for _, _, _, text, excess, _ in counts):
        html = _TAG.sub(partial(_trim_tag, max_length=max_length, drop_options=has_many_options), html)
    return HTMLTree.parse(html)


def _check_depth(tags: list[_Tag]) -> None:
    stack: list[str] = []
    counts: defaultdict[str, int] = defaultdict(int)
    for slash, name, _, _, _, end in tags:
        name = name.lower()
        if not name or name in _VOID:
            continue
        name = "h1" if name in _HEADINGS else name  # any heading's end tag closes any heading
        if counts[name] and (slash or name in _CLOSED_BY_SIBLING):
            closed = ""
            while closed != name:
                closed = stack.pop()
                counts[closed] -= 1
        if not (slash or (end.endswith("/>") and (counts["svg"] or counts["math"]))):
            stack.append(name)
            counts[name] += 1
            if len(stack) > _MAX_ESTIMATED_DEPTH:
                raise InputError(limits.TOO_DEEP)


def _check_names(counts: Counter[_Tag]) -> None:
    tag_names = {name.lower() for name in {tag[1] for tag in counts} if name}
    attribute_lists = {tag[3] for tag in counts}
    # Each attribute follows white space, a slash or a quote, so their count is an upper bound.
    text = "".join(attribute_lists).encode()
    if len(tag_names) + len(text) - len(text.translate(None, b" \t\n/\"'")) <= limits.DISTINCT_NAMES:
        return
    attribute_names = {name for attributes in attribute_lists for name in _ATTRIBUTE.findall(attributes)}
    if len(tag_names) + len(attribute_names) > limits.DISTINCT_NAMES:
        raise InputError(f"the page has more than {limits.DISTINCT_NAMES:,} distinct tag and attribute names")


def _check_formatting(counts: Counter[_Tag], tag_count: int) -> None:
    tags = [tag for tag in counts if tag[1].lower() in _FORMATTING]
    unclosed_count = sum(-counts[tag] if tag[0] else counts[tag] for tag in tags)
    distinct_count = len({name.lower() + attributes for _, name, _, attributes, _, _ in tags})
    if min(unclosed_count, distinct_count) * tag_count > limits.REOPENED_TAGS:
        raise InputError("the page leaves too many formatting tags open")


def _trim_tag(tag: re.Match[str], *, max_length: int, drop_options: bool) -> str:
    """Return the markup that replaces a match of `_TAG`. `max_length` limits a reopened tag's attributes."""
    slash, name, _, attributes, excess, end = tag.groups("")
    if drop_options and name.lower() == "option":
        return ""
    if len(attributes) > max_length and name.lower() in _REOPENED:
        return f"<{slash}{name} {_trim_attributes(attributes)} {end}"
    return f"<{slash}{name}{attributes} {tag.string[tag.start('end') : tag.end()]}" if excess else tag[0]


def _trim_attributes(attributes: str) -> str:
    """Keep the attributes that extraction reads, without any value over `_MAX_ATTRIBUTE_LENGTH`."""
    return " ".join(
        match[0] if len(match[0]) <= _MAX_ATTRIBUTE_LENGTH else f'{match[1]}=""'
        for match in _ATTRIBUTE.finditer(attributes)
        if match[1].lower() in _FORMATTING_ATTRIBUTES
    )
