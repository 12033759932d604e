"""A segmenter's scores, as `summary.json` and exports hold them."""

from kneetune.strict import Strict

FEWEST_TEST_EXAMS = 10  # a test split with fewer is too small to judge by


class LabelScores(Strict):
    """Means over exams. Distances are in millimetres, or in voxels where the images have no spacing."""

    dice: float | None
    assd: float | None
    hd95: float | None


class MaskScores(LabelScores):
    """The means of the labels' scores, and each label's own."""

    exams: int
    labels: dict[str, LabelScores]
    intervals: dict[str, list[float]]  # [low, high] by metric


def cautions(test: MaskScores | None) -> list[str]:
    """Return a sentence for each reason why these scores do not show a working model."""
    if test and test.exams < FEWEST_TEST_EXAMS:
        return [f"The test split is too small to judge by: it has {test.exams} exams."]
    return []
