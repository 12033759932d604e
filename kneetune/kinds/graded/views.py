"""The tables and figures of graded tasks."""

from kneetune.kinds.classification.many_valued_views import ManyValuedViews


class GradedViews(ManyValuedViews):
    noun = "grade"
    main_metrics = ("qwk", "mae", "balanced_accuracy", "auc")

    def output_title(self, value: str) -> str:
        return f"{value} and above"
