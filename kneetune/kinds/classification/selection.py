"""Choosing a classifier's winners, and each task's regression and threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.classification.combinations import best_combination, leaders_per_plane, search_gain
from kneetune.kinds.classification.correction import Judge, Ranking, corrected_scores, rank
from kneetune.kinds.classification.ensemble import LabelEnsemble, labelled, outputs_of, tuning_bootstrap
from kneetune.runs.description import Description
from kneetune.runs.folder import RunFolder, having_any
from kneetune.runs.record import Record
from kneetune.search.selection.ensemble import Choice
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.selector import Needed, Selector
from kneetune.trainables.cell import Cell
from kneetune.trainables.tasks.classification.heads import Heads


class LabelSelector(Selector):
    def output_names(self, description: Description, cell: Cell) -> Sequence[str]:
        return Heads(cell.tasks, description.data.targets).output_names

    def needed_outputs(self, folder: RunFolder, kept: Sequence[Record]) -> list[Needed]:
        needed = [Needed("test", [record], by_slice=record.settings.sample == "slice") for record in kept]
        procedure = folder.description.procedure
        if procedure.protocol == "paper" and procedure.paper.ensemble_split == "train":
            needed += [Needed("train", [record]) for record in kept]
        return needed

    def choose(self, pool: Pool, cells: Sequence[Cell], combinations: bool) -> dict[str, Choice]:
        rankings = {}
        for cell in cells:
            candidates = pool.cells[cell]
            judges = [_judge(pool, candidates[:1], task) for task in cell.tasks]
            rankings[cell] = rank([candidate.curve for candidate in candidates], judges, candidates[0].record.objective)
        choices = {}
        for task in sorted({task for cell in cells for task in cell.tasks}):
            own = {cell: ranking for cell, ranking in rankings.items() if task in cell.tasks}
            choices[task] = _choose(pool, task, own, combinations)
        return choices


def _judge(pool: Pool, trials: Sequence[Candidate], task: str) -> Judge:
    """Return the tuning exams that have a label for this task, and a plane of any of these trials."""
    has_label = labelled(pool, "tuning", task)
    has_plane = having_any(pool.split("tuning"), [plane for trial in trials for plane in trial.record.cell.planes])
    exams = tuning_bootstrap(pool, task).among(has_plane[has_label])
    return Judge(has_label & has_plane, outputs_of(trials[0], task), exams)


def _choose(pool: Pool, task: str, rankings: Mapping[Cell, Ranking], combinations: bool) -> Choice:
    """Take each cell's best trial with those that match it, or else a combination that is shown to do better."""
    objective, cells = pool.objective(task), list(rankings)

    # A network that serves several tasks is exported once, so it cannot differ between them.
    independent = len(cells) > 1 and all(len(cell.tasks) == 1 for cell in cells)
    searching = combinations and independent and pool.procedure.protocol != "paper" and pool.most_members == 1
    width = leaders_per_plane(len(cells)) if searching else 1
    leaders = [[candidate for candidate in pool.cells[cell] if candidate.exportable][:width] for cell in cells]
    judge = _judge(pool, [plane[0] for plane in leaders], task)
    rows, tuning = judge.rows, judge.exams

    gain, picks = None, np.zeros(len(cells), dtype=int)
    if max(map(len, leaders)) > 1:
        outputs = [np.array([candidate.best_outputs[rows] for candidate in plane]) for plane in leaders]
        gain = search_gain(outputs, tuning, objective)
        if not gain.tied and direction(objective) * gain.difference > 0:
            each_once = replace(tuning, counts=tuning.whole.weights)
            (picks,), _ = best_combination([plane[:, :, None] for plane in outputs], each_once, objective)
    combined = bool(picks.any())
    winners = [plane[pick] for plane, pick in zip(leaders, picks, strict=True)]

    # The correction makes the same choice again in each resample, among as many leaders as were searched or averaged.
    members, redrawn = [], []
    for winner in winners:
        own = pool.members_for(winner)
        members += own
        ranking, count = rankings[winner.record.cell], width if combined else 1
        if pool.most_members > 1:
            ranking = replace(ranking, margin=winner.record.best().score_error)
            count = pool.most_members - sum(member.stand_in is not None for member in own)
        redrawn.append(ranking.narrowed(count, rows, outputs_of(winner, task)))
    corrected = corrected_scores(redrawn, tuning, objective)
    return Choice(LabelEnsemble.fitted(pool, task, members), winners, corrected, gain, combined)
