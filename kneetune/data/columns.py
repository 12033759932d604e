"""A column's heading tells what it holds. Every pattern here is matched against a heading's letters and digits."""

import re
from collections.abc import Sequence

from kneetune.data.values import parse_side, parse_split

# Overlooking a patient, split, side or date column would leak or mislabel in silence, so their usual names all count.
STANDARD_NAMES = {
    "id": r"(exam)?id",
    "patient": r"(patient|subject|participant|person)(s|id|no|number|code)?|(pat|pt|subj|p)id|mrn",
    "split": r"splits?|subset|partition",
    "side": r"(knee)?(side|laterality)",
    "note": r"(note|comment|remark)s?",
    "accession": r"accession(number|no)?",
    "study": r"study(instance)?uid",
    "date": r"(study|exam|scan|mri?|imaging)?date|dateof(study|exam|scan|mri?|imaging)",
}
KNOWN_BY_CONTENT = {"split": parse_split, "side": parse_side}  # whatever their columns are called

# Covariates are often coded as small numbers, and are rarely what a knee model should predict. There are three kinds.
TRAITS = r"age|sex|gender|male|female|woman|bmi|height|weight|race|ethnicity|smok(er|ing)|side|left|right"
CIRCUMSTANCES = (
    r"site|cent(re|er)|hospital|clinic|institution|country|cohort|source|batch|fold|visit|timepoint|session|year"
    r"|reader|rater|observer|annotator|radiologist|surgeon|operator|technician"
    r"|scanner|machine|device|vendor|manufacturer|coil|protocol|sequence|series|fieldstrength|tesla"
    r"|accession|study|date"
)
FLAGS = r"(ex|in)clu(de|ded|sion)|skip|ignore|drop|keep|use|usable|h[oe]ldout|test|train|val|valid|validation"
PREFIX = r"(patient|subject|participant|pat|pt|is|in|mri?|scan|study)?"
SUFFIX = r"(id|no|nr|number|code|name|type|model|group|set|years|kg|cm|male|female|[mf]|at[a-z]+)?\d*"

# Counts, shares and ratings look like grades or probabilities. These words in a heading tell them from findings.
MEASURES = (
    r"confidence|conf|certainty|uncertainty|agreement|quality|weights?|ratio|fraction|percent|pct|index|count|n|num"
    r"|number|slices|spacing|thickness|mm|pred|predicted|prediction|random|rand|unnamed"
)

KELLGREN_LAWRENCE = r"(.*grade)?kl(g|grade|score)?|.*kellgren.*"
KNEE_GRADES = rf"{KELLGREN_LAWRENCE}|.*(outerbridge|icrs|oarsi|moaks|worms).*"


def letters_of(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.lower()))


def standard_name(heading: str) -> str:
    """Return the name that kneetune knows a column by, such as "patient" for `Subject ID`; or else its own."""
    for name, pattern in STANDARD_NAMES.items():
        if re.fullmatch(pattern, letters_of(heading)):
            return name
    return heading.lower()


def name_columns(headings: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    """Name each column by its heading, or as `split` or `side` if most of its cells are such words."""
    names = [standard_name(heading) for heading in headings]
    for known, parse in KNOWN_BY_CONTENT.items():
        if known in names:
            continue
        for index, name in enumerate(names):
            filled = [cells[index] for cells in body if cells[index]]
            understood = [cell for cell in filled if parse(cell)]
            if name not in STANDARD_NAMES and len(understood) > len(filled) / 2:
                names[index] = known
    return names


def is_covariate(column: str) -> bool:
    """Tell whether a column describes the patient, the acquisition or the study's bookkeeping, and not a finding."""
    return _is_one_of(column, f"{TRAITS}|{CIRCUMSTANCES}|{FLAGS}")


def is_circumstance(column: str) -> bool:
    """Tell whether a column says where, when, how or by whom an exam was made or read."""
    return _is_one_of(column, CIRCUMSTANCES)


def is_measure(column: str) -> bool:
    """Tell whether a column is named after something that is counted, measured or rated, and is no finding."""
    return any(re.fullmatch(MEASURES, word) for word in re.findall(r"[^\W\d_]+", column.lower()))


def is_knee_grade(column: str) -> bool:
    """Tell whether a column is named after one of the scales that knees are graded on."""
    return re.fullmatch(KNEE_GRADES, letters_of(column)) is not None


def is_kellgren_lawrence(column: str) -> bool:
    """Tell whether a column is named after the Kellgren-Lawrence scale."""
    return re.fullmatch(KELLGREN_LAWRENCE, letters_of(column)) is not None


def _is_one_of(column: str, words: str) -> bool:
    return re.fullmatch(f"{PREFIX}({words}){SUFFIX}", letters_of(column)) is not None
