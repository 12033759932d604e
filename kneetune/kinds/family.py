"""A family is the kinds of task that one network can serve together."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from kneetune.kinds.kind import TaskKind

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.export.model import ExportedModel
    from kneetune.kinds import Metric
    from kneetune.report.views import Views
    from kneetune.search.planning.cohort import Cohort
    from kneetune.search.selection.selector import Selector
    from kneetune.trainables.tasks.training import Training


class Family(ABC):
    """The kinds of task that label whole exams are one family, and masks are another.

    It has a part for each stage of a run. A part is imported at its first use, since a config error must not wait
    for torch, and `select` needs none.
    """

    name: ClassVar[str]  # as run folders and exports record it
    network: ClassVar[str]  # the value of `trial.network` that trains it
    noun: ClassVar[str]  # what messages call its model
    kinds: ClassVar[tuple[TaskKind, ...]]
    objective: ClassVar["Metric"]  # a metric that all its kinds have, to rank a network that serves several of them
    demo: ClassVar[dict[str, Any]]  # the keys that make its demo small enough for a laptop, with no download

    @abstractmethod
    def kind_of(self, target: "Target") -> TaskKind:
        """Return the kind of one of its tasks."""

    @property
    def views(self) -> "Views":
        """Draws a search whose cells may serve several of its kinds. Its kinds all draw that alike."""
        return self.kinds[0].views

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
