"""Chart builders. Each returns a `ChartSpec`, which does no plotting until it is rendered."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
lazy import vl_convert
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.lines import Line2D
lazy from matplotlib.ticker import MaxNLocator

from analysis.reporting.svg import BACKGROUND, FOREGROUND, WIDTH, render_svg, wrap_label

BLUE, ORANGE, GREY, GREEN = "#2a55c7", "#c75b00", "#8a93a3", "#146c43"
# Series differ in marker or dash as well as in colour, for print and for the colour-blind.
_COLOURS = [BLUE, ORANGE, GREY, GREEN]
_MARKERS = ["o", "s", "D", "^"]
_DASHES = ["-", "--", ":", "-"]
_AXIS_HEIGHT, _LINE_HEIGHT = 50, 18  # pixels
_PANEL_WIDTH, _PANEL_HEIGHT = 250, 165  # pixels
_LABEL_WIDTH, _TITLE_WIDTH = 26, 34  # characters
_HISTOGRAM_BINS = 30
_SUFFIXES = ["", "_low", "_high"]


@dataclass(frozen=True)
class ChartSpec:
    plot: Callable[[Axes], None]
    height: float  # pixels
    width: float = WIDTH
    note: str = ""  # printed in the corner, such as the label set


def render_chart(spec: ChartSpec, note: str = "") -> str:
    """Return SVG without style attributes or scripts, which can be inlined under a strict CSP."""
    notes = ". ".join(filter(None, [spec.note, note]))
    return render_svg(spec.plot, spec.height, wrap_label(notes, 64), spec.width)


def convert_to_pdf(svg: str) -> bytes:
    """Return `svg` as a PDF document."""
    # This is the only call into vl_convert: its Vega functions start V8, which reserves 64 GB of addresses.
    return vl_convert.svg_to_pdf(svg)


def stack_series(rows: pd.DataFrame, names: dict[str, str], scale: float = 1) -> pd.DataFrame:
    """Reshape the columns in `names`, with their bounds, into rows of `name`, `series` and `value`."""
    return pd.concat(
        rows[["name"]].assign(series=name, **{f"value{end}": scale * rows[key + end] for end in _SUFFIXES})
        for key, name in names.items()
    )


def build_dot_plot(
    rows: pd.DataFrame, label: str, value: str, title: str, *, series: str = "", zero: bool = True
) -> ChartSpec:
    """Plot a row for each `label`, with a dot and interval for each `series`, and a line at zero."""
    positions, labels = pd.factorize(rows[label])
    series_names = rows[series].unique().tolist() if series else []

    def plot(axes: Axes) -> None:
        if zero:
            axes.axvline(0, color=GREY, linewidth=1)
        masks = [(rows[series] == name).to_numpy() for name in series_names] or [np.ones(len(rows), bool)]
        handles = []
        for index, (mask, colour, marker) in enumerate(zip(masks, cycle(_COLOURS), cycle(_MARKERS))):
            y = positions[mask] + 0.7 * ((index + 0.5) / len(masks) - 0.5)
            if f"{value}_low" in rows:
                axes.plot(*_join_intervals(rows[mask], value, y), color=colour, linewidth=2)
            handles += axes.plot(rows[value][mask].astype(float), y, marker, color=colour, markersize=7)
        _set_category_axis(axes.yaxis, labels, _LABEL_WIDTH)
        axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
        axes.grid(axis="y")
        _set_numeric_axis(axes.xaxis, title)
        _add_legend(axes, handles, series_names)

    is_tall = series or any(len(str(name)) > _LABEL_WIDTH for name in labels)
    row_height = max(32 if is_tall else 24, 12 * len(series_names))
    return ChartSpec(plot, len(labels) * row_height + _compute_margin(title, series_names))


def build_bar_chart(rows: pd.DataFrame, label: str, title: str, *, along: str = "") -> ChartSpec:
    """Plot `share` with its interval and any `chance`. With `along`, a category title, bars are vertical."""

    def plot(axes: Axes) -> None:
        positions, order = np.arange(len(rows)), -1 if along else 1
        (axes.bar if along else axes.barh)(positions, rows["share"], 0.75, color=BLUE, alpha=0.75)
        axes.plot(*_join_intervals(rows, "share", positions)[::order], color=FOREGROUND, linewidth=1)
        if "chance" in rows:
            axes.plot(*(rows["chance"], positions)[::order], "D", color=ORANGE, markersize=7, clip_on=False)
        share_axis, label_axis = (axes.xaxis, axes.yaxis)[::order]
        _set_category_axis(label_axis, rows[label], _LABEL_WIDTH, along)
        label_axis.set_inverted(not along)
        _set_numeric_axis(share_axis, title)
        (axes.set_ylim if along else axes.set_xlim)(0, None if rows["share"].any() else 1)
        share_axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
        share_axis.grid(True)

    return ChartSpec(plot, (170 if along else 32 * len(rows)) + _AXIS_HEIGHT)


def build_heatmap(rows: pd.DataFrame, down: tuple[str, str], across: tuple[str, str]) -> ChartSpec:
    """Plot cells shaded by `share`. `down` and `across` are each a column name and its axis title."""
    (y, row_labels), (x, column_labels) = pd.factorize(rows[down[0]]), pd.factorize(rows[across[0]])
    font_size = min(11, 80 / len(column_labels))

    def plot(axes: Axes) -> None:
        cells = axes.bar(x, 1, 1, y - 0.5, color=BLUE, edgecolor=BACKGROUND, linewidth=2)
        for cell, column, row, share in zip(cells, x.tolist(), y.tolist(), rows["share"], strict=True):
            cell.set_alpha(0.02 + 0.53 * math.sqrt(share / rows["share"].max()))
            axes.text(column, row, f"{share:.1%}", ha="center", va="center", size=font_size, in_layout=False)
        _set_category_axis(axes.yaxis, row_labels, 14, down[1])
        _set_category_axis(axes.xaxis, column_labels, max(48 // len(column_labels), 3), across[1])
        axes.set(xlim=(-0.5, len(column_labels) - 0.5), ylim=(len(row_labels) - 0.5, -0.5))

    return ChartSpec(plot, max(38 * len(row_labels), 150) + _compute_margin(across[1], []))


def build_shape_plot(
    steps: pd.DataFrame, values: pd.Series[float], title: str, y_limit: float, models: list[str]
) -> ChartSpec:
    """Plot each model's step function and band, within ±`y_limit`, over a histogram of `values`."""

    def plot(axes: Axes) -> None:
        # matplotlib overflows on a range near the limits of a float, so the axis gets a power of ten as unit.
        exponent = max(math.floor(math.log10(steps["x"].abs().max())), -307)
        unit = 1.0 if -4 < exponent < 9 else 10.0**exponent
        low, high = steps["x"].min(), steps["x"].max()
        edges = np.linspace(low / unit, high / unit, _HISTOGRAM_BINS + 1)
        counts, _ = np.histogram(values[values.between(low, high)] / unit, edges)
        baseline = -1.45 * y_limit
        tops = baseline + 0.4 * y_limit * counts / max(counts.max(), 1)
        axes.stairs(tops, edges, baseline=baseline, fill=True, color=GREY, alpha=0.5, linewidth=0)
        handles = {}
        for model, colour, dash in zip(models, _COLOURS, _DASHES, strict=False):
            if len(rows := steps[steps["model"] == model]):
                x = rows["x"] / unit
                band = rows[["score_low", "score_high"]].clip(-y_limit, y_limit).to_numpy().T
                axes.fill_between(x, band[0], band[1], step="post", color=colour, alpha=0.18, linewidth=0)
                (handles[model],) = axes.step(x, rows["score"], dash, where="post", color=colour, linewidth=2)
        _set_numeric_axis(axes.xaxis, title if unit == 1 else f"{title}, × 1e{exponent}")
        _set_numeric_axis(axes.yaxis, "Effect on the change")
        tick = float(f"{0.66 * y_limit:.1g}")
        axes.set(xmargin=0, ylim=(baseline, y_limit), yticks=[-tick, 0, tick])
        axes.grid(axis="y")
        _add_legend(axes, list(handles.values()), list(handles))

    return ChartSpec(plot, 170 + _compute_margin(title, models))


def build_grid(panels: Sequence[ChartSpec], column_count: int = 3) -> ChartSpec:
    """Plot `panels`, which share their vertical scale, as one figure under the fullest of their legends."""
    column_count = min(column_count, len(panels))
    row_count = math.ceil(len(panels) / column_count)

    def plot(axes: Axes) -> None:
        figure = axes.figure
        axes.remove()
        grid = figure.add_gridspec(row_count, column_count)
        for index, panel in enumerate(panels):
            panel.plot(panel_axes := figure.add_subplot(grid[index]))
            if index % column_count:
                panel_axes.set_ylabel("")
                panel_axes.tick_params(labelleft=False)
        for legend in sorted(figure.legends, key=lambda legend: len(legend.texts))[:-1]:
            legend.remove()

    return ChartSpec(plot, _PANEL_HEIGHT * row_count + _AXIS_HEIGHT, max(_PANEL_WIDTH * column_count, WIDTH))


def build_line_chart(rows: pd.DataFrame, series: str, x: tuple[str, str], y: tuple[str, str]) -> ChartSpec:
    """Plot a line for each `series` in row order, and annotate the rows that have a `tag`."""

    def plot(axes: Axes) -> None:
        _plot_lines(axes, rows, series, x[0], y[0])
        tagged = rows[rows["tag"] != ""].drop_duplicates("tag")
        axes.plot(tagged[x[0]], tagged[y[0]], "o", color=FOREGROUND, markersize=5)
        for tag, *point in tagged[["tag", x[0], y[0]]].itertuples(index=False):
            axes.annotate(tag, tuple(point), (0, -15), textcoords="offset points", ha="center", size=11)
        _set_numeric_axis(axes.xaxis, x[1])
        _set_numeric_axis(axes.yaxis, y[1])
        axes.margins(0.09)
        axes.grid()

    return ChartSpec(plot, 250 + _compute_margin(x[1], rows[series].unique().tolist()))


def build_layer_chart(rows: pd.DataFrame, series: str, title: str) -> ChartSpec:
    """Plot `score` over `layer` for each `series`, with a dot on the row that is `chosen`."""

    def plot(axes: Axes) -> None:
        _plot_lines(axes, rows.sort_values("layer", kind="stable"), series, "layer", "score")
        for name, colour in zip(rows[series].unique(), cycle(_COLOURS)):
            chosen = rows[(rows[series] == name) & rows["chosen"]]
            axes.plot(chosen["layer"], chosen["score"], "o", color=colour, markersize=7)
        _set_numeric_axis(axes.xaxis, "Layer")
        axes.xaxis.set_major_locator(MaxNLocator(14, integer=True))
        _set_numeric_axis(axes.yaxis, title)
        axes.grid(axis="y")

    return ChartSpec(plot, 170 + _compute_margin("", rows[series].unique().tolist()))


def _plot_lines(axes: Axes, rows: pd.DataFrame, series: str, x: str, y: str) -> None:
    names, handles = rows[series].unique().tolist(), []
    for name, colour, dash in zip(names, cycle(_COLOURS), cycle(_DASHES)):
        points = rows[rows[series] == name]
        handles += axes.plot(points[x], points[y], dash, color=colour, linewidth=2)
    _add_legend(axes, handles, names)


def _join_intervals(rows: pd.DataFrame, column: str, positions: Any) -> tuple[Any, Any]:
    """Return the values and positions of one line that draws every row's interval, broken by NaN."""
    bounds = rows[[f"{column}_low", f"{column}_high"]].assign(gap=np.nan).to_numpy(dtype=float)
    return bounds.ravel(), np.repeat(positions, 3)


def _set_category_axis(axis: Axis, labels: Any, width: int, title: str = "") -> None:
    axis.set_ticks(range(len(labels)), [wrap_label(label, width) for label in labels], color=FOREGROUND)
    axis.set_label_text(wrap_label(title, _TITLE_WIDTH))


def _set_numeric_axis(axis: Axis, title: str) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{round(value, 12):z,.10g}".replace("-", "−"))
    axis.set_label_text(wrap_label(title, _TITLE_WIDTH))


def _count_legend_columns(names: Sequence[str]) -> int:
    longest = max(map(len, names), default=1)
    return max(min(len(names), 54 // (longest + 6)), 1)


def _add_legend(axes: Axes, handles: list[Line2D], names: list[str]) -> None:
    if names:
        labels = [wrap_label(name, 48) for name in names]
        spacing = {"columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.4, "borderpad": 0}
        column_count = _count_legend_columns(names)
        axes.figure.legend(handles, labels, loc="outside upper left", ncols=column_count, **spacing)


def _compute_margin(title: str, legend_names: list[str]) -> float:
    """Return the height, in pixels, of the horizontal axis with `title` and of the legend."""
    legend_lines = math.ceil(len(legend_names) / _count_legend_columns(legend_names))
    wrapped_lines = sum(len(name) > 48 for name in legend_names) + (len(title) > _TITLE_WIDTH)
    return _AXIS_HEIGHT + _LINE_HEIGHT * (legend_lines + wrapped_lines)
