import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from analysis.reporting import charts


def draw_dots(names, **options):
    rows = pd.DataFrame({"name": names, "x": np.linspace(-0.09, 0.01, len(names)), "x_high": 0.027})
    return charts.render_chart(
        charts.build_dot_plot(rows.assign(x_low=rows["x"].shift()), "name", "x", "R²", **options)
    )


def get_texts(svg):
    return list(ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text"))


def test_a_figure_keeps_the_order_of_its_table_and_its_last_tick_whole():
    svg = draw_dots(["First, with no interval", "Second"])
    texts = {element.text: element for element in get_texts(svg)}
    assert float(texts["First, with no interval"].get("y")) < float(texts["Second"].get("y"))
    tick_positions = [float(element.get("x")) for text, element in texts.items() if re.match(r"−?0", text)]
    assert max(tick_positions) + 12 <= float(ElementTree.fromstring(svg).get("width"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["$\\frac{a$ & <b>", "_hidden", "検索", "null\0byte", "model-" * 40 + "seed2"]
)
def test_any_name_is_drawn_as_text(name):
    svg = draw_dots([name, "other"], series="name")
    assert sum(element.text.endswith(name[-4:]) for element in get_texts(svg)) == 2  # axis and legend
    assert charts.convert_to_pdf(svg).startswith(b"%PDF")


def test_a_figure_is_reproducible_and_ignores_the_users_matplotlib_style():
    expected = draw_dots(["a", "b"])
    with matplotlib.rc_context({"text.usetex": True, "axes.grid": True}):
        assert draw_dots(["a", "b"]) == expected


def test_figures_on_one_page_share_no_id():
    first, second = (set(re.findall(r' id="(\w+)"', draw_dots([name, "b"]))) for name in "xy")
    assert first and first.isdisjoint(second)


def test_scores_by_layer_have_whole_layers_and_a_legend_entry_for_each_model():
    rows = pd.DataFrame(
        {"model": ["base"] * 3 + ["ranker"] * 3, "layer": [0, 1, 2] * 2, "score": range(70, 76)}
    )
    svg = charts.render_chart(
        charts.build_layer_chart(rows.assign(chosen=rows["layer"] == 2), "model", "POS")
    )
    texts = {element.text for element in get_texts(svg)}
    assert {"base", "ranker", "0", "1", "2", "POS"} <= texts
    assert "0.5" not in texts
