"""The tags, attributes and URLs that a layout may have. nh3 removes all else."""

import re
from collections.abc import Iterable

import nh3

from annotation.text.tokens import parse_word_set

_TAGS = parse_word_set(
    "a abbr acronym address article aside b bdi bdo big blockquote br button caption center cite code col "
    "colgroup data dd del details dfn dialog dir div dl dt em fieldset figcaption figure font footer form "
    "h1 h2 h3 h4 h5 h6 header hgroup hr i img input ins kbd label legend li main mark menu meter nav nobr ol "
    "option p picture pre progress q rp rt ruby s samp search section select small span strike strong sub "
    "summary sup table tbody td textarea tfoot th thead time tr tt u ul var video wbr"
)
SVG_TAGS = parse_word_set(
    "circle clipPath defs ellipse g line linearGradient mask path polygon polyline radialGradient rect "
    "stop symbol text tspan use"
)
MATH_TAGS = parse_word_set(
    "merror mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow ms mspace msqrt "
    "mstyle msub msubsup msup mtable mtd mtext mtr munder munderover semantics"
)
# Those of SVG that may hold a url(), and so are rewritten as CSS.
CSS_ATTRIBUTES = parse_word_set("style fill stroke clip-path mask")
_ATTRIBUTES = CSS_ATTRIBUTES | parse_word_set(
    "align alt bgcolor border cellpadding cellspacing checked class clear color cols colspan compact dir "
    "disabled face frame height hidden hspace id inert lang marginheight marginwidth leftmargin topmargin "
    "max min name noshade nowrap open placeholder reversed role rows rowspan rules scope size span start "
    "target text title type valign value vspace width "
    "clip-rule cx cy d dx dy fill-opacity fill-rule font-family font-size font-weight gradientTransform "
    "gradientUnits offset opacity points preserveAspectRatio r rx ry stop-color stop-opacity "
    "stroke-dasharray stroke-linecap stroke-linejoin stroke-opacity stroke-width text-anchor transform "
    "dominant-baseline font-style viewBox x x1 x2 y y1 y2 display displaystyle mathvariant"
)
_URL_ATTRIBUTES = {"img": {"src"}, "video": {"poster"}, "use": {"href"}}
_CUSTOM_ELEMENT = re.compile(r"[a-z][a-z0-9]*-[a-z0-9-]*")
_LOCAL_URL = re.compile(r"[0-9a-f]{64}|#[\w.:-]+")


def create_cleaner(page_tags: Iterable[str]) -> nh3.Cleaner:
    """Return a sanitiser that keeps comments, and the custom elements among `page_tags`."""
    return nh3.Cleaner(
        tags={*_TAGS, "svg", *SVG_TAGS, "math", *MATH_TAGS, *filter(_CUSTOM_ELEMENT.fullmatch, page_tags)},
        attributes={"*": set(_ATTRIBUTES), **_URL_ATTRIBUTES},
        generic_attribute_prefixes={"data-", "aria-"},
        set_tag_attribute_values={tag: {"inert": ""} for tag in ("input", "select", "textarea")},
        strip_comments=False,
        link_rel=None,
        url_schemes=set(),
        url_relative=lambda url: url if _LOCAL_URL.fullmatch(url) else None,
    )
