"""The scores of every kind of task, as one type for the files that hold them."""

from kneetune.kinds.binary.scores import BinaryScores
from kneetune.kinds.classes.scores import ClassScores
from kneetune.kinds.graded.scores import GradedScores
from kneetune.kinds.segmentation.scores import MaskScores

Scores = BinaryScores | GradedScores | ClassScores | MaskScores
# How probabilities become a call: a binary task's threshold, or a graded task's cuts. Other kinds need none.
Threshold = float | list[float] | None
