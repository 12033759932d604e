"""A binary task's scores, as `summary.json` and exports hold them."""

from kneetune.strict import Strict


class BinaryScores(Strict):
    """Every metric on one set of exams. `kappa_50` to `kappa_90` are kappa at thresholds 0.5 to 0.9."""

    exams: int
    positives: int
    soft: int = 0  # the exams whose label is a probability between 0 and 1
    auc: float
    accuracy: float
    sensitivity: float
    specificity: float
    precision: float
    f1: float
    mcc: float
    kappa: float
    kappa_50: float
    kappa_60: float
    kappa_70: float
    kappa_80: float
    kappa_90: float
    brier: float
    log_loss: float
    ece: float
    intervals: dict[str, list[float]]  # [low, high] by metric

    @property
    def counts(self) -> dict[str, int]:
        return {"positive": self.positives, "negative": self.exams - self.positives}
