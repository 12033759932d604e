"""A cell: the tasks that one network predicts, and the planes that it sees."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from kneetune.files import digest
from kneetune.kinds import FAMILIES
from kneetune.kinds.family import Family
from kneetune.strict import Strict

LONGEST_NAME = 80  # characters
MOST_NAMED = 3  # tasks


def short_name(tasks: Sequence[str]) -> str:
    """Write tasks as a table or a title shows them: by name, or by their number if there are many."""
    return "+".join(tasks) if len(tasks) <= MOST_NAMED else f"{len(tasks)} tasks"


def _known_family(name: str) -> str:
    if name not in FAMILIES:
        raise ValueError(f"should be one of {', '.join(FAMILIES)}")
    return name


class Cell(Strict):
    """A cell says what one network sees and predicts. A search compares trials within each cell."""

    tasks: tuple[str, ...] = Field(strict=False, min_length=1)
    planes: tuple[str, ...] = Field(strict=False, min_length=1)
    family: Annotated[str, AfterValidator(_known_family)]  # the name of its tasks' family

    @property
    def task_family(self) -> Family:
        return FAMILIES[self.family]

    @property
    def task(self) -> str:
        return "+".join(self.tasks)

    @property
    def short_task(self) -> str:
        return short_name(self.tasks)

    @property
    def plane(self) -> str:
        return "+".join(self.planes)

    @property
    def name(self) -> str:
        """Return `<task>-<plane>`, in a form that is safe as a file name and that no other cell has."""
        plain = f"{self.task}-{self.plane}"
        safe = "".join(letter if letter.isalnum() or letter in "+-_" else "_" for letter in plain)[:LONGEST_NAME]
        unambiguous = safe == plain and safe[0].isalnum() and "-" not in self.task
        if unambiguous:
            return safe
        return f"_{safe}_{digest(self.tasks, self.planes)[:6]}"

    @property
    def file_name(self) -> str:
        """What its files in an export are called: its name, or `<number>_tasks_<digest>-<plane>` if that was cut."""
        if len(self.task) + len(self.plane) < LONGEST_NAME or len(self.tasks) == 1:
            return self.name
        return self.model_copy(update={"tasks": (f"{len(self.tasks)}_tasks_{digest(self.tasks)[:6]}",)}).name
