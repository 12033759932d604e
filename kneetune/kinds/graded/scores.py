"""A graded task's scores, as `summary.json` and exports hold them."""

from kneetune.strict import Strict


class GradedScores(Strict):
    """Every metric on one set of exams."""

    exams: int
    grades: dict[str, int]  # how many of them have each grade, in rising order
    qwk: float  # quadratic-weighted kappa
    mae: float  # the mean distance between the call and the grade
    accuracy: float
    balanced_accuracy: float
    auc: float  # the mean of `aucs`
    aucs: dict[str, float | None]  # of each grade and those above it, against those below; null if either has no exam
    confusion: list[list[int]] | None  # a row for each of `grades`, and a column for each call; null if corrected
    intervals: dict[str, list[float]]  # [low, high] by metric; that of `aucs["2"]` is `auc_2`

    @property
    def names(self) -> list[str]:
        return list(self.grades)

    @property
    def counts(self) -> dict[str, int]:
        return {f"grade {grade}": count for grade, count in self.grades.items()}
