"""A summary's tables as rows of text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

from kneetune.kinds.scores import Scores
from kneetune.report.console import counted
from kneetune.search.config.parse import assignments, typed
from kneetune.search.selection.schema import Comparison, Row, Summary, TaskSummary
from kneetune.search.selection.uncertainty import Difference

Columns = dict[str, Sequence[object]]  # by heading


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def of_columns(cls, name: str, title: str, columns: Mapping[str, Sequence[object]]) -> "Table":
        return cls(name, title, list(columns), list(zip(*columns.values(), strict=True)))


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def estimate(scores: Scores | None, metric: str) -> str:
    """Write one metric without its interval."""
    return number(getattr(scores, metric, None))


def score(scores: Scores | None, metric: str) -> str:
    """Write one metric with its interval."""
    return "-" if scores is None else with_interval(getattr(scores, metric), scores.intervals.get(metric))


def with_interval(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "-"
    low, high = interval
    digits = 3 if high - low < 0.05 else 2
    return f"{number(value)} ({low:.{digits}f}-{high:.{digits}f})"


def difference(found: Difference) -> str:
    low, high = found.interval
    return f"{found.difference:+.3f} ({low:+.3f} to {high:+.3f})"


def reported_difference(comparison: Comparison) -> tuple[str, Difference]:
    """Return the split that a comparison is read on, and the difference there."""
    return ("test", comparison.test) if comparison.test else ("tuning", comparison.tuning)


def winners_table(summary: Summary) -> Table:
    rows = []
    for task, found in summary.tasks.items():
        for plane, winner in found.planes.items():
            config = assignments(winner.choices or winner.settings) or "-"
            scores = [estimate(winner.tuning, found.objective), score(winner.test, found.objective)]
            rows.append([task, plane, config, winner.best_epoch, *scores])
    header = ["task", "plane", "trial", "epoch", "tuning", "test"]
    return Table("winners", f"Each cell's winner, its best single training: {objectives(summary)}", header, rows)


def ensembles_table(summary: Summary) -> Table:
    rows = []
    for task, found in summary.tasks.items():
        scores = (found.tuning, found.corrected, found.test)
        rows.append([task, *(score(one, found.objective) for one in scores)])
    header = ["ensemble", "tuning (optimistic)", "corrected", "test"]
    return Table("ensembles", f"The exported model: {objectives(summary)}, with 95% intervals", header, rows)


def objectives(summary: Summary) -> str:
    """Name the metric of a table that has all the tasks, such as `auc` or `auc (qwk for kl)`."""
    others = [
        f"{found.objective} for {task}" for task, found in summary.tasks.items() if found.objective != summary.objective
    ]
    return f"{summary.objective} ({', '.join(others)})" if others else summary.objective


def config_tables(summary: Summary) -> list[Table]:
    """Return each task's table of configs, and where several tasks have one, a table of them all."""
    tasks = {task: found for task, found in summary.tasks.items() if len(found.table) > 1}
    tables = [found.task_kind.views.config_table(task, found, found.objective) for task, found in tasks.items()]
    if len(tasks) > 1:
        tables.append(_all_tasks_table(tasks, summary.objective))
    return tables


def config_columns(found: TaskSummary, metric: str, epochs: Sequence[object]) -> Columns:
    """Return the columns that every table of configs starts with. A star marks the default's tuning score."""
    names = dict.fromkeys(name for row in found.table for name in row.choices)
    columns: Columns = {name: [typed(row.choices.get(name, "")) for row in found.table] for name in names}
    columns["epochs"] = epochs
    columns["tuning"] = [estimate(row.tuning, metric) + ("*" if row.default else "") for row in found.table]
    return columns


def with_star_explained(title: str, found: TaskSummary) -> str:
    return f"{title}; * is the default" if any(row.default for row in found.table) else title


def comparison_lines(task: str, found: TaskSummary) -> list[str]:
    """Return lines for what the ensemble holds, each simpler model that it was compared with, and how it is joined."""
    lines = _member_lines(found)
    for comparison in found.comparisons.values():
        split, gap = reported_difference(comparison)
        lines.append(f"ensemble against {comparison.against}, on {split}: {_with_tie(gap)}")
    if found.combination_gain:
        outcome = "another combination was taken" if found.combined else "the winners stay"
        lines.append(f"searching combinations, cross-validated: {_with_tie(found.combination_gain)}; {outcome}")
    lines += found.task_kind.views.joining_lines(found)
    return [f"{task}: {line}" for line in lines]


def _member_lines(found: TaskSummary) -> list[str]:
    """Say what each plane exports, where that is more than its winner."""
    lines = []
    for plane in found.planes:
        own = [member for member in found.members.values() if member.plane == plane]
        refits = sum(member.stand_in is not None for member in own)
        if refits or len(own) > 1:
            counts = {"tuned trial": len(own) - refits, "refit": refits}
            parts = [counted(count, noun) for noun, count in counts.items() if count]
            lines.append(f"{plane} exports {' and '.join(parts)}")
    return lines


def _with_tie(gap: Difference) -> str:
    if gap.interval == [0, 0]:
        return "the same score"
    return f"{difference(gap)}, a tie" if gap.tied else difference(gap)


def _all_tasks_table(tasks: Mapping[str, TaskSummary], metric: str) -> Table:
    configs: dict[str, dict[str, float]] = {}  # each config's score by task
    for task, found in tasks.items():
        for row in found.table:
            configs.setdefault(_config_name(row), {})[task] = getattr(row.test or row.tuning, metric)
    rows = []
    for name, scores in configs.items():
        over_tasks = mean(scores.values()) if len(scores) == len(tasks) else None
        rows.append([name, *(number(scores.get(task)) for task in tasks), number(over_tasks)])
    split = "test" if all(found.test for found in tasks.values()) else "tuning"
    return Table("configs", f"All tasks: each config's {split} {metric}", ["config", *tasks, "mean"], rows)


def _config_name(row: Row) -> str:
    name = assignments(row.choices) or "-"
    return f"{name} (default)" if row.default else name
