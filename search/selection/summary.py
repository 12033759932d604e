"""The frozen choices, scored. This is the only part of selection that reads the test split."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from kneetune.kinds import FAMILIES, direction
from kneetune.search.config.space import MAX_GRID, Space
from kneetune.search.selection.claims.cells import CellClaims
from kneetune.search.selection.ensemble import Choice, Ensemble
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.schema import (
    Comparison,
    Effort,
    Entry,
    Member,
    Rival,
    Row,
    Summary,
    TaskSummary,
    Winner,
)
from kneetune.search.selection.uncertainty import Difference
from kneetune.trainables.cell import Cell


def choose(pool: Pool, combinations: bool) -> dict[str, Choice]:
    """Choose a model for each task. With `combinations`, look past each cell's winner."""
    pool.require_outputs()
    choices: dict[str, Choice] = {}
    for name, family in FAMILIES.items():
        cells = [cell for cell in pool.cells if cell.family == name]
        if cells:
            choices |= family.selector.choose(pool, cells, combinations)
    return choices


def file_names(choices: Mapping[str, Choice]) -> dict[Candidate, str]:
    """Name each exported trial: `acl-axial` for a cell's winner or the refit in its place, then `acl-axial.2`."""
    members = [member for choice in choices.values() for member in choice.ensemble.members]
    refitted = {member.record.cell for member in members if member.stand_in}
    winners = [winner for choice in choices.values() for winner in choice.winners]
    winners = [winner for winner in winners if winner in members or winner.record.cell not in refitted]
    counts: Counter[str] = Counter()
    names = {}
    for candidate in dict.fromkeys([*winners, *members]):
        cell = candidate.record.cell.file_name
        counts[cell] += 1
        names[candidate] = cell if counts[cell] == 1 else f"{cell}.{counts[cell]}"
    return names


def summarise(pool: Pool, choices: Mapping[str, Choice]) -> Summary:
    records = [record for _, record in pool.records]
    names = file_names(choices)
    claims = {cell: CellClaims(pool, cell, choices) for cell in pool.cells}
    effort = Effort(
        trials=dict(sorted(Counter(record.status for record in records).items())),
        epochs_run=sum(record.own_epochs for record in records),
        epochs_without_stopping=sum(record.settings.epochs for record in records if record.epochs),
        cells_without_winner=sorted({record.cell.name for record in records if record.cell not in pool.cells}),
    )
    return Summary(
        demo=pool.description.demo,
        protocol=pool.procedure.protocol,
        objective=pool.procedure.objective or next(iter(pool.cells)).task_family.objective,
        split_by=pool.description.data.split_by,
        notes=_notes(pool, has_refits=any(candidate.stand_in for candidate in names)),
        search=effort,
        tasks={task: _Assessor(pool, task, choice, claims).summary(names) for task, choice in choices.items()},
    )


def _notes(pool: Pool, has_refits: bool) -> list[str]:
    """Return what a reader of the scores must know about how they came about."""
    description, procedure = pool.description, pool.procedure
    notes = []
    if description.demo:
        notes.append("DEMO: the data is generated phantoms, and these scores prove no accuracy.")
    notes.append("Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.")
    if has_refits:
        notes.append(
            "The export holds refits, which trained on the tuning exams too. In the regression, the thresholds, "
            "`tuning` and `corrected`, the trials that they repeat stand in for them."
        )
        if not pool.split("test").empty:
            notes[-1] += " `test` scores the export itself."
    elif pool.refits:
        notes.append(
            "No refit is exported, so the model has not trained on the tuning exams. Each was cut short, learnt less "
            "than the trial that it repeats, or repeats one that is no longer among the best."
        )
    if any(run.description.cramped_by for run in pool.runs):
        notes.append("The budget cut the trials down to few epochs, fewer slices, a weaker network or smaller images.")
    if any(run.description.retrained for run in pool.runs):
        notes.append(
            "Retrained: `corrected` does not cover the search that chose these settings. If it saw these exams, "
            "use the original export's."
        )
    if len(pool.runs) == 1 and description.config.get("base"):
        notes.append(
            "This run started from another's recommendations, and `corrected` does not cover that choice. To cover it, "
            "give both runs to `kneetune select`."
        )
    if procedure.protocol == "paper" and not procedure.paper.test_split:
        notes.append("protocol=paper: the paper reports the tuning score.")
    if description.data.split_by == "exam":
        notes.append(
            "The data names no patients, so the split is by exam: scores are too high if a patient has several."
        )
    notes += [note for run in pool.runs for note in run.description.data.notes]
    return list(dict.fromkeys(notes))


class _Assessor:
    """Scores one task's choice, and the models that it is compared with."""

    def __init__(self, pool: Pool, task: str, choice: Choice, claims: Mapping[Cell, CellClaims]) -> None:
        self.claims = claims
        self.pool = pool
        self.task = task
        self.choice = choice
        self.ensemble = choice.ensemble
        self.objective = pool.objective(task)
        self.scorers = {split: choice.ensemble.scorer(split) for split in ("tuning", "test")}

    def summary(self, names: Mapping[Candidate, str]) -> TaskSummary:
        kind = self.pool.kind(self.task)
        scores = self.ensemble.scores()
        planes = {self._plane(winner): self._winner(winner) for winner in self.choice.winners}
        return TaskSummary(
            kind=kind.name,
            objective=self.objective,
            cautions=kind.cautions(self.choice.corrected, scores["test"]),
            **scores,
            threshold=self.ensemble.threshold,
            corrected=self.choice.corrected,
            members={names[member]: self._member(member) for member in self.ensemble.members},
            planes=planes,
            comparisons=self._comparisons(planes),
            combination_gain=self.choice.search_gain,
            combined=self.choice.combined,
            table=[self._row(trials) for trials in self._configs()],
        )

    def _plane(self, candidate: Candidate) -> str:
        return self.pool.plane_name(candidate.record.cell, self.task)

    def _versus(self, split: str, first: Ensemble, second: Ensemble) -> Difference:
        scorer = self.scorers[split]
        assert scorer is not None
        return scorer.difference(self.objective, first.calls(split), second.calls(split))

    def _member(self, member: Candidate) -> Member:
        return Member(
            trial=member.record.key,
            plane=self._plane(member),
            weight=self.ensemble.weight(member),
            weights_id=str(member.record.weights_id),
            stand_in=member.record.stand_in,
        )

    def _winner(self, winner: Candidate) -> Winner:
        record, model = winner.record, self.ensemble.alone(winner)
        others = [candidate for candidate in self.pool.cells[record.cell] if candidate is not winner]
        rivals = [self._rival(winner, other) for other in others if other.record.status == "finished"]
        own_members = [member for member in self.ensemble.members if member.record.cell == record.cell]
        return Winner(
            trial=record.key,
            settings=record.varied(self.pool.varied),
            choices=record.label(self.pool.varied),
            status=record.status,
            best_epoch=record.best().epoch,
            weight=sum(self.ensemble.weight(member) for member in own_members),
            threshold=model.threshold,
            slices=self.ensemble.slice_scores(winner),
            rivals=rivals,
            not_compared=len(others) - len(rivals),
            recommendation=self.claims[record.cell].recommendation,
            **model.scores(),
        )

    def _rival(self, winner: Candidate, other: Candidate) -> Rival:
        behind = self._versus("tuning", self.ensemble.alone(winner), self.ensemble.alone(other))
        judge = self.claims[winner.record.cell].judge
        return Rival(
            trial=other.record.key,
            settings=other.record.varied(self.pool.varied),
            default=other.record.default,
            score=other.record.best().score,
            behind=behind,
            tied=behind.tied or not judge.tells_apart(winner.record, other.record),
        )

    def _comparisons(self, planes: Mapping[str, Winner]) -> dict[str, Comparison]:
        simpler: dict[str, tuple[str, Ensemble]] = {}
        defaults = self._defaults()
        cells = [self.pool.cells[winner.record.cell] for winner in self.choice.winners]
        has_rivals = any(not (trial.record.default or trial.record.is_rerun) for cell in cells for trial in cell)
        if has_rivals and defaults:
            simpler["default"] = "the model that the default config gave", self.ensemble.like(defaults)
        if len(self.ensemble.members) > 1:
            sign = direction(self.objective)
            best = max(self.choice.winners, key=lambda w: sign * getattr(planes[self._plane(w)].tuning, self.objective))
            has_planes = len(self.choice.winners) > 1
            name = f"its best plane ({self._plane(best)})" if has_planes else "its winner alone"
            simpler["best_plane"] = name, self.ensemble.alone(best)
            if has_planes:
                simpler |= self.ensemble.simpler_joins()
        return {
            key: Comparison(
                against=name,
                tuning=self._versus("tuning", self.ensemble, model),
                test=self._versus("test", self.ensemble, model) if model.scorer("test") else None,
            )
            for key, (name, model) in simpler.items()
        }

    def _defaults(self) -> list[Candidate]:
        """Return each cell's default config, or nothing if one of them has not finished.

        Where several runs have one, it is the best of those on the tuning split: the hardest to beat.
        """
        having_one = {record.cell for _, record in self.pool.records if record.default}  # a joined cell has none
        defaults = []
        for winner in self.choice.winners:
            cell = winner.record.cell
            if cell not in having_one:
                continue
            found = [
                c for c in self.pool.cells[cell] if c.record.default and c.scored and c.record.status == "finished"
            ]
            if not found:
                return []
            defaults.append(found[0])
        return defaults

    def _configs(self) -> list[list[Candidate]]:
        """Return the trials of each config of the runs that set `compare`, in the order of their spaces."""
        candidates = [c for winner in self.choice.winners for c in self.pool.cells[winner.record.cell] if c.scored]
        configs: list[list[Candidate]] = []
        for run in self.pool.runs:
            if not run.description.compare:
                continue
            space = Space(run.description.config["vary"])
            grid = space.grid() if space.size <= MAX_GRID else []
            by_choices: dict[frozenset, list[Candidate]] = {frozenset(point.choices.items()): [] for point in grid}
            for candidate in candidates:
                if candidate.run is run:
                    by_choices.setdefault(frozenset(candidate.record.choices.items()), []).append(candidate)
            configs += [trials for trials in by_choices.values() if trials]
        return configs

    def _row(self, trials: Sequence[Candidate]) -> Row:
        model = self.ensemble.for_config(trials)
        members_first = sorted(trials, key=lambda trial: trial not in model.members)
        return Row(
            choices=members_first[0].record.label(self.pool.varied),
            default=all(trial.record.default for trial in trials),
            planes={self._plane(trial): self._entry(trial) for trial in members_first},
            **model.scores(),
        )

    def _entry(self, trial: Candidate) -> Entry:
        model = self.ensemble.alone(trial)
        scores: dict[str, Any] = {}
        for split in self.scorers:
            scorer = model.scorer(split)
            scores[split] = scorer and scorer.score(self.objective, model.calls(split))
        return Entry(
            trial=trial.record.key,
            status=trial.record.status,
            epochs_run=len(trial.record.epochs),
            slices=self.ensemble.slice_scores(trial),
            **scores,
        )
