"""Coordinates of a training's curves. The page draws its own SVG, since they change during training."""

from collections.abc import Sequence
from typing import Any

from ranking.models import Training

Points = Sequence[Sequence[float]]

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 388, 10, 170  # of the plot, within templates/ranking/curve.html
_LOSS_NOTE = "It should fall, though never smoothly."
_DEV_NOTE = "The checkpoint at the highest point is kept."
_LAYER_NOTE = "A linear head on each frozen layer: solid for this ranker, and dashed for its base."


def build_curves(training: Training) -> list[dict[str, Any]]:
    """Return the loss, dev and by-layer curves of `training`, for ranking/curve.html."""
    curves = []
    if history := training.record.get("history"):
        steps, dev_title = (0, history["steps"]), f"{training.record['measure']} on dev"
        curves.append(_build_curve("Training loss", "Step", steps, [history["loss"]], _LOSS_NOTE))
        curves.append(_build_curve(dev_title, "Step", steps, [history["dev"]], _DEV_NOTE))
    for data, result in training.results.items():
        if "layers" in result:
            lines = [list(enumerate(result[name], 1)) for name in ("layers", "base_layers")]
            title = f"{result['measure']} by layer, {data}"
            curves.append(_build_curve(title, "Layer", (1, len(lines[0])), lines, _LAYER_NOTE))
    return [curve for curve in curves if curve]


def _build_curve(
    title: str, axis: str, span: tuple[int, int], lines: Sequence[Points], note: str
) -> dict[str, Any]:
    if not (values := [y for line in lines for _, y in line]):
        return {}
    low = max(0.0, min(*values, max(values) - 0.01))
    high = max(*values, low + 0.01)

    def to_pixels(x: float, y: float) -> tuple[int, int]:
        x_fraction, y_fraction = (x - span[0]) / max(1, span[1] - span[0]), (y - low) / (high - low)
        return round(_LEFT + x_fraction * (_RIGHT - _LEFT)), round(_BOTTOM - y_fraction * (_BOTTOM - _TOP))

    return {
        "title": title,
        "axis": axis,
        "span": span,
        "note": note,
        "ends": (lines[0][0][1], lines[0][-1][1]),
        "ticks": [(to_pixels(0, y)[1], y) for y in (low, (low + high) / 2, high)],
        "lines": [[to_pixels(x, y) for x, y in line] for line in lines],
    }
