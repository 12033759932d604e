"""What a kind of task is to the rest of kneetune."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from kneetune.export.model import ExportedModel
    from kneetune.report.views import Views
    from kneetune.search.planning.cohort import Cohort
    from kneetune.search.selection.selector import Selector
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
    def cohort(self) -> "type[Cohort]":
        """How its exams are checked, and what planning a run must know of them."""

    @property
    @abstractmethod
    def training(self) -> "Training":
        """Its network, targets, loss and scores."""

    @property
    @abstractmethod
    def selector(self) -> "Selector":
        """How its trials are chosen among, joined and given intervals."""

    @property
    @abstractmethod
    def model(self) -> "type[ExportedModel]":
        """How its export predicts, and what a prediction looks like."""

    @property
    @abstractmethod
    def views(self) -> "Views":
        """Its tables and figures."""
