"""The scores of a task of classes, as `summary.json` and exports hold them."""

from kneetune.strict import Strict


class ClassScores(Strict):
    """Every metric on one set of exams."""

    exams: int
    classes: dict[str, int]  # how many of them are of each class
    auc: float  # the macro AUC: the mean of `aucs`
    accuracy: float
    balanced_accuracy: float
    log_loss: float
    aucs: dict[str, float | None]  # of each class against the rest; null if it has no exam
    confusion: list[list[int]] | None  # a row for each of `classes`, and a column for each call; null if corrected
    intervals: dict[str, list[float]]  # [low, high] by metric; that of `aucs["torn"]` is `auc_torn`

    @property
    def names(self) -> list[str]:
        return list(self.classes)

    @property
    def counts(self) -> dict[str, int]:
        return {f"'{name}'": count for name, count in self.classes.items()}
