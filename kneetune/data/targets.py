"""A target says what a task's column of labels holds: a yes or no, a grade or a class."""

from typing import Literal

from pydantic import Field

from kneetune.strict import Strict

LabelKindName = Literal["binary", "graded", "classes"]


class Target(Strict):
    """What one task's labels are.

    A binary label is 0, 1 or a probability between them. A graded label is the grade itself. The label of a class is
    that class's place in `classes`.
    """

    kind: LabelKindName = "binary"
    # The grades that the data holds, in rising order: a graded task's, or those that a binary task is cut from.
    grades: tuple[int, ...] = Field((), strict=False)
    classes: tuple[str, ...] = Field((), strict=False)
    positive_from: float | None = None  # where a binary task is cut from `grades`

    @property
    def values(self) -> tuple[int, ...]:
        """The values that a hard label can take."""
        if self.kind == "graded":
            return self.grades
        return tuple(range(len(self.classes))) if self.kind == "classes" else (0, 1)

    @property
    def value_names(self) -> tuple[str, ...]:
        """What the user calls each of `values`."""
        if self.kind == "graded":
            return tuple(map(str, self.grades))
        return self.classes if self.kind == "classes" else ("negative", "positive")
