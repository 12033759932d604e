"""Find the column of a manifest that names the patients. To overlook it would put a patient in two splits."""

import re
from collections.abc import Sequence

from kneetune.data.columns import is_covariate, letters_of
from kneetune.data.sheets import Sheet
from kneetune.data.values import is_missing, plain_id

PERSON = r"patient(en|e|s)?|paciente|paziente|subject|participant|person|individual|volunteer|proband|donor"
SHORT_PERSON = r"pat|pt|subj|sub"  # these also begin other words, such as patella
NUMBER = r"id|identifier|uid|no|nr|num|number|nummer|code|key|ref|hash|pseudonym"
NAME = r"(full|last|family|sur)?name"

# These headings are used, the first before the others. They are matched against a heading's letters and digits.
SURE_HEADINGS = [
    rf"({PERSON})({NUMBER})?|({SHORT_PERSON}|medicalrecord|nhs)({NUMBER})|({NUMBER})(of)?({PERSON})",
    rf"({PERSON}|{SHORT_PERSON})({NAME})|nameof({PERSON})",
]
# These are used if their cells look like ids: a hospital number may also count the hospitals.
LIKELY_HEADING = rf"case({NUMBER})|(hospital|chart|record)(no|nr|num|number)"
# The user is asked about these, if their cells look like ids. They are matched against a heading's words.
POSSIBLE_HEADING = (
    rf"(.*({PERSON}|mrn)|(.* )?({SHORT_PERSON}|case))(.*({NUMBER}|name))?( \d+)?"
    rf"|(first |given |last |full |family )?name|.*(surname|initials|pseudonym)|{NAME}|group|.* id|(anon|record)id"
)
USUAL_MOST_EXAMS = 10  # of one patient
MANY_VALUES = 20  # more than a study has sites, readers or categories


def find_patient_column(sheet: Sheet, columns: Sequence[str]) -> str | None:
    """Return the one of these columns that names the patients, if any."""
    if "patient" in sheet.columns:
        return "patient"
    candidates = _candidates(sheet, columns)
    return candidates[0] if candidates else None


def overlooked_patients(sheet: Sheet, columns: Sequence[str], used: str | None) -> list[str]:
    """Return a problem for each column that may name patients, and joins exams that the `used` one keeps apart."""
    possible = [column for column in columns if may_name_patients(column) and _looks_like_ids(sheet, column)]
    problems = []
    for column in dict.fromkeys([*_candidates(sheet, columns), *possible]):
        lines = _lines_joined_only_by(sheet, column, used)
        if lines:
            in_place = f" in place of the column that is read as '{used}'" if used else ""
            problems.append(
                f"{sheet.path}: the column '{column}' may name patients, and is the same in lines {lines[0]} and "
                f"{lines[1]}. If it does, call it 'patient'{in_place}, so that no patient is in two splits; "
                "if not, call it 'note'"
            )
    return problems


def _candidates(sheet: Sheet, columns: Sequence[str]) -> list[str]:
    """Return the columns that can be taken for the patients' without asking, the best first."""
    found = []
    for pattern in [*SURE_HEADINGS, LIKELY_HEADING]:
        for column in sorted(columns):
            if not re.fullmatch(pattern, letters_of(column)):
                continue
            is_anonymised = len(_distinct(sheet, column)) < 2  # emptied, or overwritten with one word
            if not is_anonymised and (pattern in SURE_HEADINGS or _looks_like_ids(sheet, column)):
                found.append(column)
    return found


def may_name_patients(column: str) -> bool:
    words = " ".join(re.findall(r"[^\W_]+", column))
    if letters_of(column) == "studyid":  # in clinical research, that is a participant's number
        return True
    return re.fullmatch(POSSIBLE_HEADING, words) is not None and not is_covariate(column)


def _looks_like_ids(sheet: Sheet, column: str) -> bool:
    """Tell whether a column has too many different values for a label or a category."""
    count = len(_distinct(sheet, column))
    return count > MANY_VALUES or (count > 2 and count * USUAL_MOST_EXAMS >= len(sheet.rows))


def _distinct(sheet: Sheet, column: str) -> set[str]:
    return {plain_id(cell) for cell in sheet.cells(column) if not is_missing(cell)}


def _lines_joined_only_by(sheet: Sheet, column: str, used: str | None) -> tuple[int, int] | None:
    """Return two lines that agree in `column` and not in `used`, if there are any."""
    first_seen: dict[str, tuple[int, str]] = {}
    for row in sheet.rows:
        if is_missing(row.cells[column]):
            continue
        patient = plain_id(row.cells[used]) if used else f"line {row.line}"
        first_line, first_patient = first_seen.setdefault(plain_id(row.cells[column]), (row.line, patient))
        if patient != first_patient:
            return first_line, row.line
    return None
