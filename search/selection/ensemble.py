"""A task's model as selection sees it: a list of members, and a way to join and score their saved outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kneetune.kinds.scores import Scores, Threshold
from kneetune.search.selection.pool import Candidate
from kneetune.search.selection.schema import SliceScores
from kneetune.search.selection.uncertainty import Difference


class Scorer(Protocol):
    """The exams of one split, with their resamples. It turns an ensemble's `calls` on them into scores."""

    def score(self, metric: str, calls: Any) -> float: ...

    def scores(self, calls: Any) -> Scores: ...

    def difference(self, metric: str, first: Any, second: Any) -> Difference: ...


class Ensemble(ABC):
    """Some trials, joined as their kind of task joins them. A cell may have any number of them."""

    members: Sequence[Candidate]

    @property
    def threshold(self) -> Threshold:
        """The operating threshold, for a kind that has one."""
        return None

    @abstractmethod
    def weight(self, member: Candidate) -> float:
        """Return a trial's weight in this ensemble, which is 0 if it is no member."""

    def joining(self) -> dict[str, Any]:
        """Return what an export must hold to join the members, besides their weights."""
        return {}

    @abstractmethod
    def calls(self, split: str) -> Any:
        """Return what it says of a split's exams, in the form that its scorer takes."""

    @abstractmethod
    def scorer(self, split: str) -> Scorer | None:
        """Return the scorer of a split, or None if the split has no exam to score."""

    def scores(self) -> dict[str, Any]:
        """Return its scores under the keys `tuning` and `test`. A split that has no exam to score gives None."""
        scorers = {split: self.scorer(split) for split in ("tuning", "test")}
        return {split: scorer and scorer.scores(self.calls(split)) for split, scorer in scorers.items()}

    @abstractmethod
    def alone(self, member: Candidate) -> "Ensemble":
        """Return one trial as a model of its own."""

    @abstractmethod
    def like(self, candidates: Sequence[Candidate]) -> "Ensemble":
        """Return what this run would have made of those trials."""

    @abstractmethod
    def for_config(self, trials: Sequence[Candidate]) -> "Ensemble":
        """Return the model that stands for one config, given its trial in each cell, in a table of configs."""

    def simpler_joins(self) -> dict[str, tuple[str, "Ensemble"]]:
        """Return other ways to join the members that it is worth comparing with, each with its name in words."""
        return {}

    def slice_scores(self, member: Candidate) -> SliceScores | None:
        """Return a trial's scores slice by slice, where it has any."""
        return None


@dataclass(frozen=True)
class Choice:
    """One task's outcome, frozen before any test score exists."""

    ensemble: Ensemble
    winners: Sequence[Candidate]  # one a cell; the ensemble may leave some out, or hold further trials
    corrected: Scores | None
    search_gain: Difference | None = None  # of searching combinations, where that was tried
    combined: bool = False  # whether that search put other trials in the place of the cells' best
