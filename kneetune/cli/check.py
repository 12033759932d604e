"""`kneetune check`: validate, count and preview a data set, without training."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kneetune.cli.draft import LEFT_OUT, LabelWishes, read_or_draft
from kneetune.cli.out import refuse_run_folder
from kneetune.data.examine import Findings, examine
from kneetune.data.exams import Exams
from kneetune.data.groups import patients
from kneetune.data.hospital.series_columns import Wishes
from kneetune.data.mask_reader import Masks
from kneetune.data.readers import read_exams_with_problems
from kneetune.data.survey import MISSING, UNREADABLE, Geometry
from kneetune.errors import UserError, listing
from kneetune.outputs import OutputFolder, json_text, yaml_text
from kneetune.report.check import show_check
from kneetune.report.console import counted, say
from kneetune.report.contact_sheet import draw_contact_sheet
from kneetune.runs.description import VERSION
from kneetune.runs.migration import upgrade_marks
from kneetune.search.config.commands import Check
from kneetune.search.config.parse import assignments, flatten
from kneetune.search.config.schema import DataKeys
from kneetune.search.planning.cohort import parts, split_rule

ABOUT = "check.yaml"
SUMMARY = "summary.json"
CONTACT_SHEET = "contact_sheet.png"
MOST_PROBLEMS = 200  # that are printed; the summary has them all


def run(options: Check) -> int:
    outputs = OutputFolder(Path(options.out).expanduser().absolute(), "check")
    refuse_run_folder(outputs.path)
    upgrade_marks(outputs)
    outputs.claim([SUMMARY, CONTACT_SHEET, LEFT_OUT, ABOUT])

    exams, problems = _read(options, outputs)
    exams.require([*options.positive_from, *options.kinds])
    try:
        named_tasks = exams.chosen_tasks(options.tasks)
    except UserError as error:
        named_tasks = []
        problems.append(str(error))
    tasks = sorted({part for name in named_tasks for part in parts(name, exams.tasks)})
    planes = sorted({part for name in options.planes or exams.planes for part in parts(name, exams.planes)})
    found = examine(exams, tasks, planes, split_rule(options))
    masks = Masks(exams, planes, options.mask_axes, options.mask_values)
    problems += [*found.problems, *masks.problems()]

    summary = _summary(exams, tasks, found) | {"problems": problems}
    outputs.write(ABOUT, yaml_text({"version": VERSION, "data": str(exams.path)}, "What was checked."))
    outputs.write(SUMMARY, json_text(summary))
    show_check(exams.path, summary)
    outputs.remove(CONTACT_SHEET)
    sheet = draw_contact_sheet(exams, found.survey, masks)
    if sheet:
        with outputs.writing(CONTACT_SHEET) as draft:
            sheet.save(draft, compress_level=1)
        say(f"Contact sheet, with patient images: {outputs.path / CONTACT_SHEET}")
    say(f"Summary: {outputs.path / SUMMARY}")

    if problems:
        say(f"\n{counted(len(problems), 'problem')}:{listing(problems, MOST_PROBLEMS)}")
        return 1
    say("\nNo problems.")
    if tasks or summary["masks"]:
        say(f"Next: {_search_command('augmentation' if tasks else 'segmentation', exams, options)}")
    return 0


def _read(options: Check, outputs: OutputFolder) -> tuple[Exams, list[str]]:
    """Read the data's table, or draft one for a DICOM export. Also return the files that could not be drafted."""
    read = partial(read_exams_with_problems, positive_from=options.positive_from, kinds=options.kinds)
    planes = [part for name in options.planes or [] for part in parts(name, [])]
    tasks = [part for name in options.tasks or [] for part in (name, *parts(name, []))]
    labels = LabelWishes(options.labels, {*tasks, *options.positive_from, *options.kinds})
    return read_or_draft(options.data, read, outputs, Wishes(planes, options.series), labels)


def _search_command(space: str, exams: Exams, options: Check) -> str:
    given = flatten(options.model_dump(include=set(DataKeys.model_fields), exclude_defaults=True))
    keys = {"space": space, "data": exams.path, **given}
    return shlex.join(["kneetune", "search", *(assignments({key: value}) for key, value in keys.items())])


def _summary(exams: Exams, tasks: Sequence[str], found: Findings) -> dict[str, Any]:
    labels, patient_names = exams.labels(tasks), patients(exams, found.survey)

    def counts(rows: np.ndarray) -> dict[str, Any]:
        def by_task(flags: np.ndarray) -> dict[str, int]:
            return dict(zip(tasks, flags.sum(axis=0).tolist(), strict=True))

        return {
            "exams": len(rows),
            "patients": len({patient_names[row][0] for row in rows if patient_names[row]}) or None,
            "positives": by_task(labels[rows] == 1),
            "negatives": by_task(labels[rows] == 0),
            "unlabelled": by_task(np.isnan(labels[rows])),
        }

    # Where the splits could not be cut, the declared ones are counted.
    splits = found.splits.names if found.splits else np.array([exam.split or "train" for exam in exams.rows])
    present = [name for name in ("train", "tuning", "test") if name in splits]
    blank, geometry = [], {}
    for plane, stacks in found.survey.items():
        readable = {
            exam_id: facts
            for exam_id, facts in zip(exams.ids, stacks, strict=True)
            if facts not in (UNREADABLE, MISSING)
        }
        blank += [f"{exam_id}, {plane}" for exam_id, facts in readable.items() if facts.blank]
        if readable:
            geometry[plane] = Geometry.of(list(readable.values())).model_dump()
    return {
        "version": VERSION,
        "demo": exams.demo,
        **counts(np.arange(len(exams))),
        "patient_column": exams.patient_column,
        "planes": list(found.survey),
        "ignored_columns": sorted({*exams.not_tasks, *exams.covariates} - {"side", *tasks}),
        "blank": blank,
        "masks": sum(exam.mask is not None for exam in exams.rows),
        "folds": found.splits.folds if found.splits else None,
        "splits": {name: counts(np.flatnonzero(splits == name)) for name in present},
        "geometry": geometry,
    }
