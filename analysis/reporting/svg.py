"""Rendering a matplotlib plot as SVG that can be inlined in a page under a strict content security policy."""

import io
import re
import textwrap
import threading
import warnings
import zlib
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

lazy import matplotlib.style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.layout_engine import ConstrainedLayoutEngine

# The stylesheet maps each of these to its dark counterpart.
BACKGROUND, FOREGROUND, MUTED, GRID = "#ffffff", "#1a2130", "#556074", "#dde1e8"
WIDTH = 390  # pixels; about a phone's, so that text is never scaled down
_NAMESPACE = "http://www.w3.org/2000/svg"
_FONTS = ["Helvetica", "Arial", "Liberation Sans"]
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.facecolor": "none",
    "axes.labelcolor": MUTED,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "figure.facecolor": "none",
    "font.sans-serif": [*_FONTS, "DejaVu Sans"],
    "font.size": 12,
    "grid.color": GRID,
    "legend.frameon": False,
    "lines.markeredgewidth": 0,
    "lines.solid_capstyle": "butt",
    "svg.fonttype": "none",
    "svg.hashsalt": "qrelab",  # makes ids reproducible
    "text.color": FOREGROUND,
    "text.parse_math": False,
    **{f"axes.spines.{side}": False for side in ["left", "right", "top", "bottom"]},
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in [("major.size", 0), ("color", MUTED)]},
}
_STYLE_LOCK = threading.Lock()  # matplotlib's style is global to the process


def wrap_label(text: object, width: int) -> str:
    """Return `text` on at most two lines of `width` characters, with the middle elided if necessary."""
    label = " ".join("".join(char if char.isprintable() else " " for char in str(text)).split())
    lines = textwrap.wrap(label, width)
    return "\n".join(lines) if len(lines) <= 2 else f"{label[:width]}\n…{label[1 - width :]}"


def render_svg(plot: Callable[[Axes], None], height: float, note: str, width: float = WIDTH) -> str:
    """Call `plot` on new axes, and return a figure `height` pixels tall with `note` in its corner."""
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the viewer's fonts supply any glyph that matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        height += 18 * bool(note)
        figure = Figure((width / 72, height / 72), dpi=72)
        plot(figure.add_subplot())
        if note:
            figure.supxlabel(note, x=0.99, ha="right", fontsize=11, color=MUTED)
        # With a layout engine attached, savefig would draw the figure twice.
        ConstrainedLayoutEngine().execute(figure)
        output = io.StringIO()
        figure.savefig(output, format="svg", metadata={"Date": None})
    return _convert_to_inline(output.getvalue(), width, height)


def _convert_to_inline(document: str, width: float, height: float) -> str:
    """Replace CSS by presentation attributes, and make ids unique among the figures of a page."""
    root = ElementTree.fromstring(document)
    id_prefix = f"c{zlib.crc32(document.encode()):x}"
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_NAMESPACE}}}")
        element[:] = [child for child in element if not child.tag.endswith(("}style", "}metadata"))]
        attributes = element.attrib
        attributes |= dict(re.findall(r"([\w-]+): *([^;]+)", attributes.pop("style", "")))
        attributes.pop("font-family", None)
        if (element_id := attributes.pop("id", "")) and element.tag != "g":
            attributes["id"] = id_prefix + element_id
        if target := attributes.pop("{http://www.w3.org/1999/xlink}href", ""):
            attributes["href"] = target.replace("#", f"#{id_prefix}")
        if "clip-path" in attributes:
            attributes["clip-path"] = attributes["clip-path"].replace("#", f"#{id_prefix}")
    size = {"width": f"{width:g}", "height": f"{height:g}"}
    root.attrib |= size | {"xmlns": _NAMESPACE, "font-family": ", ".join([*_FONTS, "sans-serif"])}
    root.insert(0, ElementTree.Element("rect", size, fill=BACKGROUND))
    return ElementTree.tostring(root, encoding="unicode")
