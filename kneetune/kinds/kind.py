"""What a kind of task is to the rest of kneetune."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from kneetune.kinds import Metric
    from kneetune.report.views import Views


class TaskKind(ABC):
    """One kind of thing to predict, such as a yes or no, a grade or a mask."""

    name: ClassVar[str]  # as run folders and exports record it
    objectives: ClassVar["tuple[Metric, ...]"]  # the metrics that can rank its trials; the first is the default
    losses: ClassVar[tuple[str, ...]]  # those of the objectives for which less is better

    @property
    @abstractmethod
    def views(self) -> "Views":
        """Its tables and figures, imported at their first use."""

    @abstractmethod
    def cautions(self, corrected: Any, test: Any) -> list[str]:
        """Return a sentence for each reason why these scores of its own, or None, do not show a working model."""
