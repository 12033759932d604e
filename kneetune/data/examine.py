"""`examine` makes every check of a data set, in one pass. A search and `kneetune check` both start here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.data.exams import PLANES, Exams
from kneetune.data.groups import find_groups, split_conflicts
from kneetune.data.splits import TEST, TRAIN, SplitRule, Splits, check_classes, make_splits
from kneetune.data.survey import MISSING, UNREADABLE, Survey, having_planes, inspect_images
from kneetune.errors import UserError


@dataclass(frozen=True)
class Findings:
    """What `examine` found out about a data set."""

    survey: Survey
    splits: Splits | None  # None only where there are problems
    problems: list[str]


def examine(exams: Exams, tasks: Sequence[str], planes: Sequence[str], rule: SplitRule) -> Findings:
    """Read every image of these planes, cut the splits, and list all that stands in the way of training."""
    exams.require(tasks, planes)
    found, unreadable = inspect_images(exams, planes)
    groups = find_groups(exams, found)
    problems = [*exams.problems, *unreadable, *_misplaced(exams, found), *split_conflicts(exams, found, groups)]
    try:
        splits = make_splits(exams, found, groups, tasks, rule)
    except UserError as error:
        return Findings(found, None, [*problems, str(error)])
    needs_test = rule.wants_test and not splits.kept_from_test
    problems += blank_planes(exams, found, splits)
    problems += check_classes(exams, tasks, splits, needs_test, having_planes(found))
    return Findings(found, splits, problems)


def blank_planes(exams: Exams, found: Survey, splits: Splits) -> list[str]:
    """Return a problem for each plane that has nothing to learn from, to choose by or to score on."""
    parts = {
        "": np.ones(len(exams), dtype=bool),
        " outside the test split": splits.fold != TEST,
        " in the train split": splits.fold == TRAIN,
        " in the tuning split": splits.fold >= 0,
        " in the test split": splits.fold == TEST,
    }
    problems = []
    for plane, stacks in found.items():
        is_readable = np.array([facts is not UNREADABLE and facts is not MISSING for facts in stacks])
        is_blank = np.array([facts.blank for facts in stacks])
        for where, rows in parts.items():
            blanks = is_blank[rows & is_readable]
            if blanks.size and blanks.all():
                problems.append(f"{exams.path}: every {plane} image{where} is blank: all its voxels have one value")
                break
    return problems


def _misplaced(exams: Exams, found: Survey) -> list[str]:
    """Return a problem for each stack that lies in another plane than its name says, or than the rest of that name."""
    problems = []
    for plane, stacks in found.items():
        orientations = Counter(facts.orientation for facts in stacks if facts.orientation)
        if not orientations:
            continue
        expected = plane if plane in PLANES else orientations.most_common(1)[0][0]
        for exam, facts in zip(exams.rows, stacks, strict=True):
            if facts.orientation not in (None, expected):
                problems.append(
                    f"{exam.images[plane].name}: its slices are {facts.orientation}, but '{plane}' holds {expected} "
                    "ones (a column called 'volume' is resliced)"
                )
    return problems
