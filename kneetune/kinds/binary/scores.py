"""A binary task's scores, as `summary.json` and exports hold them."""

from kneetune.strict import Strict

CHANCE = 0.5  # the AUC of guessing
# A test split is too small to judge by with fewer exams in its rarer class, or a wider interval round its AUC.
FEWEST_OF_A_CLASS = 10
WIDEST_INTERVAL = 0.3


class BinaryScores(Strict):
    """Every metric on one set of exams. `kappa_50` to `kappa_90` are kappa at thresholds 0.5 to 0.9."""

    exams: int
    positives: int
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


def cautions(corrected: BinaryScores | None, test: BinaryScores | None) -> list[str]:
    """Return a sentence for each reason why these scores do not show a working model."""
    found = []
    if corrected is None:
        found.append("There are too few tuning exams to tell whether this model is better than chance.")
    elif corrected.intervals["auc"][0] <= CHANCE:
        found.append("This model may be no better than chance: the interval of its corrected AUC reaches 0.5.")
    if test is None:
        return found

    low, high = test.intervals["auc"]
    negatives = test.exams - test.positives
    if min(test.positives, negatives) < FEWEST_OF_A_CLASS or high - low > WIDEST_INTERVAL:
        found.append(
            f"The test split is too small to judge by: it has {test.positives} positive and {negatives} negative "
            f"exams, and its AUC could be anything from {low:.2f} to {high:.2f}."
        )
    elif low <= CHANCE:
        found.append("The test split does not show this model to be better than chance.")
    return found
