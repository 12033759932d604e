"""Figures of the search itself. They need only the trials' records, so an unfinished run has them too."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from kneetune.report.figure import GREY, Figure, Trace, colour, figure
from kneetune.runs.record import Record, ranked
from kneetune.search.config.parse import assignments, typed
from kneetune.search.config.space import Space
from kneetune.search.selection.claims.axes import Axis
from kneetune.search.selection.claims.evidence import Evidence
from kneetune.search.selection.claims.fit import Curve
from kneetune.search.selection.claims.importance import importances

MOST_COLOURS = 8  # more configs than this cannot be told apart by colour
LONGEST_LEGEND = 60  # characters of a config's name
MAX_CURVES = 300  # in a cell's figure


def study_figures(records: Sequence[Record], space: Space, varied: Sequence[str]) -> list[Figure]:
    """Draw each trial's score against what was varied, task by task."""
    figures = []
    eligible = [record for record in records if record.eligible]
    for trials in _grouped(eligible, lambda record: record.cell.tasks).values():
        if len(trials) == 1:
            continue
        task = trials[0].cell.short_task
        names = list(dict.fromkeys(name for record in trials for name in record.label(varied) if name != "rerun"))
        sampled = any(record.number is not None for record in trials)
        if sampled:
            figures += [_history(task, trials, varied), *_importances(space, trials)]
        if len(names) == 1:
            figures.append(_score_against(names[0], task, trials, space, records))
        elif names and not sampled:
            figures += trials[0].cell.task_family.views.grid_figures(task, trials, varied)
    return figures


def curve_figures(records: Sequence[Record], varied: Sequence[str]) -> list[Figure]:
    """Draw each cell's learning curves, with a cross where ASHA stopped a trial."""
    eligible = [record for record in records if record.eligible]
    return [_curves(trials, varied) for trials in _grouped(eligible, lambda record: record.cell).values()]


def score_by_config(task: str, trials: Sequence[Record], varied: Sequence[str]) -> Figure:
    """Draw a row for each config, with a marker for each plane."""
    traces = []
    for index, (plane, own) in enumerate(_by_plane(trials).items()):
        configs = [" ".join(map(typed, record.label(varied).values())) for record in own]
        trace = _markers(plane, own, index, configs)
        traces.append(trace | {"x": trace["y"], "y": trace["x"]})
    axis = {"type": "category", "categoryorder": "category descending"}
    return figure(f"{task}: score by config", traces, _score_axis(trials), "", yaxis=axis)


def _curves(trials: Sequence[Record], varied: Sequence[str]) -> Figure:
    """Give each config a colour if there are few, and otherwise only the best and the default."""
    leaders = ranked(trials)[:MAX_CURVES]
    configs = sorted(assignments(record.label(varied)) for record in trials)
    few = len(configs) <= MOST_COLOURS and max(map(len, configs)) < LONGEST_LEGEND
    traces = []
    for record in reversed(leaders):  # so that the best is drawn on top
        config = assignments(record.label(varied))
        if record is leaders[0]:
            role, role_colour = "best", colour(0)
        elif record.default:
            role, role_colour = "default", colour(1)
        else:
            role, role_colour = "", GREY
        stopped = record.status == "stopped"
        marker_sizes = [0] * len(record.epochs)
        marker_sizes[-1] = 9 if stopped else 4
        traces.append(
            {
                "x": [epoch.epoch for epoch in record.epochs],
                "y": [epoch.score for epoch in record.epochs],
                "mode": "lines+markers",
                "name": config if few and config else role,
                "hovertext": config,
                "showlegend": few or bool(role),
                "line": {"color": colour(configs.index(config)) if few else role_colour, "width": 2.5 if role else 1.2},
                "marker": {"size": marker_sizes, "symbol": "x" if stopped else "circle", "opacity": 1},
            }
        )
    whole_ticks = {"dtick": 1} if max(len(record.epochs) for record in trials) < 12 else {}
    cell = trials[0].cell
    return figure(f"{cell.short_task}, {cell.plane}", traces, "epoch", _score_axis(trials), xaxis=whole_ticks)


def _score_against(name: str, task: str, trials: Sequence[Record], space: Space, records: Sequence[Record]) -> Figure:
    """Draw the trials of a search that varies one name. Where its values have an order, draw the fitted curve too."""
    values = {record.key: record.varied([name])[name] for record in trials}
    numeric = all(type(value) in (int, float) for value in values.values())

    def position(value: Any) -> Any:
        return value if numeric else typed(value)

    traces = []
    for index, (plane, own) in enumerate(_by_plane(trials).items()):
        others = [record for record in records if record.cell != own[0].cell]
        curve = Evidence(own, others, [name]).curve()
        if curve and curve.axis.name == name:
            traces += _curve_traces(curve, plane, index, list(map(position, curve.values)))
        traces.append(_markers(plane, own, index, [position(values[record.key]) for record in own]))

    layout: dict[str, Any]
    if numeric:
        axis = Axis.of(name, list(values.values()))
        layout = {"xaxis": {"type": "log" if axis.log and axis.values[0] > 0 else "linear"}}
    else:  # the planes' markers stand side by side, so that equal scores all show
        categories = [typed(option) for option in space.tree.get(name, [])]
        layout = {"xaxis": {"type": "category", "categoryorder": "array", "categoryarray": categories}}
        if all(trace["mode"] == "markers" for trace in traces):
            layout |= {"scattermode": "group", "scattergap": 0.7}
    return figure(f"{task}: score by {name}", traces, name, _score_axis(trials), **layout)


def _curve_traces(curve: Curve, plane: str, index: int, x: list[Any]) -> list[Trace]:
    """Return a fitted curve's band, and then its line."""
    common = {"mode": "lines", "legendgroup": plane, "showlegend": False}
    band = {
        "x": [*x, *reversed(x)],
        "y": [*curve.high, *curve.low[::-1]],
        "name": f"{plane}, 95% band",
        "fill": "toself",
        "fillcolor": colour(index),
        "opacity": 0.13,
        "line": {"width": 0},
        "hoverinfo": "skip",
    }
    line = {"x": x, "y": curve.mean, "name": f"{plane}, fitted", "line": {"width": 2.5, "color": colour(index)}}
    return [band | common, line | common]


def _history(task: str, trials: Sequence[Record], varied: Sequence[str]) -> Figure:
    traces = []
    sampled = [record for record in trials if record.number is not None]
    for index, (plane, own) in enumerate(_by_plane(sampled).items()):
        trace = _markers(plane, own, index, [record.number for record in own])
        traces.append(trace | {"hovertext": [record.name(varied) for record in own]})
    title = f"{task}: trials in the order they were sampled"
    return figure(title, traces, "trial (0 is the default)", _score_axis(trials))


def _importances(space: Space, trials: Sequence[Record]) -> list[Figure]:
    """Draw the settings whose effect stands out from shuffled scores, if any does."""
    planes = _by_plane(trials)
    traces = []
    for plane, own in planes.items():
        found = importances(space, own, cells=len(planes))
        if found:
            name = f"{plane}, by epoch {found.epoch}"
            shares = dict(reversed(found.shares.items()))  # Plotly draws the last bar on top
            traces.append({"type": "bar", "orientation": "h", "name": name, "x": [*shares.values()], "y": [*shares]})
    if not traces:
        return []
    title = f"{trials[0].cell.short_task}: importances that stand out from shuffled scores"
    return [figure(title, traces, "share of the ranks' variance", "", yaxis={"dtick": 1}, showlegend=True)]


def _markers(name: str, trials: Sequence[Record], index: int, x: Sequence[Any]) -> Trace:
    """Return a marker for each trial's best score. One that did not finish is hollow, and smaller the shorter it is."""
    return {
        "x": list(x),
        "y": [record.best().score for record in trials],
        "mode": "markers",
        "name": name,
        "legendgroup": name,
        "hovertext": [f"{record.status} after {len(record.epochs)} epochs" for record in trials],
        "marker": {
            "size": [4 + 6 * record.scored_epochs / record.settings.epochs for record in trials],
            "color": colour(index),
            "symbol": ["circle" if record.status == "finished" else "circle-open" for record in trials],
        },
    }


def _score_axis(trials: Sequence[Record]) -> str:
    return f"tuning {trials[0].objective}"


def _by_plane(records: Sequence[Record]) -> dict[str, list[Record]]:
    return _grouped(records, lambda record: record.cell.plane)


def _grouped[Key: Hashable](records: Sequence[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    """Group records, in the order of their cells' names."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: record.cell.name):
        groups[key(record)].append(record)
    return groups
