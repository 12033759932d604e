"""What the kinds of task that label whole exams have in common."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Protocol

from kneetune.kinds.kind import TaskKind

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.trainables.tasks.classification.coding import Coding

CHANCE = 0.5  # the AUC of guessing
# A test split is too small to judge by with fewer exams outside its commonest label, or a wider interval round its AUC.
FEWEST_OTHERS = 10
WIDEST_INTERVAL = 0.3


class AucScores(Protocol):
    """What the scores of every such kind can tell."""

    @property
    def intervals(self) -> dict[str, list[float]]: ...

    @property
    def counts(self) -> dict[str, int]:
        """How many of the scored exams have each label, by the words that go before "exams"."""


class LabelKind(TaskKind):
    """A kind whose tasks give each exam one label."""

    @abstractmethod
    def coding(self, target: "Target") -> "Coding":
        """Return how one task's labels become a network's outputs, and those outputs calls and scores."""

    def cautions(self, corrected: AucScores | None, test: AucScores | None) -> list[str]:
        found = []
        if corrected is None:
            found.append("There are too few tuning exams to tell whether this model is better than chance.")
        elif corrected.intervals["auc"][0] <= CHANCE:
            found.append("This model may be no better than chance: the interval of its corrected AUC reaches 0.5.")
        if test is None:
            return found

        low, high = test.intervals["auc"]
        others = sum(test.counts.values()) - max(test.counts.values())
        if others < FEWEST_OTHERS or high - low > WIDEST_INTERVAL:
            *first, last = (f"{count} {label}" for label, count in test.counts.items())
            found.append(
                f"The test split is too small to judge by: it has {', '.join(first)} and {last} exams, and its AUC "
                f"could be anything from {low:.2f} to {high:.2f}."
            )
        elif low <= CHANCE:
            found.append("The test split does not show this model to be better than chance.")
        return found
