"""Pictures of the search itself. They need only the trials' records, so an unfinished run has them too."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from kneetune.report.figure import GREY, Figure, Trace, colour, figure
from kneetune.runs.record import Record, ranked
from kneetune.search.config.parse import assignments, typed
from kneetune.search.config.space import Space
from kneetune.search.selection.schema import Summary
from kneetune.trainables.settings import Cell

LEGEND = 8  # configs: more than this cannot be told apart by colour
MAX_CURVES = 300  # a cell


def study_figures(records: Sequence[Record], space: Space, varied: Sequence[str]) -> list[Figure]:
    """The study's own picture: each trial's score against what was varied."""
    figures = []
    for task, trials in _grouped([record for record in records if record.eligible], lambda r: r.cell.task).items():
        if len(trials) == 1:
            continue
        names = list(dict.fromkeys(name for record in trials for name in record.label(varied)))
        if any(record.number is not None for record in trials):
            figures += [_history(task, trials, varied), *_importances(space, trials)]
        elif len(names) == 1:
            figures.append(_against(task, trials, names[0], space))
        elif names and not trials[0].settings.segments:
            figures.append(_by_config(task, trials, varied))
    return figures


def mask_figures(summary: Summary) -> list[Figure]:
    """A segmentation grid: the last thing varied across, and the others down."""
    figures = []
    for found in (found for found in summary.tasks.values() if found.table and found.threshold is None):
        *down, across = dict.fromkeys(name for row in found.table for name in row.choices) or [""]
        split = "test" if found.test else "tuning"
        for metric, unit in (("dice", "Dice"), ("assd", "Surface distance (mm)")) if down else ():
            values = [getattr(getattr(row, split), metric) for row in found.table]
            good = sorted(values, reverse=metric == "dice")
            ends = sorted([good[0], good[len(good) * 2 // 3]])  # failures would flatten the scale
            trace = {
                "type": "heatmap",
                "x": [typed(row.choices.get(across)).replace("_", " ") for row in found.table],
                "y": [_short({k: v for k, v in row.choices.items() if k in down}) for row in found.table],
                "z": values,
                "zmin": ends[0],
                "zmax": ends[1],
                "colorscale": [[0, "#f3f6f9"], [1, "#4a9bd1"]],
                "reversescale": metric != "dice",
                "showscale": False,
                "texttemplate": "%{z:.3~r}",
            }
            axes = {"xaxis": {"type": "category"}, "yaxis": {"type": "category", "autorange": "reversed"}}
            figures.append(figure(f"{unit} on the {split} split, mean of the labels", [trace], across, "", **axes))
    return figures


def curve_figures(records: Sequence[Record], varied: Sequence[str]) -> list[Figure]:
    """Each cell's learning curves, with a cross where ASHA stopped a trial."""
    figures = []
    cells: dict[Cell, list[Record]] = _grouped([record for record in records if record.eligible], lambda r: r.cell)
    for cell, trials in sorted(cells.items(), key=lambda item: item[0].name):
        leaders, traces = ranked(trials)[:MAX_CURVES], []
        configs = sorted(assignments(record.label(varied)) for record in trials)
        few = len(trials) <= LEGEND and max(map(len, configs)) < 60
        for record in reversed(leaders):
            label, role = (
                assignments(record.label(varied)),
                "best" if record is leaders[0] else "default" * record.default,
            )
            shade = colour(configs.index(label)) if few else {"best": colour(0), "default": colour(1)}.get(role, GREY)
            stops = [0] * (len(record.epochs) - 1) + [9 if record.status == "stopped" else 4]
            traces.append(
                {
                    "x": [epoch.epoch for epoch in record.epochs],
                    "y": [epoch.score for epoch in record.epochs],
                    "mode": "lines+markers",
                    "name": (label or role) if few else role,
                    "hovertext": label,
                    "showlegend": few or bool(role),
                    "line": {"color": shade, "width": 2.5 if role else 1.2},
                    "marker": {"size": stops, "symbol": "x" if record.status == "stopped" else "circle", "opacity": 1},
                }
            )
        ticks = {"dtick": 1} if max(len(record.epochs) for record in trials) < 12 else {}
        figures.append(figure(f"{cell.task}, {cell.plane}", traces, "epoch", _axis(trials), xaxis=ticks))
    return figures


def _against(task: str, trials: Sequence[Record], name: str, space: Space) -> Figure:
    def value(record: Record) -> Any:
        return record.varied([name])[name]

    numeric = all(type(value(record)) in (int, float) for record in trials)
    order = [typed(option) for option in space.tree.get(name, [])]
    traces = []
    for index, (plane, own) in enumerate(_grouped(trials, lambda record: record.cell.plane).items()):
        own.sort(key=value if numeric else lambda r: [*order, typed(value(r))].index(typed(value(r))))
        trace = _markers(plane, own, index, [value(r) if numeric else typed(value(r)) for r in own])
        if numeric or name == "depth":  # these have an order
            trace |= {"mode": "lines+markers", "line": {"width": 1, "dash": "dot", "color": colour(index)}}
        traces.append(trace)
    values = [value(record) for record in trials]
    axis: dict[str, Any] = {"type": "category", "categoryorder": "array", "categoryarray": order}
    beside = {} if numeric else {"scattermode": "group", "scattergap": 0.7}  # so that equal scores all show
    if numeric:
        axis = {"type": "log" if min(values) > 0 and max(values) >= 30 * min(values) else "linear"}
    return figure(f"{task}: score by {name}", traces, name, _axis(trials), xaxis=axis, **beside)


def _by_config(task: str, trials: Sequence[Record], varied: Sequence[str]) -> Figure:
    traces = []
    for index, (plane, own) in enumerate(_grouped(trials, lambda record: record.cell.plane).items()):
        trace = _markers(plane, own, index, [" ".join(map(typed, record.label(varied).values())) for record in own])
        traces.append(trace | {"x": trace["y"], "y": trace["x"]})
    axis = {"type": "category", "categoryorder": "category descending"}
    return figure(f"{task}: score by config", traces, _axis(trials), "", yaxis=axis)


def _history(task: str, trials: Sequence[Record], varied: Sequence[str]) -> Figure:
    traces = [
        _markers(plane, own, index, [record.number for record in own]) | {"hovertext": [r.name(varied) for r in own]}
        for index, (plane, own) in enumerate(_grouped(trials, lambda record: record.cell.plane).items())
    ]
    return figure(f"{task}: trials in the order they were sampled", traces, "trial (0 is the default)", _axis(trials))


def _importances(space: Space, trials: Sequence[Record]) -> list[Figure]:
    from kneetune.search.scheduling.importance import importances  # a grid's page does not wait for Optuna's import

    found = {plane: importances(space, own) for plane, own in _grouped(trials, lambda r: r.cell.plane).items()}
    traces = [
        {"type": "bar", "orientation": "h", "name": plane, "x": list(shares.values()), "y": list(shares)}
        for plane, shares in found.items()
        if shares
    ]
    title = f"{trials[0].cell.task}: Optuna's importances, from {len(trials)} trials"
    return [figure(title, traces, "share", "", yaxis={"dtick": 1})] if traces else []


def _markers(name: str, trials: Sequence[Record], index: int, x: Sequence[Any]) -> Trace:
    return {
        "x": list(x),
        "y": [record.best().score for record in trials],
        "mode": "markers",
        "name": name,
        "hovertext": [f"{record.status} after {len(record.epochs)} epochs" for record in trials],
        "marker": {
            "size": 9,
            "color": colour(index),
            "symbol": ["circle" if record.status == "finished" else "circle-open" for record in trials],
        },
    }


def _short(choices: dict[str, Any]) -> str:
    """`loss=dice boundary=true` is `dice + boundary`."""
    parts = (name if value is True else typed(value) for name, value in choices.items() if value is not False)
    return " + ".join(parts).replace("_", " ") or "plain"


def _axis(trials: Sequence[Record]) -> str:
    return f"tuning {trials[0].objective}"


def _grouped(records: Sequence[Record], key: Any) -> dict[Any, list[Record]]:
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: record.cell.name):
        groups[key(record)].append(record)
    return groups
