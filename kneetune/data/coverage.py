"""Which exams can teach or test each value of each task. Cutting the splits and checking them both rest on this."""

from collections.abc import Mapping, Sequence

import numpy as np

from kneetune.data.exams import Exams
from kneetune.data.soft import hardened

STEADY_COUNT = 30  # a score that rests on fewer exams outside its task's commonest value is too noisy to choose by


class Coverage:
    """The values that each exam stands for. `having` tells, by plane, which exams have it.

    A soft label stands for its nearer end. An exam that has none of the planes stands for nothing.
    """

    def __init__(self, exams: Exams, tasks: Sequence[str], having: Mapping[str, np.ndarray]) -> None:
        self.targets = {task: exams.target(task) for task in tasks}
        self.with_gaps = {plane: rows for plane, rows in having.items() if not rows.all()}
        self.is_plain = not self.with_gaps and all(exams.is_plain(task) for task in tasks)
        self.exams = len(exams)
        labels = hardened(exams.labels(tasks))
        if having:
            labels[~np.any(list(having.values()), axis=0)] = np.nan
        # By task: (exams, values), whether the exam has that value.
        self.flags = {
            task: column[:, None] == np.array(target.values)
            for (task, target), column in zip(self.targets.items(), labels.T, strict=True)
        }

    def counts(self, task: str, rows: np.ndarray) -> np.ndarray:
        """Count these exams by their value of a task."""
        counts: np.ndarray = self.flags[task][rows].sum(axis=0)
        return counts

    def varies(self, task: str, rows: np.ndarray) -> bool:
        """Tell whether these exams have at least two values of a task."""
        return bool(np.count_nonzero(self.counts(task, rows)) > 1)

    def needs(self) -> list[np.ndarray]:
        """Return the lottery's `needs`: every value of every task, and that within each plane that some exams lack."""
        overall = np.hstack([np.zeros((self.exams, 0), dtype=bool), *self.flags.values()])
        if not self.with_gaps:
            return [overall]
        by_plane = [overall & rows[:, None] for rows in self.with_gaps.values()]
        return [np.hstack([overall, *by_plane]), overall]

    def too_rare(self, groups: np.ndarray, among: np.ndarray, keep: int) -> np.ndarray:
        """Tell which exams have a grade or class that at most `keep` groups have, so that none can be spared."""
        rare = np.zeros(self.exams, dtype=bool)
        for flags in self.flags.values():
            if flags.shape[1] <= 2:  # every split needs both values, however rare they are
                continue
            for has_value in flags.T & among:
                if len(np.unique(groups[has_value])) <= keep:
                    rare |= has_value
        return rare

    def is_steady(self, rows: np.ndarray) -> bool:
        """Tell whether these exams are enough to choose by.

        A score's variance falls with the number of exams outside its task's commonest value. With plain labels and
        no gaps, every task must have enough. Otherwise most tasks must, and so must the mean of their scores.
        """
        by_value = [self.counts(task, rows) for task in self.targets]
        counts = np.array([own.sum() - own.max() for own in by_value])
        is_enough = counts >= STEADY_COUNT
        if self.is_plain or is_enough.all() or not counts.all():
            return bool(is_enough.all())
        count_of_mean = len(counts) ** 2 / (1 / counts).sum()  # one task with this many would be as steady
        return bool(is_enough.mean() > 0.5 and count_of_mean >= STEADY_COUNT)

    def describe(self, task: str, rows: np.ndarray) -> str:
        """Say what these exams hold of a task that does not vary among them, and what they should."""
        target, counts = self.targets[task], self.counts(task, rows)
        if target.kind == "binary":
            hint = "" if counts[0] else ", and an empty cell is no negative: those need a 0"
            return f"{counts[1]} positive and {counts[0]} negative exams; it needs both{hint}"
        plural = "grades" if target.kind == "graded" else "classes"
        held = f"only {self.name(task, int(counts.argmax()))}" if counts.any() else "no labelled exams"
        return f"{held}; it needs at least two {plural}"

    def name(self, task: str, place: int) -> str:
        """Name a grade or a class for a message, by its place among the task's values."""
        target = self.targets[task]
        return (
            f"grade {target.grades[place]}" if target.kind == "graded" else f"the class '{target.value_names[place]}'"
        )
