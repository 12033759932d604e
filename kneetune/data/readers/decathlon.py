"""The Medical Segmentation Decathlon and nnU-Net layouts have a `dataset.json`, `imagesTr/` and `labelsTr/`."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kneetune.data.exams import PLANES, Exam, Exams, Source
from kneetune.data.formats import SUFFIXES, Library, Request, scans
from kneetune.data.sheets import MAX_BYTES
from kneetune.errors import UserError
from kneetune.files import read_text

DESCRIPTION = "dataset.json"


@dataclass(frozen=True)
class Declared:
    """What `dataset.json` says."""

    channels: dict[int, str]  # names by number
    mask_names: dict[int, str]  # by value
    cases: list[str]  # the Decathlon lists them; nnU-Net does not
    file_ending: str


def read(root: Path) -> Exams:
    """Read the training cases. The layouts' test images have no masks, so they are not a test split."""
    declared = _read_description(root / DESCRIPTION)
    images = _files_by_stem(root / "imagesTr")
    masks = _files_by_stem(root / "labelsTr")
    cases = declared.cases or sorted({re.sub(r"_\d{4}$", "", stem) for stem in images} | masks.keys())

    library = Library()
    rows = []
    for case in cases:
        sources: dict[str, Source] = {}
        for number, name in declared.channels.items():
            # nnU-Net has a file for each channel; the Decathlon has one for all, which is 4D if there are several.
            has_own_file = f"{case}_{number:04d}" in images or not declared.cases
            stem = f"{case}_{number:04d}" if has_own_file else case
            # A missing file gets the name that it should have had, for the survey to report.
            path = images.get(stem, root / "imagesTr" / f"{stem}{declared.file_ending}")
            prefix = f"{name}_" if len(declared.channels) > 1 else ""
            sources |= _sources(library, path, prefix, channel=None if has_own_file else number)
        mask = masks.get(case, root / "labelsTr" / f"{case}{declared.file_ending}")
        rows.append(Exam(case, sources, mask=mask))
    planes = sorted({plane for exam in rows for plane in exam.images})
    return Exams(root, rows, planes, tasks=[], mask_names=declared.mask_names)


def _sources(library: Library, path: Path, prefix: str, channel: int | None) -> dict[str, Source]:
    """Return one channel's images by plane: three of a volume, and one of a picture."""
    is_volume = path.name.lower().endswith(scans.SUFFIXES)
    planes = PLANES if is_volume else ("image",)
    return {prefix + plane: library.source(path, Request(plane, is_volume, channel=channel)) for plane in planes}


def _read_description(file: Path) -> Declared:
    try:
        described = json.loads(read_text(file, MAX_BYTES))
        channels = described.get("channel_names") or described["modality"]
        return Declared(
            channels={int(number): str(name).lower() for number, name in channels.items()},
            mask_names=_mask_names(described["labels"]),
            cases=[_stem(Path(case["image"]).name) for case in described.get("training", [])],
            file_ending=described.get("file_ending", ".nii.gz"),
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        needs = "needs valid JSON with 'labels', and 'modality' or 'channel_names'"
        raise UserError(f"{file}: {needs} ({error})") from error


def _mask_names(labels: dict[str, Any]) -> dict[int, str]:
    """Return names by value. The Decathlon maps values to names; nnU-Net maps names to values, or to lists of them."""
    if all(key.isdigit() for key in labels):
        return {int(value): str(name) for value, name in labels.items()}
    names: dict[int, str] = {}
    for name, values in labels.items():
        if isinstance(values, list):  # a region of several labels, which have no names of their own
            for value in values:
                names.setdefault(int(value), str(value))
        else:
            names[int(values)] = name
    return names


def _stem(name: str) -> str:
    """Drop a file name's suffix, which may be a double one such as `.nii.gz`."""
    for suffix in SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name


def _files_by_stem(folder: Path) -> dict[str, Path]:
    return {_stem(file.name): file for file in folder.glob("[!.]*") if file.name.lower().endswith(SUFFIXES)}
