"""There is one reader for each layout of a data set. The layout is recognised from what the path holds."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from kneetune.data.exams import Exams
from kneetune.data.hospital.layout import is_export_with_sheets, is_label_sheet
from kneetune.data.readers import decathlon, manifest, medmnist, mrnet
from kneetune.data.sheets import SHEETS
from kneetune.data.targets import LabelKindName
from kneetune.errors import UserError, raise_if_any

DATA_FILES = (*SHEETS, ".npz")  # a folder that holds just one of these stands for it


class UnknownLayout(UserError):
    """A folder is in none of the layouts. It may still be a DICOM export."""


def read_exams(
    location: str | Path,
    *,
    labels: bool = True,
    positive_from: Mapping[str, float] = {},
    kinds: Mapping[str, LabelKindName] = {},
) -> Exams:
    """Read a data set's exams, and raise a `UserError` if any has a problem. The images stay on disk.

    With `labels=False`, labels are not looked at. `positive_from` makes graded labels binary, and `kinds` states
    what a column holds, where that is not to be told from its cells.
    """
    exams = read_exams_with_problems(location, labels=labels, positive_from=positive_from, kinds=kinds)
    raise_if_any(exams.problems)
    return exams


def read_exams_with_problems(
    location: str | Path,
    *,
    labels: bool = True,
    positive_from: Mapping[str, float] = {},
    kinds: Mapping[str, LabelKindName] = {},
) -> Exams:
    """Do what `read_exams` does, but leave the problems in `Exams.problems`, to be listed with those of the images."""
    path = Path(location).expanduser().absolute()
    if not path.exists():
        raise UserError(f"data: {path} does not exist")
    if path.name == decathlon.DESCRIPTION:
        path = path.parent
    if path.is_dir():
        if (path / decathlon.DESCRIPTION).exists():
            return decathlon.read(path)
        if mrnet.recognises(path):
            return mrnet.read(path, labels, positive_from, kinds)
        if is_export_with_sheets(path):
            command = shlex.join(["kneetune", "check", f"data={path}"])
            raise UnknownLayout(f"data: {path} is a DICOM export with no manifest; `{command}` drafts one")
        path = _only_data_file(path)
    if path.suffix.lower() in (*SHEETS, ".txt"):
        return _read_manifest(path, labels, positive_from, kinds)
    if path.suffix.lower() == ".npz":
        return medmnist.read(path, labels, positive_from, kinds)
    raise UserError(f"data: {path} is not a manifest (.csv, .xlsx), a MedMNIST file (.npz) or a folder")


def _read_manifest(
    path: Path, labels: bool, positive_from: Mapping[str, float], kinds: Mapping[str, LabelKindName]
) -> Exams:
    try:
        return manifest.read(path, labels, positive_from, kinds)
    except UserError as error:
        if is_label_sheet(path) and is_export_with_sheets(path.parent):
            command = shlex.join(["kneetune", "check", f"data={path.parent}", f"labels={path}"])
            raise UserError(f"{error}. If it holds the labels of a DICOM export, run `{command}`") from error
        raise


def _only_data_file(folder: Path) -> Path:
    visible = folder.glob("[!.~]*")  # Excel's lock files start with a tilde
    found = sorted(file for file in visible if file.suffix.lower() in DATA_FILES and file.is_file())
    if len(found) > 1:
        names = ", ".join(file.name for file in found[:10])
        raise UserError(f"data: {folder} holds several tables ({names}); name the one to read")
    if not found:
        raise UnknownLayout(
            f"data: {folder} holds no manifest (.csv, .xlsx), no MedMNIST file (.npz), no dataset.json and no MRNet "
            "layout (train/axial/0000.npy). For a DICOM export, `kneetune check data=FOLDER labels=SHEET` drafts one"
        )
    return found[0]
