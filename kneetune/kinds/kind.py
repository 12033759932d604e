"""What a kind of task is to the rest of kneetune."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from kneetune.trainables.tasks.training import Training


class TaskKind(ABC):
    """One kind of thing to predict, such as a yes or no, or a mask.

    It has a part for each stage of a run. A part is imported at its first use, since a config error must not wait
    for torch, and `select` needs none.
    """

    name: ClassVar[str]  # as run folders and exports record it
    network: ClassVar[str]  # the value of `trial.network` that trains it
    noun: ClassVar[str]  # what messages call its model
    objectives: ClassVar[tuple[str, ...]]  # the metrics that can rank its trials; the first is the default
    losses: ClassVar[tuple[str, ...]]  # those of the objectives for which less is better
    demo: ClassVar[dict[str, Any]]  # the keys that make its demo small enough for a laptop, with no download

    @property
    @abstractmethod
    def training(self) -> "Training":
        """Its network, targets, loss and scores."""
