"""A figure as Plotly's JSON. Plotly reads tags in any text, so all that a user may have named is escaped here."""

import html
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6A3D9A", "#000000"]
GREY = "#9aa3ab"
HEAT = [[0, "#f3f6f9"], [1, "#4a9bd1"]]  # the colours of a heat map
SHOWN = {"name", "text", "hovertext", "x", "y", "categoryarray"}  # the keys whose values Plotly shows as text
Trace = dict[str, Any]


@dataclass(frozen=True)
class Figure:
    title: str
    spec: dict[str, Any]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def figure(title: str, traces: list[Trace], x: str, y: str, **layout: Any) -> Figure:
    """Make a figure in the common style. `x` and `y` are the axes' titles, and `layout` is Plotly's."""
    for name, label in (("xaxis", x), ("yaxis", y)):
        axis = {"title": {"text": label}, "automargin": True, "gridcolor": "#e6e9ec", "zeroline": False}
        layout[name] = axis | layout.get(name, {})
    common = {
        "colorway": COLOURS,
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "margin": {"l": 50, "r": 10, "t": 25, "b": 45},
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return Figure(title, _plain({"data": traces, "layout": common | layout}))


def _plain(value: Any, shown: bool = False) -> Any:
    """Turn a value into plain JSON, with short numbers, and with the text that is shown escaped."""
    if isinstance(value, dict):
        return {key: _plain(item, key in SHOWN) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), shown)
    if isinstance(value, list | tuple):
        return [_plain(item, shown) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return html.escape(value, quote=False) if shown and isinstance(value, str) else value
