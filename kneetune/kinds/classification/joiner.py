"""An export's way of joining one task's members, as `ensemble.yaml` describes it."""

from collections.abc import Mapping

import numpy as np

from kneetune.errors import UserError
from kneetune.export.format import Input, Joining
from kneetune.export.read import Export
from kneetune.search.selection.gaps import Gaps
from kneetune.search.selection.regression import Regression, cell_inputs
from kneetune.trainables.cell import Cell
from kneetune.trainables.tasks.classification.coding import coding_of


class Joiner:
    """A joiner turns the members' probabilities into the task's. One member's YAML has nothing to join."""

    def __init__(self, export: Export, task: str) -> None:
        self.joining = export.ensemble.tasks[task] if export.ensemble else None
        self.cells: dict[Cell, list[Input]] = {}
        for item in self.joining.inputs if self.joining else [Input(model=export.path.name, weight=1.0)]:
            self.cells.setdefault(export.members[item.model].cell, []).append(item)
        self.planes = sorted({plane for cell in self.cells for plane in cell.planes})
        self.regression = None
        if self.joining:
            outputs = coding_of(export.target(task)).width
            self.regression = self._regression(self.joining, outputs, f"{export.path}: tasks.{task}")

    @property
    def fills_gaps(self) -> bool:
        """Whether it can score an exam that has only some of its planes."""
        return len(self.cells) == 1 or bool(self.joining and self.joining.gaps)

    @property
    def expects_gaps(self) -> bool:
        """Whether any of the exams that it was fitted on lacked a plane."""
        return bool(self.joining and self.joining.gaps and self.joining.gaps.incomplete_exams)

    def __call__(self, by_member: Mapping[str, np.ndarray]) -> np.ndarray:
        """Join probabilities (exams, outputs), given by the name of each member's YAML."""
        by_cell = [[by_member[item.model] for item in items] for items in self.cells.values()]
        if self.regression is None:
            return by_cell[0][0]
        return self.regression(cell_inputs(by_cell, self.regression.scale))[:, 0]

    def _regression(self, joining: Joining, outputs: int, where: str) -> Regression:
        if joining.scale is None or joining.intercept is None or np.size(joining.intercept) != outputs:
            raise UserError(f"{where} needs a scale, and an intercept for each of its {outputs} outputs")
        weights = np.array([[sum(item.weight for item in items) for items in self.cells.values()]])
        gaps = None
        if joining.gaps and len(self.cells) > 1:
            cells = len(self.cells)
            tables = [joining.gaps.centres, joining.gaps.spreads, joining.gaps.correlations]
            row_lengths = [[len(row) for row in table] for table in tables]
            if row_lengths != [[cells] * outputs, [cells] * outputs, [cells] * cells]:
                raise UserError(f"{where}.gaps does not fit its inputs; delete it, if they were edited")
            gaps = Gaps(*(np.array([table]) for table in tables))
        return Regression(weights, np.reshape(joining.intercept, (1, outputs)), joining.scale, gaps)
