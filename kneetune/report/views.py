"""What a kind of task tells the terminal and the page."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from kneetune.data.exams import Exams
from kneetune.kinds.scores import Scores
from kneetune.report.figure import Figure
from kneetune.report.picture import Picture
from kneetune.report.tables import Table
from kneetune.runs.record import Record
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary, TaskSummary


class Views[KindScores: Scores](ABC):
    """One kind of task's own tables, figures and pictures."""

    suggested_out: ClassVar[str]  # for `kneetune predict`
    pictures_title: ClassVar[str]
    shows_demo_exams: ClassVar[bool]  # whether the demo's page has pictures

    @abstractmethod
    def demo_exams(self, demo_data: Path) -> Path:
        """Return the part of the demo's data to suggest predicting on."""

    @abstractmethod
    def config_table(self, task: str, found: TaskSummary, metric: str) -> Table:
        """Return a row for each config of a study that compares them."""

    @abstractmethod
    def metrics_table(self, task: str, found: TaskSummary) -> Table:
        """Return the page's table of all of a model's scores."""

    @abstractmethod
    def evaluation_tables(self, scores: Mapping[str, KindScores]) -> list[Table]:
        """Return what `kneetune evaluate` prints of each task's scores."""

    @abstractmethod
    def joining_lines(self, found: TaskSummary) -> list[str]:
        """Return what a reader should know of how the planes were joined."""

    @abstractmethod
    def pictures(self, pool: Pool, task: str, found: TaskSummary, exams: Exams, export: Path) -> list[Picture]:
        """Return a few exams of the reported split that show how the model does."""

    def terminal_tables(self, task: str, found: TaskSummary) -> list[Table]:
        """Return what the terminal shows after the tables that every kind has."""
        return []

    def grid_figures(self, task: str, trials: Sequence[Record], varied: Sequence[str]) -> list[Figure]:
        """Draw a grid that varies several names, from its trials' records alone."""
        return []

    def config_figures(self, found: TaskSummary) -> list[Figure]:
        """Draw the table of configs."""
        return []

    def model_figures(self, pool: Pool, task: str, found: TaskSummary) -> list[Figure]:
        """Draw how the exported model does."""
        return []

    def published_table(self, pool: Pool, summary: Summary) -> Table | None:
        """Return the papers' figures beside the run's, if its data is theirs."""
        return None
