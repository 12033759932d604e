"""What was made of a DICOM export: its series, and what the user should know of the choices among them."""

import shlex
from collections import Counter, defaultdict

from kneetune.data.formats.contrast import UNKNOWN
from kneetune.data.formats.dicom_series import Series
from kneetune.data.hospital.draft import Draft
from kneetune.report.console import console, counted, table

DESCRIPTIONS_SHOWN = 5  # in a row of the table


def show_series(draft: Draft) -> None:
    """List an export's series by orientation and contrast, with their descriptions and the columns that took them."""
    column_of = {id(series): name for knee in draft.knees for name, series in knee.chosen.items()}
    kinds: dict[tuple[bool, str, str], list[Series]] = defaultdict(list)
    for series in draft.series:
        set_aside = series.localizer or not series.plane
        contrast = "-" if set_aside else series.contrast.name or UNKNOWN
        kinds[set_aside, series.plane or "no single plane", contrast].append(series)

    rows = []
    for (set_aside, plane, contrast), own in sorted(kinds.items()):
        descriptions = Counter(f"'{series.acquisition.description}'" for series in own)
        taken = Counter(column_of[id(series)] for series in own if id(series) in column_of)
        use = "set aside" if set_aside else _counts(taken) or "none"
        rows.append([plane, contrast, len(own), use, _counts(descriptions, DESCRIPTIONS_SHOWN)])
    console.print(table(["orientation", "contrast", "series", "chosen for", "descriptions"], rows))


def draft_remarks(draft: Draft) -> list[str]:
    """Count the exams whose side is unknown, and those that are irregular in each column."""
    remarks = []
    sideless = sum(knee.side is None for knee in draft.knees)
    if sideless:
        remarks.append(
            f"side: unknown for {sideless} of {counted(len(draft.knees), 'exam')}. They are read as left knees, so "
            "the right knees among them are not mirrored. Fill in the draft's side column where you know it"
        )
    for column in draft.columns:
        tally = draft.tallies[column.name]
        lacking = sum(column.name not in knee.chosen for knee in draft.knees)
        if lacking:
            remarks.append(f"{column.name}: empty for {lacking} of {counted(len(draft.knees), 'exam')}")
        if tally.passed_over:
            key = shlex.quote(f"series.{column.name}=TEXT")
            remarks.append(
                f"{column.name}: of those, {tally.passed_over.total()} had a spare {column.plane} series that does not "
                f"fit: {_counts(tally.passed_over)}. {key} chooses by description"
            )
        if tally.stand_ins:
            usual = column.contrast.name or "the usual one"
            remarks.append(
                f"{column.name}: another series stands in for {usual} in {counted(tally.stand_ins.total(), 'exam')}: "
                f"{_counts(tally.stand_ins)}"
            )
    return [*remarks, *(f"{sheet}: was read for the series' contrasts" for sheet in draft.series_sheets)]


def _counts(counts: Counter[str], most: int | None = None) -> str:
    """Write the commonest texts, each with its count."""
    shown = [f"{text} ({count})" for text, count in counts.most_common(most)]
    if len(counts) > len(shown):
        shown.append(f"and {len(counts) - len(shown)} more")
    return ", ".join(shown)
