"""Every check of a data set, in one pass. A search and `kneetune check` both start here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kneetune.data.exams import PLANES, Exams
from kneetune.data.splits import SplitRule, Splits, check_classes, find_groups, make_splits, split_conflicts
from kneetune.data.survey import Survey, inspect_images
from kneetune.errors import UserError


@dataclass(frozen=True)
class Findings:
    survey: Survey
    splits: Splits | None  # None only where there are problems
    problems: list[str]


def examine(exams: Exams, tasks: Sequence[str], planes: Sequence[str], rule: SplitRule) -> Findings:
    exams.require(tasks, planes)
    found, unreadable = inspect_images(exams, planes)
    groups = find_groups(exams, found)
    problems = [*exams.problems, *unreadable, *_misplaced(exams, found), *split_conflicts(exams, found, groups)]
    try:
        splits = make_splits(exams, groups, tasks, rule)
    except UserError as error:
        return Findings(found, None, [*problems, str(error)])
    return Findings(found, splits, problems + check_classes(exams, tasks, splits, not rule.tune_on_test))


def _misplaced(exams: Exams, found: Survey) -> list[str]:
    """Stacks that were acquired in another plane than their name says, or than the others of that name."""
    problems = []
    for plane, stacks in found.items():
        seen = Counter(facts.orientation for facts in stacks if facts.orientation)
        expected = plane if plane in PLANES else max(seen, key=seen.__getitem__, default=None)
        problems += [
            f"{exam.images[plane].name}: its slices are {facts.orientation}, but '{plane}' holds {expected} ones "
            "(a column called 'volume' is resliced)"
            for exam, facts in zip(exams.rows, stacks, strict=True)
            if facts.orientation not in (None, expected)
        ]
    return problems
