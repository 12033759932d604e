"""The Medical Segmentation Decathlon and nnU-Net layouts: `dataset.json`, `imagesTr/` and `labelsTr/`."""

import json
import re
from pathlib import Path
from typing import Any

from kneetune.data.exams import PLANES, Exam, Exams, Source
from kneetune.data.formats import SUFFIXES, Library, Request, scans
from kneetune.data.sheets import MAX_BYTES
from kneetune.errors import UserError
from kneetune.files import read_text

DESCRIPTION = "dataset.json"


def read(root: Path) -> Exams:
    """The training cases. The layouts' test images have no masks, so they are not a test split."""
    file = root / DESCRIPTION
    try:
        described = json.loads(read_text(file, MAX_BYTES))
        channels = {
            int(n): str(name).lower() for n, name in (described.get("channel_names") or described["modality"]).items()
        }
        names = _label_names(described["labels"])
        listed = [_stem(Path(case["image"]).name) for case in described.get("training", [])]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{file}: needs valid JSON with 'labels', and 'modality' or 'channel_names' ({error})"
        ) from error
    images, masks = _files(root / "imagesTr"), _files(root / "labelsTr")
    ending = described.get("file_ending", ".nii.gz")
    cases = listed or sorted({re.sub(r"_\d{4}$", "", stem) for stem in images} | masks.keys())
    library, rows = Library(), []
    for case in cases:
        sources: dict[str, Source] = {}
        for number, name in channels.items():
            # nnU-Net has a file for each channel; the Decathlon has one, 4D if there are several.
            own = f"{case}_{number:04d}"
            stem, channel = (own, None) if own in images or not listed else (case, number)
            path = images.get(stem, root / "imagesTr" / f"{stem}{ending}")
            volume, prefix = path.name.lower().endswith(scans.SUFFIXES), f"{name}_" * (len(channels) > 1)
            for plane in PLANES if volume else ["image"]:
                sources[prefix + plane] = library.source(path, Request(plane, volume, channel=channel))
        rows.append(Exam(case, sources, mask=masks.get(case, root / "labelsTr" / f"{case}{ending}")))
    planes = sorted({plane for exam in rows for plane in exam.images})
    return Exams(root, rows, planes, [], mask_names=names)


def _label_names(labels: dict[str, Any]) -> dict[int, str]:
    """The Decathlon maps numbers to names; nnU-Net maps names to numbers, or to lists of them."""
    if all(key.isdigit() for key in labels):
        return {int(number): str(name) for number, name in labels.items()}
    grouped = {int(n): str(n) for item in labels.values() if isinstance(item, list) for n in item}
    return grouped | {int(item): name for name, item in labels.items() if not isinstance(item, list)}


def _stem(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), name)


def _files(folder: Path) -> dict[str, Path]:
    return {_stem(file.name): file for file in folder.glob("[!.]*") if file.name.lower().endswith(SUFFIXES)}
