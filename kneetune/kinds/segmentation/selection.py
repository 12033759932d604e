"""Choosing a segmenter: the best plane's winner, or the winners of a volume's planes fused."""

from collections.abc import Sequence

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.segmentation import MASK_TASK
from kneetune.kinds.segmentation.bootstrap import as_figures, intervals_of, mean_of
from kneetune.kinds.segmentation.ensemble import MaskEnsemble
from kneetune.kinds.segmentation.scores import MaskScores
from kneetune.runs.description import Description
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record, winners
from kneetune.search.selection.ensemble import Choice
from kneetune.search.selection.members import usable_refits, with_stand_ins
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.selector import Needed, Selector
from kneetune.trainables.cell import Cell
from kneetune.trainables.tasks.segmentation.metrics import METRICS, output_names

FEWEST_USABLE = 0.1  # the share of the resamples that must leave out an exam to score


class MaskSelector(Selector):
    def output_names(self, description: Description, cell: Cell) -> Sequence[str]:
        return output_names(list(description.data.labels))

    def needed_outputs(self, folder: RunFolder, kept: Sequence[Record]) -> list[Needed]:
        needed = [Needed("test", [record]) for record in kept]
        needed += [
            Needed("tuning", [record]) for record in kept if record.eligible and not _has_distances(folder, record)
        ]
        defaults = [record for record in kept if record.default and record.status == "finished"]
        for by_cell in (winners(kept), winners(defaults)):
            for planes in folder.description.data.volumes:
                fused = [record for cell, record in by_cell.items() if cell.plane in planes]
                fused.sort(key=lambda record: record.cell.plane)
                if len(fused) > 1 and Needed("test", fused) not in needed:
                    needed += [Needed("tuning", fused), Needed("test", fused)]
                    refitted = [_own_refit(record, kept) or record for record in fused]
                    if refitted != fused:
                        needed.append(Needed("test", refitted))
        return needed

    def choose(self, pool: Pool, cells: Sequence[Cell], combinations: bool) -> dict[str, Choice]:
        best = [next(candidate for candidate in pool.cells[cell] if candidate.exportable) for cell in cells]
        return {MASK_TASK: Choice(MaskEnsemble.best(pool, best).refitted(), best, _corrected(pool, best))}


def _own_refit(trial: Record, kept: Sequence[Record]) -> Record | None:
    """Return the refit that takes a trial's place in the export, if it has one."""
    pairs = [(refit, stand_in) for refit, stand_in in with_stand_ins(kept) if stand_in is trial]
    return next(iter(usable_refits(trial, pairs)), None)


def _has_distances(folder: RunFolder, record: Record) -> bool:
    """Tell whether a trial's best epoch was one at which surface distances were worked out."""
    rows = folder.tuning_outputs(record)
    outputs = rows["output"][rows["epoch"] == record.best().epoch]
    return bool(outputs.str.startswith("assd.").any())


def _corrected(pool: Pool, best: Sequence[Candidate]) -> MaskScores | None:
    """Let each resample choose the plane, the trial and the epoch again, and score it on the patients it left out.

    Fusion cannot be redone from saved figures. Where it wins a resample among the run's own winners, its gain
    over the best of those is added. Distances exist for every epoch only when one is the objective.
    """
    objective, counts = pool.objective(MASK_TASK), pool.tuning_resamples
    left_out = (counts == 0).astype(np.float32)
    exams, resamples = counts.shape
    metrics = ["dice"] if objective == "dice" else list(METRICS)

    def scores_of_choice(options: Sequence[np.ndarray]) -> np.ndarray:
        """Choose among these figures in each resample, and return the left-out scores as (metrics, draws)."""
        best_merit = np.full(resamples, -np.inf)
        found = np.full((len(metrics), resamples), np.nan)
        for figures in options:
            merit = direction(objective) * mean_of(objective, figures, counts)
            better = merit > best_merit
            if better.any():
                best_merit[better] = merit[better]
                found[:, better] = [mean_of(metric, figures, left_out[:, better]) for metric in metrics]
        return found

    candidates = [candidate for winner in best for candidate in pool.cells[winner.record.cell]]
    draws = scores_of_choice([as_figures(epoch) for candidate in candidates for epoch in candidate.curve])
    with_fusions = [option.calls("tuning") for option in MaskEnsemble.options(pool, best)]
    without_fusions = with_fusions[: len(best)]
    draws += scores_of_choice(with_fusions) - scores_of_choice(without_fusions)
    draws = draws[:, ~np.isnan(draws).any(axis=0)]
    if draws.shape[1] < FEWEST_USABLE * resamples:
        return None
    by_metric = dict(zip(metrics, draws.clip(0), strict=True))
    means = {metric: float(by_metric[metric].mean()) if metric in by_metric else None for metric in METRICS}
    return MaskScores(**means, exams=exams, labels={}, intervals=intervals_of(by_metric))
