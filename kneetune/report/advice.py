"""Each cell's recommendation in words, for the terminal and the page alike."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from kneetune.report.tables import Table, difference
from kneetune.search.config.parse import assignments, typed
from kneetune.search.selection.schema import Doubt, Recommendation, Summary
from kneetune.trainables.cell import short_name

MOST_LISTED = 5  # numbers; of more, only the lowest and the highest are written
GAIN_NOTE = "A gain is in the tuning score, with a 90% interval."
DOUBTS: dict[Doubt, str] = {
    "no_default": "the space has no default config to compare with, so this is only the best guess",
    "default_diverged": "the default config diverged, so this is only the best guess",
    "unfinished": "too few trials have finished; the same command goes on",
    "one_config": "no other config has a score",
    "one_finished": "only one config was trained in full",
    "no_noise": "each config was trained once, so nothing shows how much of a lead is luck",
    "default_lags": "the default config ended far behind the others, but one training may just have failed",
}


def recommendations(summary: Summary) -> dict[tuple[str, str], Recommendation]:
    """Return the recommendation of each cell in which something was varied, by its tasks and its plane."""
    served = defaultdict(list)  # the tasks, by their plane and its recommended trial
    by_trial = {}
    for task, found in summary.tasks.items():
        for plane, winner in found.planes.items():
            if winner.recommendation and winner.recommendation.settings:
                served[plane, winner.recommendation.trial].append(task)
                by_trial[winner.recommendation.trial] = winner.recommendation
    return {(short_name(tasks), plane): by_trial[trial] for (plane, trial), tasks in served.items()}


def advice_table(summary: Summary) -> Table | None:
    rows = [
        [task, plane, config_text(found), verdict_text(found), as_good_text(found)]
        for (task, plane), found in recommendations(summary).items()
    ]
    header = ["task", "plane", "use", "against the default", "as good"]
    title = "The config to use, given the noise of training and of the tuning patients"
    return Table("recommendations", title, header, rows) if rows else None


def config_text(found: Recommendation) -> str:
    config = assignments(found.choices or found.settings)
    return f"{config} (the default)" if found.settings == found.default else config


def verdict_text(found: Recommendation) -> str:
    return f"better: {difference(found.gain)}" if found.gain else found.verdict


def as_good_text(found: Recommendation) -> str:
    if found.verdict == "unknown":
        return "-"
    open_choices = {name: values for name, values in found.as_good.items() if len(values) > 1}
    if len(found.as_good) == 1:
        return "".join(map(_values_text, open_choices.values())) or "no other"
    return "; ".join(f"{name} {_values_text(values)}" for name, values in open_choices.items()) or "no other"


def caveat_lines(summary: Summary, arguments: Sequence[str] = ()) -> list[str]:
    """Say what the recommendations leave open. `arguments` are the search's, if they are known."""
    return [*_untried_lines(summary), *_doubt_lines(summary, arguments)]


def _untried_lines(summary: Summary) -> list[str]:
    cells = defaultdict(list)  # by how many of their configs were not tried
    for (task, plane), found in recommendations(summary).items():
        if found.untried:
            cells[found.untried].append(f"{task} {plane}")
    return [
        f"For {', '.join(names)}, a few values went ahead as scouts, and showed no likely gain on the default. So the "
        f"other {count} were stopped after one epoch, and nothing is claimed of them. With so few trials, 'as good' "
        "means only that a value is not ruled out. A new run with asha.first_rung=0.15 tries every value."
        for count, names in cells.items()
    ]


def _doubt_lines(summary: Summary, arguments: Sequence[str]) -> list[str]:
    """Say why verdicts are unknown, and what would settle them."""
    cells = defaultdict(list)  # by their doubt, and the keys that would settle it
    for (task, plane), found in recommendations(summary).items():
        if found.doubt:
            cells[found.doubt, found.settle].append(f"{task} {plane}")
    lines = []
    for (doubt, keys), names in cells.items():
        line = f"Unknown for {', '.join(names)}: {DOUBTS[doubt]}."
        if keys and doubt == "no_default":
            line += f" A new search can name one beside its vary keys, as in {keys}"
        elif keys and arguments:
            line += f" This would settle it: {_command(arguments, keys.split())}"
        elif keys:
            line += f" To settle it, run the search's command again with {keys}"
        lines.append(line)
    return lines


def _command(arguments: Sequence[str], keys: Sequence[str]) -> str:
    replaced = {key.partition("=")[0] for key in keys}
    kept = [argument for argument in arguments if argument.partition("=")[0] not in replaced]
    return shlex.join(["kneetune", "search", *kept, *keys])


def _values_text(values: Sequence[Any]) -> str:
    if len(values) > MOST_LISTED and all(type(value) in (int, float) for value in values):
        return f"{len(values)} values from {typed(values[0])} to {typed(values[-1])}"
    return ", ".join(map(typed, values))
