"""Each cell's recommendation, from a pool's records and its saved tuning outputs."""

from collections.abc import Mapping
from functools import cache, cached_property
from statistics import mean

from kneetune.runs.record import Record
from kneetune.search.config.parse import assignments
from kneetune.search.config.schema import RERUNS
from kneetune.search.config.space import SETTINGS
from kneetune.search.selection.claims.evidence import Evidence
from kneetune.search.selection.claims.recommendation import Judge
from kneetune.search.selection.ensemble import Choice
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Recommendation
from kneetune.trainables.cell import Cell


class CellClaims:
    """What may be said of one cell's configs."""

    def __init__(self, pool: Pool, cell: Cell, choices: Mapping[str, Choice]) -> None:
        self.pool = pool
        self.cell = cell
        self.ensembles = {task: choices[task].ensemble for task in cell.tasks}
        self._scorer = cache(lambda task: self.ensembles[task].scorer("tuning"))
        records = _distinct_trainings(pool)
        self.records = [record for record in records if record.cell == cell]
        others = [record for record in records if record.cell != cell]
        self.judge = Judge(Evidence(self.records, others, pool.varied), self._patient_variance)

    @cached_property
    def recommendation(self) -> Recommendation:
        found = self.judge.recommendation()
        return found.model_copy(update={"settle": self._settling_keys(found)})

    def _settling_keys(self, found: Recommendation) -> str | None:
        """Return what to add to the search's command, for a verdict in the place of `unknown`."""
        if found.doubt == "no_default":
            settings = {f"trial.{name}": value for name, value in found.settings.items() if name in SETTINGS}
            return assignments(settings) or None
        if found.doubt not in ("no_noise", "one_finished", "default_lags"):
            return None
        keys = {"reruns": RERUNS}
        sampled = sum(record.number is not None and record.explores for record in self.records)
        if sampled:  # or else a budget would go to new configs again
            keys["trials"] = sampled
        return assignments(keys)

    def _patient_variance(self, first: Record, second: Record) -> float:
        """A cell's score is the mean over its tasks, whose error is at most the mean of theirs."""
        pair = [next(c for c in self.pool.cells[self.cell] if c.record is record) for record in (first, second)]
        errors = []
        for task, ensemble in self.ensembles.items():
            scorer = self._scorer(task)
            assert scorer is not None
            calls = [ensemble.alone(candidate).calls("tuning") for candidate in pair]
            errors.append(scorer.difference(self.pool.objective(task), *calls).error)
        return mean(errors) ** 2


def _distinct_trainings(pool: Pool) -> list[Record]:
    """Return the records, each training once. Runs that share a recipe and a seed repeat its noise too."""
    distinct: dict[tuple[str, int], Record] = {}
    for run, record in sorted(pool.records, key=lambda pair: (not pair[1].default, -pair[1].scored_epochs)):
        if not record.refit:
            distinct.setdefault((record.key, run.description.procedure.seed), record)
    return list(distinct.values())
