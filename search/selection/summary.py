"""The frozen choices, scored. This is the only place that reads the test split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from kneetune.kinds import direction
from kneetune.runs.folder import LABEL
from kneetune.search.config.space import MAX_GRID, Space
from kneetune.search.selection.choice import Choice, Model
from kneetune.search.selection.masks import MaskModel
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.schema import (
    Comparison,
    Effort,
    Entry,
    Rival,
    Row,
    SliceScores,
    Summary,
    TaskSummary,
    Winner,
)
from kneetune.search.selection.uncertainty import Bootstrap, Difference


def summarise(pool: Pool, choices: dict[str, Choice]) -> Summary:
    description, records = pool.runs[0].description, [record for _, record in pool.records]
    notes = [
        "DEMO: the data is generated phantoms, and these scores prove no accuracy." * description.demo,
        "Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.",
        "Retrained: `corrected` does not cover the search that chose these settings. If it saw these exams, "
        "use the original export's." * any(run.description.retrained for run in pool.runs),
        "This run started from another's winners, and `corrected` does not cover that choice. To cover it, "
        "give both runs to `kneetune select`." * (len(pool.runs) == 1 and bool(description.config.get("base"))),
        "protocol=paper: the paper reports the tuning score."
        * (pool.procedure.protocol == "paper" and not pool.procedure.paper.test_split),
        "The data names no patients, so the split is by exam: scores are too high if a patient has several."
        * (description.data.split_by == "exam"),
    ]
    return Summary(
        demo=description.demo,
        protocol=pool.procedure.protocol,
        objective=pool.procedure.objective,
        split_by=description.data.split_by,
        notes=[note for note in notes if note],
        search=Effort(
            trials=dict(sorted(Counter(record.status for record in records).items())),
            epochs_run=sum(len(record.epochs) - record.shared_epochs for record in records),
            epochs_without_stopping=sum(record.settings.epochs for record in records if record.epochs),
            cells_without_winner=sorted({record.cell.name for record in records if record.cell not in pool.cells}),
        ),
        tasks={task: _Assessor(pool, task, choice).summary() for task, choice in choices.items()},
    )


def input_name(member: Candidate, task: str) -> str:
    """A member's name among its task's inputs: its plane, unless it serves other tasks too."""
    cell = member.record.cell
    return cell.plane if cell.task == task else f"{cell.task}-{cell.plane}"


class _Assessor:
    """Classifiers and segmenters answer alike: a model gives `calls`, and its exams turn those into scores."""

    def __init__(self, pool: Pool, task: str, choice: Choice) -> None:
        self.pool, self.task, self.choice, self.ensemble = pool, task, choice, choice.ensemble
        self.objective = pool.procedure.objective
        self.varied = list(dict.fromkeys(key for run in pool.runs for key in run.description.varied))
        self.exams: dict[str, Any] = {"tuning": choice.tuning, "test": choice.ensemble.exams("test")}

    def summary(self) -> TaskSummary:
        planes = {input_name(winner, self.task): self._winner(winner) for winner in self.choice.winners}
        return TaskSummary(
            **self._scores(self.ensemble),
            threshold=self.ensemble.threshold,
            corrected=self.choice.corrected,
            planes=planes,
            comparisons=self._comparisons(planes),
            combination_gain=self.choice.search_gain,
            combined=self.choice.combined,
            table=[self._row(members) for members in self._configs()],
        )

    def _scores(self, model: Model | MaskModel) -> dict[str, Any]:
        return {split: exams and exams.scores(*model.calls(split)) for split, exams in self.exams.items()}

    def _versus(self, split: str, first: Model | MaskModel, second: Model | MaskModel) -> Difference:
        return self.exams[split].difference(self.objective, first.calls(split), second.calls(split))

    def _winner(self, winner: Candidate) -> Winner:
        others = [candidate for candidate in self.pool.cells[winner.record.cell] if candidate is not winner]
        model, rivals = self.ensemble.alone(winner), []
        for other in others:
            if other.record.status == "finished":
                behind = self._versus("tuning", model, self.ensemble.alone(other))
                rivals.append(
                    Rival(
                        trial=other.record.key,
                        settings=other.record.varied(self.varied),
                        default=other.record.default,
                        score=other.record.best().score,
                        behind=behind,
                        tied=behind.tied,
                    )
                )
        return Winner(
            trial=winner.record.key,
            settings=winner.record.varied(self.varied),
            choices=winner.record.label(self.varied),
            status=winner.record.status,
            best_epoch=winner.record.best().epoch,
            weight=self.ensemble.weight(winner),
            threshold=model.threshold,
            slices=self._slices(winner),
            rivals=rivals,
            not_compared=len(others) - len(rivals),
            **self._scores(model),
        )

    def _slices(self, candidate: Candidate) -> SliceScores | None:
        if candidate.record.settings.sample != "slice":
            return None
        rows, test = self.pool.rows([candidate], "test_slices"), None
        if rows is not None:
            values = rows[rows["output"] == self.task].groupby(["exam", "slice"])["value"].mean()
            exams = self.pool.exams.loc[values.index.get_level_values("exam")]
            labels, groups = exams[LABEL + self.task].to_numpy(dtype=float), exams["group"].to_numpy()
            known, threshold = ~np.isnan(labels), Model(self.pool, self.task, [candidate]).threshold
            test = Bootstrap.of(labels[known], groups[known]).scores(values.to_numpy()[known], threshold)
        return SliceScores(tuning=candidate.record.best().slice_score, test=test)

    def _comparisons(self, planes: dict[str, Winner]) -> dict[str, Comparison]:
        ensemble, winners = self.ensemble, self.choice.winners
        simpler: dict[str, tuple[str, Model | MaskModel]] = {}
        # A joined cell has no default of its own.
        having = [w for w in winners if any(r.default for _, r in self.pool.records if r.cell == w.record.cell)]
        defaults = [self._default(winner) for winner in having]
        if self.varied and defaults and all(defaults):
            simpler["default"] = "the default config", ensemble.like([d for d in defaults if d])
        if len(ensemble.members) > 1:
            sign = direction(self.objective)
            best = max(planes, key=lambda name: sign * getattr(planes[name].tuning, self.objective))
            simpler["best_plane"] = f"its best plane ({best})", ensemble.alone(winners[list(planes).index(best)])
            if isinstance(ensemble, Model):
                simpler["mean"] = "a plain mean", Model(self.pool, self.task, winners)
        return {
            key: Comparison(
                against=name,
                tuning=self._versus("tuning", ensemble, model),
                test=self._versus("test", ensemble, model) if self.exams["test"] else None,
            )
            for key, (name, model) in simpler.items()
        }

    def _default(self, member: Candidate) -> Candidate | None:
        """The finished default config of the member's cell, from the first run that has one."""
        candidates = self.pool.cells[member.record.cell]
        found = [c for c in candidates if c.record.default and c.kept and c.record.status == "finished"]
        return min(found, key=lambda candidate: self.pool.runs.index(candidate.run), default=None)

    def _configs(self) -> list[list[Candidate]]:
        """The kept trials of each config of the comparison studies, in the order of their spaces."""
        configs: list[list[Candidate]] = []
        for run in (run for run in self.pool.runs if run.description.compare):
            space = Space(run.description.config["vary"])
            found: dict[Any, list[Candidate]] = defaultdict(list)
            found |= {
                frozenset(point.choices.items()): [] for point in (space.grid() if space.size <= MAX_GRID else ())
            }
            for winner in self.choice.winners:
                for candidate in self.pool.cells[winner.record.cell]:
                    if candidate.run is run and candidate.kept:
                        found[frozenset(candidate.record.choices.items())].append(candidate)
            configs += filter(None, found.values())
        return configs

    def _row(self, members: Sequence[Candidate]) -> Row:
        masks, lead = isinstance(self.ensemble, MaskModel), self.ensemble.members[0].record.cell
        members = sorted(members, key=lambda member: masks and member.record.cell != lead)
        model = self.ensemble.alone(members[0]) if masks or len(members) == 1 else self.ensemble.like(members)
        return Row(
            choices=members[0].record.label(self.varied),
            default=all(member.record.default for member in members),
            planes={input_name(member, self.task): self._entry(member) for member in members},
            **self._scores(model),
        )

    def _entry(self, member: Candidate) -> Entry:
        record, model = member.record, self.ensemble.alone(member)
        scores = {
            split: exams and exams.score(self.objective, model.calls(split)) for split, exams in self.exams.items()
        }
        return Entry(
            trial=record.key, status=record.status, epochs_run=len(record.epochs), slices=self._slices(member), **scores
        )
