"""The data of a run: its exams, checked and split, and the cells that will train on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kneetune.data.examine import examine
from kneetune.data.exams import Exams
from kneetune.data.masks import Masks
from kneetune.data.phantom_volumes import demo_volumes
from kneetune.data.phantoms import demo_folder
from kneetune.data.readers import read_table
from kneetune.data.splits import TEST, SplitRule, Splits
from kneetune.data.survey import UNREADABLE, Facts, Survey, inspect_images
from kneetune.errors import UserError, raise_if_any, suggest
from kneetune.export.region import crop_to_region
from kneetune.export.segmenter import SegmentationModel
from kneetune.kinds.segmentation import MASK_TASK
from kneetune.search.config.schema import Config, DataKeys
from kneetune.search.planning.base import inherit_splits
from kneetune.trainables.settings import Cell
from kneetune.trainables.tasks.segmentation.targets import MAX_LABELS


@dataclass(frozen=True)
class MaskSet:
    exams: Exams  # with masks in place of images
    survey: Survey
    labels: dict[str, int]  # values by name, background aside


@dataclass(frozen=True)
class Cohort:
    exams: Exams
    cells: list[Cell]
    tasks: list[str]  # the binary ones
    survey: Survey
    splits: Splits
    masks: MaskSet | None = None
    segmenter: SegmentationModel | None = None  # that finds the region of interest

    def development(self, plane: str) -> list[Facts]:
        """A plane's stacks outside the test split: all that a setting may be derived from."""
        return [self.survey[plane][row] for row in np.flatnonzero(self.splits.fold != TEST)]


def load_cohort(config: Config, cells: list[Cell] | None = None) -> Cohort:
    """`cells` defaults to every task of the config with every plane."""
    segments = config.trial.segments
    demo = demo_volumes if segments else demo_folder
    exams = read_table(config.data or demo(), positive_from=config.positive_from)
    exams.require(list(config.positive_from))
    if config.base:
        exams = inherit_splits(exams, config)
    known = list(dict.fromkeys([*exams.planes, *(config.planes or [])]))
    for plane in config.per_plane.keys() - known:
        raise UserError(f"per_plane.{plane}: the data has no such plane. {suggest(plane, known)}")
    rule = split_rule(config, tune_on_test=config.protocol == "paper" and not config.paper.test_split)
    if segments:
        return _segmentation(config, exams, [cell.plane for cell in cells] if cells else config.planes, rule)
    cells = cells or _cells(config, exams)
    tasks = sorted({task for cell in cells for task in cell.tasks})
    planes = sorted({plane for cell in cells for plane in cell.planes})
    segmenter = SegmentationModel(config.roi.segmenter) if config.roi.segmenter else None
    if config.roi.labels:
        masks = Masks(exams, planes, config.mask_axes, config.mask_values)
        exams = crop_to_region(exams, planes, config.roi, segmenter, masks)
    elif segmenter or config.roi.size:
        raise UserError("roi.labels: is required with the other roi keys, as in roi.labels=[2,4]")
    found = examine(exams, tasks, planes, rule)
    raise_if_any(found.problems)
    assert found.splits is not None
    return Cohort(exams, cells, tasks, found.survey, found.splits, segmenter=segmenter)


def split_rule(keys: DataKeys, tune_on_test: bool = False) -> SplitRule:
    return SplitRule(keys.split.tuning, keys.split.test, keys.folds, tune_on_test)


def parts(name: str, whole: Sequence[str]) -> tuple[str, ...]:
    """The tasks or planes that `a+b` stands for."""
    return (name,) if name in whole else tuple(dict.fromkeys(name.split("+")))


def _cells(config: Config, exams: Exams) -> list[Cell]:
    tasks = exams.chosen_tasks(config.tasks)
    if not tasks:
        masked = "; space=segmentation trains on its masks" * any(exam.mask for exam in exams.rows)
        raise_if_any([*exams.problems, f"{exams.path}: has no labels to train a classifier on{masked}"])
    return [
        Cell(tasks=parts(task, exams.tasks), planes=parts(plane, exams.planes), kind="binary")
        for task in sorted(tasks)
        for plane in sorted(config.planes or exams.planes)
    ]


def _segmentation(config: Config, exams: Exams, asked: Sequence[str] | None, rule: SplitRule) -> Cohort:
    """Exams without a mask are left out. By default, so are planes that no mask lies on."""
    if config.tasks not in (None, [MASK_TASK]) or config.roi.labels:
        raise UserError(f"{'roi.labels' if config.roi.labels else 'tasks'}: does not apply to segmentation")
    if not any(exam.mask for exam in exams.rows):
        raise UserError(f"{exams.path}: has no masks to train a segmenter on; a manifest takes a 'mask' column")
    exams = replace(exams, rows=[exam for exam in exams.rows if exam.mask])
    planes = sorted(asked or exams.planes)
    found = examine(exams, [], planes, rule)
    raise_if_any(found.problems)
    assert found.splits is not None
    fold = found.splits.fold
    if (fold >= 0).sum() == 0 or not (rule.tune_on_test or TEST in fold):
        raise UserError(f"{exams.path}: {len(exams)} masks are too few to cut a tuning and a test split from")
    masks = Masks(exams, planes, config.mask_axes, config.mask_values).as_exams()
    surveys = {plane: inspect_images(masks, [plane]) for plane in planes}
    fitting = [plane for plane, (survey, _) in surveys.items() if any(f is not UNREADABLE for f in survey[plane])]
    planes = planes if asked or not fitting else fitting
    raise_if_any(list(dict.fromkeys(problem for plane in planes for problem in surveys[plane][1])))
    mask_set = MaskSet(masks, {plane: surveys[plane][0][plane] for plane in planes}, {})
    mask_set.labels.update(_labels(mask_set, config.mask_values, fold))
    cells = [Cell(tasks=(MASK_TASK,), planes=(plane,), kind="segmentation") for plane in planes]
    return Cohort(exams, cells, [], {plane: found.survey[plane] for plane in planes}, found.splits, mask_set)


def _labels(masks: MaskSet, declared: Sequence[int] | None, fold: np.ndarray) -> dict[str, int]:
    """The declared labels, or else those outside the test split."""
    path, names = masks.exams.path, masks.exams.mask_names or {}
    held = [set(facts.values or ()) - {0} for facts in next(iter(masks.survey.values()))]
    values = set(declared or names) - {0} or set().union(*(held[row] for row in np.flatnonzero(fold != TEST)))
    if len(values) > MAX_LABELS:
        raise UserError(f"{path}: its masks hold {len(values)} labels; the limit is {MAX_LABELS}")
    raise_if_any(
        [
            f"{exam.mask}: holds the labels {sorted(own - values)}, which no mask outside the test split has"
            for exam, own in zip(masks.exams.rows, held, strict=True)
            if own - values
        ]
    )
    for name, rows in (("tuning", fold >= 0), ("test", fold == TEST)):
        if rows.any() and not any(held[row] for row in np.flatnonzero(rows)):
            raise UserError(f"{path}: every mask of the {name} split is empty")
    named = {names.get(value, str(value)): value for value in sorted(values)}
    return named if len(named) == len(values) else {str(value): value for value in sorted(values)}
