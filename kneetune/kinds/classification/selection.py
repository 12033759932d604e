"""Choosing a binary task's winners, their regression and its threshold."""

from collections.abc import Mapping, Sequence

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.classification.combinations import best_combination, leaders_per_plane, search_gain
from kneetune.kinds.classification.correction import Ranking, corrected_scores, rank
from kneetune.kinds.classification.ensemble import LabelEnsemble, tuning_bootstrap
from kneetune.runs.description import Description
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record
from kneetune.search.selection.ensemble import Choice
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.selector import Needed, Selector
from kneetune.trainables.cell import Cell


class LabelSelector(Selector):
    def output_names(self, description: Description, cell: Cell) -> Sequence[str]:
        return cell.tasks

    def needed_outputs(self, folder: RunFolder, kept: Sequence[Record]) -> list[Needed]:
        needed = [Needed("test", [record], by_slice=record.settings.sample == "slice") for record in kept]
        procedure = folder.description.procedure
        if procedure.protocol == "paper" and procedure.paper.ensemble_split == "train":
            needed += [Needed("train", [record]) for record in kept]
        return needed

    def choose(self, pool: Pool, cells: Sequence[Cell], combinations: bool) -> dict[str, Choice]:
        rankings = {}
        for cell in cells:
            curves = [candidate.curve for candidate in pool.cells[cell]]
            labels = pool.labels("tuning", cell.tasks)
            rankings[cell] = rank(curves, labels, pool.tuning_resamples, pool.cells[cell][0].record.objective)
        choices = {}
        for task in sorted({task for cell in cells for task in cell.tasks}):
            own = {cell: ranking for cell, ranking in rankings.items() if task in cell.tasks}
            choices[task] = _choose(pool, task, own, combinations)
        return choices


def _choose(pool: Pool, task: str, rankings: Mapping[Cell, Ranking], combinations: bool) -> Choice:
    """Take each cell's best trial, or another combination of the leading trials where that is shown to do better."""
    objective, cells = pool.objective(task), list(rankings)
    labelled = ~np.isnan(pool.labels("tuning", [task])[:, 0])
    tuning = tuning_bootstrap(pool, task)

    # A network that serves several tasks is exported once, so it cannot differ between them.
    independent = len(cells) > 1 and all(len(cell.tasks) == 1 for cell in cells)
    searching = combinations and independent and pool.procedure.protocol != "paper"
    width = leaders_per_plane(len(cells)) if searching else 1
    leaders = [[candidate for candidate in pool.cells[cell] if candidate.exportable][:width] for cell in cells]

    gain, picks = None, np.zeros(len(cells), dtype=int)
    if max(map(len, leaders)) > 1:
        outputs = [np.array([candidate.best_outputs[labelled, 0] for candidate in plane]) for plane in leaders]
        gain = search_gain(outputs, tuning, objective)
        if not gain.tied and direction(objective) * gain.difference > 0:
            as_one_draw = [plane[..., None] for plane in outputs]
            (picks,), _ = best_combination(as_one_draw, tuning.labels, tuning.whole.weights, objective)
    combined = bool(picks.any())
    winners = [plane[pick] for plane, pick in zip(leaders, picks, strict=True)]

    # The correction makes the same choice again in each resample, among as many leaders as were searched.
    searched = width if combined else 1
    redrawn = [rankings[cell].leaders(searched, cell.tasks.index(task))[:, labelled] for cell in cells]
    corrected = corrected_scores(redrawn, tuning, objective)
    return Choice(LabelEnsemble.fitted(pool, task, winners), winners, corrected, gain, combined)
