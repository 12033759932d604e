"""A summary's tables as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from kneetune.search.config.parse import assignments, typed
from kneetune.search.selection.masks import MaskScores
from kneetune.search.selection.schema import AnyScores, Row, Summary, TaskSummary, Winner
from kneetune.search.selection.uncertainty import Difference, Scores

DECISIONS = ("accuracy", "sensitivity", "precision", "specificity", "f1", "mcc")


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def score(scores: AnyScores | None, metric: str, interval: bool = True) -> str:
    value = getattr(scores, metric, None)
    if scores is None or value is None or not interval:
        return number(value)
    low, high = scores.intervals[metric]
    digits = 3 if high - low < 0.05 else 2
    return f"{value:.3f} ({low:.{digits}f}-{high:.{digits}f})"


def difference(found: Difference) -> str:
    low, high = found.interval
    return f"{found.difference:+.3f} ({low:+.3f} to {high:+.3f})" + ", a tie" * found.tied


def winners_table(summary: Summary) -> Table:
    metric = summary.objective
    rows = [
        [task, plane, assignments(w.choices or w.settings) or "-", w.best_epoch, score(w.tuning, metric, False),
         score(w.test, metric), _ties(w)]
        for task, found in summary.tasks.items()
        for plane, w in found.planes.items()
    ]  # fmt: skip
    header = ["task", "plane", "winner", "epoch", "tuning", "test", "ties with"]
    return Table("winners", f"Each cell's winner: {metric}", header, rows)


def ensembles_table(summary: Summary) -> Table:
    rows = [
        [task, *(score(s, summary.objective) for s in (t.tuning, t.corrected, t.test))]
        for task, t in summary.tasks.items()
    ]
    header = ["ensemble", "tuning (optimistic)", "corrected", "test"]
    return Table("ensembles", f"The exported model: {summary.objective}, with 95% intervals", header, rows)


def labels_table(scores: MaskScores, split: str) -> Table:
    rows = [[name, *map(number, (s.dice, s.assd, s.hd95))] for name, s in {**scores.labels, "mean": scores}.items()]
    return Table("labels", f"By label, on the {split} split; distances in mm", ["label", "dice", "assd", "hd95"], rows)


def study_tables(summary: Summary) -> list[Table]:
    """A row for each config of a comparison study."""
    tasks = {task: found for task, found in summary.tasks.items() if len(found.table) > 1}
    tables = [_study_table(task, found, summary.objective) for task, found in tasks.items()]
    if len(tasks) < 2:
        return tables
    configs: dict[str, dict[str, float]] = {}
    for task, found in tasks.items():
        for row in found.table:
            configs.setdefault(_config(row), {})[task] = getattr(row.test or row.tuning, summary.objective)
    rows = [
        [
            name,
            *(number(each.get(task)) for task in tasks),
            number(mean(each.values()) if len(each) == len(tasks) else None),
        ]
        for name, each in configs.items()
    ]
    title = f"All tasks: each config's {reported_split(summary)} {summary.objective}"
    return [*tables, Table("configs", title, ["config", *tasks, "mean"], rows)]


def reported_split(summary: Summary) -> str:
    return "test" if all(found.test for found in summary.tasks.values()) else "tuning"


def comparison_lines(task: str, found: TaskSummary) -> list[str]:
    lines = []
    for comparison in found.comparisons.values():
        split, gap = ("test", comparison.test) if comparison.test else ("tuning", comparison.tuning)
        lines.append(f"{task}: ensemble against {comparison.against}, on {split}: {difference(gap)}")
    if found.combination_gain:
        outcome = "another combination was taken" if found.combined else "the winners stay"
        lines.append(
            f"{task}: searching combinations, cross-validated: {difference(found.combination_gain)}; {outcome}"
        )
    if isinstance(found.tuning, MaskScores) and len(found.planes) > 1:
        used = [plane for plane, winner in found.planes.items() if winner.weight]
        lines.append(f"{task}: the export {'fuses' if len(used) > 1 else 'uses one plane,'} {', '.join(used)}")
    return lines


def _study_table(task: str, found: TaskSummary, metric: str) -> Table:
    split, first = "test" if found.test else "tuning", found.table[0]
    shown = [row.test or row.tuning for row in found.table]
    star = "; * is the default" * any(row.default for row in found.table)
    names = dict.fromkeys(name for row in found.table for name in row.choices)
    columns: dict[str, list[object]] = {
        **{name: [typed(row.choices.get(name, "")) for row in found.table] for name in names},
        "epochs": ["/".join(dict.fromkeys(str(e.epochs_run) for e in row.planes.values())) for row in found.table],
        "tuning": [score(row.tuning, metric, False) + "*" * row.default for row in found.table],
    }
    if isinstance(first.tuning, MaskScores):
        columns["epochs"] = [next(iter(row.planes.values())).epochs_run for row in found.table]
        masks = [scores for scores in shown if isinstance(scores, MaskScores)]
        for name in ("dice", "hd95" if metric == "hd95" else "assd"):
            columns |= {
                f"{name} {k.replace('_', ' ')}": [number(getattr(s.labels[k], name)) for s in masks]
                for k in first.tuning.labels
            }
        plane = next(iter(first.planes))
        title = f"{task}, {plane}: tuning {metric}, then each label on the {split} split, distances in mm{star}"
        return Table(f"study-{task}", title, list(columns), list(zip(*columns.values(), strict=True)))
    planes = list(dict.fromkeys(plane for row in found.table for plane in row.planes))
    if found.test:
        columns["test"] = [score(scores, metric) for scores in shown]
    for plane in planes if len(planes) > 1 else ():
        if any(len(row.planes) > 1 and plane in row.planes for row in found.table):
            columns[plane] = [number(getattr(row.planes.get(plane), split, None)) for row in found.table]
    if len(planes) == 1:
        columns |= {name: [score(scores, name, False) for scores in shown] for name in DECISIONS if name != metric}
    if any(entry.slices for row in found.table for entry in row.planes.values()):
        columns["by slice"] = [_by_slice(row, metric) for row in found.table]
    title = f"{task}: {metric} of each config, on the {split} split after the column 'tuning'{star}"
    return Table(f"study-{task}", title, list(columns), list(zip(*columns.values(), strict=True)))


def _by_slice(row: Row, metric: str) -> str:
    def one(test: Scores | None, tuning: float | None) -> str:
        return number(getattr(test, metric) if test else tuning)

    return "/".join(one(e.slices.test, e.slices.tuning) for e in row.planes.values() if e.slices) or "-"


def _config(row: Row) -> str:
    return (assignments(row.choices) or "-") + " (default)" * row.default


def _ties(winner: Winner) -> str:
    return f"{sum(rival.tied for rival in winner.rivals)} of {len(winner.rivals)} finished" if winner.rivals else "-"
