"""A *group* is the exams that must stay in one split: those of one patient, and those that share an image."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from kneetune.data.exams import Exams
from kneetune.data.pseudonyms import PSEUDONYM
from kneetune.data.survey import Facts, Survey
from kneetune.data.values import plain_id


def patients(exams: Exams, found: Survey) -> list[list[str]]:
    """Return each exam's names for its patient: the table's first, then the pseudonyms from its DICOM headers."""
    names = []
    for exam, tagged in zip(exams.rows, _stacks_that_name_patients(exams, found), strict=True):
        given = [exam.patient, *(facts.patient for facts in tagged)]
        names.append([name for name in dict.fromkeys(given) if name])
    return names


def _stacks_that_name_patients(exams: Exams, found: Survey) -> list[list[Facts]]:
    """Return each exam's stacks whose headers say who the patient is."""
    tagged = [[stacks[row] for stacks in found.values() if stacks[row].patient] for row in range(len(exams))]
    # An anonymiser may have given everyone the same PatientID, and then only the table can tell them apart.
    if len({facts.patient for stacks in tagged for facts in stacks}) == 1:
        return [[] if exam.patient else stacks for exam, stacks in zip(exams.rows, tagged, strict=True)]
    return tagged


def find_groups(exams: Exams, found: Survey) -> np.ndarray:
    """Return each exam's group, as the row of that group's first exam."""
    together = DisjointSet(range(len(exams)))
    first_row_with: dict[tuple[str, str], int] = {}
    for row, names in enumerate(patients(exams, found)):
        ties = [("patient", plain_id(name)) for name in names]
        for stacks in found.values():
            if stacks[row].mark:
                ties.append(("image", stacks[row].mark))
        for tie in ties:
            together.merge(first_row_with.setdefault(tie, row), row)
    first_row_of: dict[int, int] = {}
    return np.array([first_row_of.setdefault(together[row], row) for row in range(len(exams))])


def group_names(exams: Exams, found: Survey, groups: np.ndarray) -> dict[int, str]:
    """Return a name for each group that is the same on every machine, and stays when a patient gets another exam."""
    candidates: dict[int, list[tuple[int, str]]] = defaultdict(list)  # with a rank: the lowest is the most lasting
    for exam, tagged, group in zip(exams.rows, _stacks_that_name_patients(exams, found), groups.tolist(), strict=True):
        if exam.patient:
            # A drafted manifest holds pseudonyms, which hang on the secret of the machine that drafted it.
            rank = 2 if PSEUDONYM.fullmatch(exam.patient) else 0
            candidates[group].append((rank, plain_id(exam.patient)))
        candidates[group] += [(1, facts.patient_digest) for facts in tagged if facts.patient_digest]
        candidates[group].append((3, plain_id(exam.id)))
    return {group: min(names)[1] for group, names in candidates.items()}


def exams_with_marks(found: Survey, groups: np.ndarray, marks: Collection[str]) -> np.ndarray:
    """Tell, for each exam, whether it or any exam of its group has an image with one of these marks."""
    wanted = set(marks) - {""}  # blank images have no mark
    has_mark = np.zeros(len(groups), dtype=bool)
    for stacks in found.values():
        has_mark |= [facts.mark in wanted for facts in stacks]
    return np.isin(groups, groups[has_mark])


def split_conflicts(exams: Exams, found: Survey, groups: np.ndarray) -> list[str]:
    """Return a problem for each patient or image that the data declares in more than one split."""
    first_rows: dict[int, dict[str, int]] = defaultdict(dict)  # by group, then by split
    for row, exam in enumerate(exams.rows):
        if exam.split:
            first_rows[groups[row]].setdefault(exam.split, row)
    names = patients(exams, found)
    problems = []
    for by_split in first_rows.values():
        if len(by_split) < 2:
            continue
        row, other_row = list(by_split.values())[:2]
        exam, other = exams.rows[row], exams.rows[other_row]
        common = [name for name in names[row] if name in names[other_row]]
        shared = f"the patient '{common[0]}'" if common else "an identical image"
        places = f"exam '{exam.id}' in {exam.split}, '{other.id}' in {other.split}"
        problems.append(f"{exams.path}: {shared} is in two splits: {places}")
    return problems
