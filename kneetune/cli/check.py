"""`kneetune check`: validate, count and preview a data set, without training."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kneetune.cli.draft import LEFT_OUT, LabelWishes, read_or_draft
from kneetune.cli.out import refuse_run_folder
from kneetune.data.census import census
from kneetune.data.examine import examine
from kneetune.data.exams import Exams
from kneetune.data.hospital.series_columns import Wishes
from kneetune.data.mask_reader import Masks
from kneetune.data.readers import read_exams_with_problems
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
PAPERS_CELLS = 9  # three tasks on three planes, each with a network of its own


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
    if not tasks and any(exam.mask for exam in exams.rows):  # they can only serve a segmenter, which allows no gaps
        problems += replace(exams, rows=[exam for exam in exams.rows if exam.mask]).lacking_images(planes)

    summary = {"version": VERSION, **census(exams, tasks, found), "problems": problems}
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
        say(f"Next: {_search_command(_fitting_space(exams, tasks, planes), exams, options)}")
    return 0


def _read(options: Check, outputs: OutputFolder) -> tuple[Exams, list[str]]:
    """Read the data's table, or draft one for a DICOM export. Also return the files that could not be drafted."""
    read = partial(read_exams_with_problems, positive_from=options.positive_from, kinds=options.kinds)
    planes = [part for name in options.planes or [] for part in parts(name, [])]
    tasks = [part for name in options.tasks or [] for part in (name, *parts(name, []))]
    labels = LabelWishes(options.labels, {*tasks, *options.positive_from, *options.kinds})
    return read_or_draft(options.data, read, outputs, Wishes(planes, options.series), labels)


def _fitting_space(exams: Exams, tasks: Sequence[str], planes: Sequence[str]) -> str:
    """Name a space to start with. The default one follows a paper whose exams are complete, with labels of 0 and 1."""
    if not tasks:
        return "segmentation"
    is_like_the_papers = all(map(exams.is_plain, tasks)) and not exams.lacking_images(planes)
    return "augmentation" if is_like_the_papers and len(tasks) * len(planes) <= PAPERS_CELLS else "joint"


def _search_command(space: str, exams: Exams, options: Check) -> str:
    given = flatten(options.model_dump(include=set(DataKeys.model_fields), exclude_defaults=True))
    keys = {"space": space, "data": exams.path, **given}
    return shlex.join(["kneetune", "search", *(assignments({key: value}) for key, value in keys.items())])
