"""One reader per layout. `read_exams` picks it from what the path holds."""

from collections.abc import Mapping
from pathlib import Path

from kneetune.data.exams import Exams
from kneetune.data.readers import decathlon, manifest, medmnist, mrnet
from kneetune.data.sheets import SHEETS
from kneetune.errors import UserError, raise_if_any

TABLES = (*SHEETS, ".npz")


class UnknownLayout(UserError):
    """A folder in none of the layouts. It may still be a DICOM export."""


def read_exams(location: str | Path, *, labels: bool = True, positive_from: Mapping[str, float] = {}) -> Exams:
    """Like `read_table`, and an error if any row has a problem."""
    exams = read_table(location, labels=labels, positive_from=positive_from)
    raise_if_any(exams.problems)
    return exams


def read_table(location: str | Path, *, labels: bool = True, positive_from: Mapping[str, float] = {}) -> Exams:
    """A data set's table, with its problems noted in it; images stay on disk.

    With `labels=False`, labels are not looked at. `positive_from` makes graded labels binary.
    """
    path = Path(location).expanduser().absolute()
    if not path.exists():
        raise UserError(f"data: {path} does not exist")
    if path.name == decathlon.DESCRIPTION:
        path = path.parent
    if path.is_dir() and not (path / decathlon.DESCRIPTION).exists() and not mrnet.recognises(path):
        path = _only_table(path)
    if path.is_file() and path.suffix.lower() in (*SHEETS, ".txt"):
        return manifest.read(path, labels, positive_from)
    if path.is_dir():
        return (
            decathlon.read(path) if (path / decathlon.DESCRIPTION).exists() else mrnet.read(path, labels, positive_from)
        )
    if path.suffix.lower() == ".npz":
        return medmnist.read(path, labels)
    raise UserError(f"data: {path} is not a manifest (.csv, .xlsx), a MedMNIST file (.npz) or a folder")


def _only_table(folder: Path) -> Path:
    found = sorted(file for file in folder.glob("[!.~]*") if file.suffix.lower() in TABLES)
    if len(found) > 1:
        names = ", ".join(file.name for file in found[:10])
        raise UserError(f"data: {folder} holds several tables ({names}); name the one to read")
    if not found:
        raise UnknownLayout(
            f"data: {folder} holds no manifest (.csv, .xlsx), no MedMNIST file (.npz), no dataset.json and no MRNet "
            "layout (train/axial/0000.npy). For a DICOM export, `kneetune check data=FOLDER labels=SHEET` drafts one"
        )
    return found[0]
