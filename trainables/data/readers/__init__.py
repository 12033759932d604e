"""One reader per layout. `read_exams` picks it from what the path holds."""

from pathlib import Path

from trainables.data.exams import Exams
from trainables.data.readers import manifest, medmnist, mrnet
from trainables.errors import UserError

SHEETS = (".csv", ".tsv", ".txt")


def read_exams(location: str | Path, *, labels: bool = True) -> Exams:
    """Read a data set's table; images stay on disk. With `labels=False`, labels are not looked at."""
    path = Path(location).expanduser().absolute()
    if not path.exists():
        raise UserError(f"data: {path} does not exist")
    if path.is_dir():
        if mrnet.recognises(path):
            return mrnet.read(path, labels)
        path = _only_table(path)
    if path.suffix.lower() == ".npz":
        return medmnist.read(path, labels)
    if path.suffix.lower() in SHEETS:
        return manifest.read(path, labels)
    raise UserError(f"data: {path} is not a manifest (.csv), a MedMNIST file (.npz) or an MRNet folder")


def _only_table(folder: Path) -> Path:
    found = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in (".csv", ".tsv", ".npz") and not file.name.startswith(".")
    )
    if len(found) > 1:
        names = ", ".join(file.name for file in found[:10])
        raise UserError(f"data: {folder} holds several tables ({names}); name the one to read")
    if not found:
        raise UserError(
            f"data: {folder} holds no manifest (.csv), no MedMNIST file (.npz), "
            "and no MRNet layout (train/axial/0000.npy and train-acl.csv)"
        )
    return found[0]
