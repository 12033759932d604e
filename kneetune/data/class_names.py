"""Turn the words in a column into the names of classes, and notice where they are free text or hold a slip."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from kneetune.data.values import Cell, is_mangled, plain_id, quote_cells

MAX_CLASSES = 20  # unless `kinds.<column>=classes` is given
MAX_NAME = 80  # characters
JOINERS = "\u200c\u200d"  # they are invisible, and some scripts are written with them
UNKNOWN = {
    "?", "??", ".", "unknown", "missing", "unread", "n.a.", "tbd", "pending",
    "not read", "not available", "not done", "not assessed", "not evaluated", "not reported",
}  # fmt: skip
ALIKE = 0.75  # difflib's ratio for "tron" and "torn"
SLIP_SHARE = 0.05  # a name is a slip for a like one if it has at most two cells, or this share of the other's


def class_name(text: str) -> str:
    """Return the class that a cell names. Letter case and spacing do not count, and `2.0` is `2`."""
    return plain_id(re.sub(r"^(\d+)[.,]0+$", r"\1", text))


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Sort names by their letters, and by the value of any numbers in them: "type 2" comes before "type 10"."""

    def key(name: str) -> tuple[list[str | float], str]:
        pieces = re.split(r"(\d+(?:\.\d+)?)", name)  # text and numbers take turns, and text comes first
        return [float(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

    return tuple(sorted(names, key=key))


def is_usable_name(name: str) -> bool:
    """Tell whether a name is fit to show: short, free of control characters, and no spreadsheet's error."""
    is_printable = all(letter.isprintable() or letter in JOINERS for letter in name)
    return 0 < len(name) <= MAX_NAME and is_printable and not is_mangled(name)


def doubt_about_classes(filled: Sequence[Cell]) -> str | None:
    """Say why these words cannot be taken as classes without asking, if there is a reason."""
    names = [class_name(cell.text) for cell in filled]
    counts = Counter(names)
    if len(counts) == 1:
        return f"{quote_cells(filled[:1])}, and so has every other"
    if len(counts) > min(MAX_CLASSES, len(filled) / 2):
        return f"it holds {len(counts)} different texts in {len(filled)} cells, which looks like free text"

    for name in sorted(counts, key=lambda name: (counts[name], name)):
        where = quote_cells([cell for cell, own in zip(filled, names, strict=True) if own == name])
        if name in UNKNOWN:
            return f"{where}, but a cell is left empty where the label is unknown"
        for other, _ in counts.most_common():
            if other != name and _is_slip_for(name, other, counts):
                return f"{where}, which looks like a slip for {other[:MAX_NAME]!r}"
        if counts[name] == 1:
            return f"{where}, which no other cell has"
    return None


def _is_slip_for(name: str, other: str, counts: Counter[str]) -> bool:
    if re.sub(r"[ _-]", "", name) == re.sub(r"[ _-]", "", other):
        return True
    if re.sub(r"\d", "", name) == re.sub(r"\d", "", other):  # "type 4" is no slip for "type 1"
        return False
    is_rare = counts[name] <= max(2, SLIP_SHARE * counts[other]) and counts[name] < counts[other]
    return is_rare and SequenceMatcher(None, name[:MAX_NAME], other[:MAX_NAME]).ratio() >= ALIKE
