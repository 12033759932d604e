"""`summary.json`: the frozen choices, scored. This is the only place that reads the test split."""

from collections import Counter
from typing import Any

import numpy as np

from search.config.schema import Protocol
from search.selection.choice import Choice, Model
from search.selection.pool import Candidate, Pool
from search.selection.uncertainty import Bootstrap, Difference, Scores
from trainables.metrics import direction
from trainables.settings import Metric, Strict

VERSION = 1


class Rival(Strict):
    """Another finished config of a cell, against the winner on the tuning split."""

    trial: str
    settings: dict[str, Any]  # the varied ones
    default: bool
    score: float
    behind: Difference  # the winner minus this one
    tied: bool


class Winner(Strict):
    trial: str
    settings: dict[str, Any]  # the varied ones
    status: str
    best_epoch: int
    weight: float  # in the ensemble
    threshold: float
    tuning: Scores
    test: Scores | None
    rivals: list[Rival]
    not_compared: int  # trials that did not finish


class Comparison(Strict):
    """The ensemble minus a simpler model. The tuning figure favours the ensemble, which was chosen there."""

    against: str
    tuning: Difference
    test: Difference | None


class TaskSummary(Strict):
    tuning: Scores
    corrected: Scores | None
    test: Scores | None
    threshold: float
    planes: dict[str, Winner]
    comparisons: dict[str, Comparison]  # `default`, `best_plane` and `mean`, where they exist
    combination_gain: Difference | None
    combined: bool


class Effort(Strict):
    trials: dict[str, int]  # by status
    epochs_run: int
    epochs_without_stopping: int  # of the same trials
    cells_without_winner: list[str]


class Summary(Strict):
    version: int = VERSION
    demo: bool
    protocol: Protocol
    objective: Metric
    split_by: str
    notes: list[str]
    search: Effort
    tasks: dict[str, TaskSummary]


def summarise(pool: Pool, choices: dict[str, Choice]) -> Summary:
    description, records = pool.runs[0].description, [record for _, record in pool.records]
    notes = [
        "DEMO: the data is generated phantoms, and these scores prove no accuracy." * description.demo,
        "Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.",
        "Retrained: `corrected` does not cover the search that chose these settings. If it saw these exams, "
        "use the original export's." * any(run.description.retrained for run in pool.runs),
        "protocol=paper: the paper reports the tuning score." * (pool.procedure.protocol == "paper"),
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
            epochs_run=sum(len(record.epochs) for record in records),
            epochs_without_stopping=sum(record.settings.epochs for record in records),
            cells_without_winner=sorted({record.cell.name for record in records if record.cell not in pool.cells}),
        ),
        tasks={task: _Assessor(pool, task, choice).summary() for task, choice in choices.items()},
    )


def input_name(member: Candidate, task: str) -> str:
    """A member's name among its task's inputs: its plane, unless it serves other tasks too."""
    cell = member.record.cell
    return cell.plane if cell.task == task else f"{cell.task}-{cell.plane}"


class _Assessor:
    def __init__(self, pool: Pool, task: str, choice: Choice) -> None:
        self.pool, self.task, self.choice = pool, task, choice
        self.objective = pool.procedure.objective
        self.varied = list(dict.fromkeys(key for run in pool.runs for key in run.description.varied))
        labels, groups = pool.labels("test", [task])[:, 0], pool.split("test")["group"].to_numpy()
        known = ~np.isnan(labels)
        self.test = Bootstrap.of(labels[known], groups[known]) if known.any() else None

    def summary(self) -> TaskSummary:
        ensemble = self.choice.ensemble
        assert ensemble.joiner is not None
        planes = {
            input_name(member, self.task): self._winner(member, float(weight))
            for member, weight in zip(ensemble.members, ensemble.joiner.weights[0], strict=True)
        }
        return TaskSummary(
            **self._scores(ensemble),
            corrected=self.choice.corrected,
            planes=planes,
            comparisons=self._comparisons(planes),
            combination_gain=self.choice.search_gain,
            combined=self.choice.combined,
        )

    def _scores(self, model: Model) -> dict[str, Any]:
        return {
            "threshold": model.threshold,
            "tuning": self.choice.tuning.scores(model.probabilities("tuning"), model.threshold),
            "test": self.test and self.test.scores(model.probabilities("test"), model.threshold),
        }

    def _settings(self, candidate: Candidate) -> dict[str, Any]:
        return {key: getattr(candidate.record.settings, key) for key in self.varied}

    def _alone(self, candidate: Candidate) -> Model:
        return Model(self.pool, self.task, [candidate])

    def _winner(self, winner: Candidate, weight: float) -> Winner:
        others = [candidate for candidate in self.pool.cells[winner.record.cell] if candidate is not winner]
        calls, rivals = self._alone(winner).calls("tuning"), []
        for other in others:
            if other.record.status == "finished":
                behind = self.choice.tuning.difference(self.objective, calls, self._alone(other).calls("tuning"))
                rivals.append(
                    Rival(
                        trial=other.record.key,
                        settings=self._settings(other),
                        default=other.record.default,
                        score=other.record.best().score,
                        behind=behind,
                        tied=behind.tied,
                    )
                )
        return Winner(
            trial=winner.record.key,
            settings=self._settings(winner),
            status=winner.record.status,
            best_epoch=winner.record.best().epoch,
            weight=weight,
            rivals=rivals,
            not_compared=len(others) - len(rivals),
            **self._scores(self._alone(winner)),
        )

    def _comparisons(self, planes: dict[str, Winner]) -> dict[str, Comparison]:
        ensemble, members = self.choice.ensemble, self.choice.ensemble.members
        simpler: dict[str, tuple[str, Model]] = {}
        defaults = [self._default(member) for member in members]
        if self.varied and all(defaults):
            simpler["default"] = (
                "the default config",
                Model.ensemble(self.pool, self.task, [d for d in defaults if d]),
            )
        if len(members) > 1:
            best = max(
                planes,
                key=lambda name: direction(self.objective) * getattr(planes[name].tuning, self.objective),
            )
            simpler["best_plane"] = f"its best plane ({best})", self._alone(members[list(planes).index(best)])
            simpler["mean"] = "a plain mean", Model(self.pool, self.task, members)

        def versus(exams: Bootstrap, split: str, model: Model) -> Difference:
            return exams.difference(self.objective, ensemble.calls(split), model.calls(split))

        return {
            key: Comparison(
                against=name,
                tuning=versus(self.choice.tuning, "tuning", model),
                test=versus(self.test, "test", model) if self.test else None,
            )
            for key, (name, model) in simpler.items()
        }

    def _default(self, member: Candidate) -> Candidate | None:
        """The finished default config of the member's cell, from the first run that has one."""
        candidates = self.pool.cells[member.record.cell]
        found = [c for c in candidates if c.record.default and c.kept and c.record.status == "finished"]
        return min(found, key=lambda candidate: self.pool.runs.index(candidate.run), default=None)
