"""Choosing and scoring segmenters, from each exam's saved Dice and distances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.kinds import direction
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.uncertainty import RESAMPLES, Difference, resample
from kneetune.strict import Strict
from kneetune.trainables.tasks.segmentation.metrics import METRICS, mean_score

Calls = tuple[np.ndarray]  # a model's figures (exams, metrics, labels), NaN where a label is not scored


class LabelScores(Strict):
    """Means over exams. Distances are in millimetres, or in voxels where the images have no spacing."""

    dice: float | None
    assd: float | None
    hd95: float | None


class MaskScores(LabelScores):
    """The means of the labels' scores."""

    exams: int
    labels: dict[str, LabelScores]
    intervals: dict[str, list[float]]  # [low, high] by metric


@dataclass(frozen=True)
class MaskBootstrap:
    labels: Sequence[str]
    counts: np.ndarray  # (exams, draws)

    @classmethod
    def of(cls, pool: Pool, split: str) -> "MaskBootstrap":
        return cls(pool.mask_labels, resample(pool.split(split)["group"].to_numpy(), RESAMPLES))

    def score(self, metric: str, calls: Calls) -> float:
        return float(_mean(metric, calls[0])[0])

    def scores(self, figures: np.ndarray) -> MaskScores:
        def means(part: np.ndarray) -> dict[str, float | None]:
            return {metric: None if math.isnan(mean := self.score(metric, (part,))) else mean for metric in METRICS}

        draws = {metric: _mean(metric, figures, self.counts) for metric in METRICS}
        labels = {name: LabelScores(**means(figures[..., [index]])) for index, name in enumerate(self.labels)}
        return MaskScores(**means(figures), exams=len(figures), labels=labels, intervals=_intervals(draws))

    def difference(self, metric: str, first: Calls, second: Calls) -> Difference:
        gaps = (_mean(metric, first[0], counts) - _mean(metric, second[0], counts) for counts in (None, self.counts))
        return Difference.of(*gaps)


@dataclass(frozen=True)
class MaskModel:
    """One segmenter, or several planes of one volume with their probabilities averaged. The best plane is first."""

    pool: Pool
    members: Sequence[Candidate]
    threshold = None

    @classmethod
    def options(cls, pool: Pool, candidates: Sequence[Candidate]) -> list["MaskModel"]:
        """Each alone, and then each fusion of them that the run has scored."""
        candidates = sorted(candidates, key=lambda candidate: candidate.record.merit(), reverse=True)
        volumes = pool.runs[0].description.data.volumes
        groups = [[c for c in candidates if c.record.cell.plane in planes] for planes in volumes]
        fused = [group for group in groups if len(group) > 1 and pool.rows(group, "tuning") is not None]
        return [cls(pool, members) for members in [*([candidate] for candidate in candidates), *fused]]

    @classmethod
    def best(cls, pool: Pool, candidates: Sequence[Candidate]) -> "MaskModel":
        objective = pool.procedure.objective
        options = cls.options(pool, candidates)
        return max(options, key=lambda model: direction(objective) * _mean(objective, *model.calls("tuning"))[0])

    def like(self, members: Sequence[Candidate]) -> "MaskModel":
        return MaskModel.best(self.pool, members)

    def alone(self, member: Candidate) -> "MaskModel":
        return MaskModel(self.pool, [member])

    def weight(self, member: Candidate) -> float:
        return (member in self.members) / len(self.members)

    def exams(self, split: str) -> MaskBootstrap | None:
        return MaskBootstrap.of(self.pool, split) if len(self.pool.split(split)) else None

    def calls(self, split: str) -> Calls:
        first = self.members[0]
        if split != "tuning" or len(self.members) > 1:
            return (_by_metric(self.pool.required(self.members, split)),)
        figures = first.curve[first.record.best().epoch - 1]
        if self.pool.rows(self.members, split) is not None:  # the distances that its best epoch went without
            figures = np.where(np.isnan(figures), self.pool.required(self.members, split), figures)
        return (_by_metric(figures),)


def corrected_masks(pool: Pool, winners: Sequence[Candidate], exams: MaskBootstrap) -> MaskScores | None:
    """Each resample chooses the plane, the trial and the epoch again, and is scored on the patients it left out.

    Fusion cannot be redone from saved figures. Where it wins a resample among the run's own winners, its gain
    over the best of those is added. Distances exist for every epoch only when one is the objective.
    """
    objective, sign = pool.procedure.objective, direction(pool.procedure.objective)
    left_out = (exams.counts == 0).astype(np.float32)
    metrics = ["dice"] if objective == "dice" else list(METRICS)

    def chosen(options: Sequence[np.ndarray]) -> np.ndarray:
        """(metrics, draws)."""
        best, scores = np.full(left_out.shape[1], -np.inf), np.full((len(metrics), left_out.shape[1]), np.nan)
        for figures in options:
            merit = sign * _mean(objective, figures, exams.counts)
            if (better := merit > best).any():
                best[better] = merit[better]
                scores[:, better] = [_mean(metric, figures, left_out[:, better]) for metric in metrics]
        return scores

    draws = chosen([_by_metric(epoch) for cell in pool.cells.values() for c in cell for epoch in c.curve])
    options = [model.calls("tuning")[0] for model in MaskModel.options(pool, winners)]
    draws += chosen(options) - chosen(options[: len(winners)])
    draws = draws[:, ~np.isnan(draws).any(axis=0)]
    if draws.shape[1] < 0.1 * left_out.shape[1]:
        return None
    by_metric = dict(zip(metrics, draws.clip(0), strict=True))
    means = {metric: float(by_metric[metric].mean()) if metric in by_metric else None for metric in METRICS}
    return MaskScores(**means, exams=len(left_out), labels={}, intervals=_intervals(by_metric))


def _by_metric(figures: np.ndarray) -> np.ndarray:
    return figures.reshape(len(figures), len(METRICS), -1)


def _mean(metric: str, figures: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    return mean_score(figures[:, METRICS.index(metric)], counts)


def _intervals(draws: dict[str, np.ndarray]) -> dict[str, list[float]]:
    scored = {metric: values for metric, values in draws.items() if not np.isnan(values).all()}
    return {metric: np.nanpercentile(values, [2.5, 97.5]).tolist() for metric, values in scored.items()}
