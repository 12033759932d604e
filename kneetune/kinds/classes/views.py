"""The tables and figures of tasks of classes."""

from kneetune.kinds.classification.many_valued_views import ManyValuedViews


class ClassViews(ManyValuedViews):
    noun = "class"
    main_metrics = ("auc", "balanced_accuracy", "accuracy")

    def output_title(self, value: str) -> str:
        return f"{value} against the rest"
