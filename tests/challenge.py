"""A made-up DICOM export as a challenge hands it out: `train.csv`, `train_series.csv` and `train_series/STUDY/SERIES/`.

Its studies come from three scanners, which name the same six series in their own ways.
"""

import csv

import numpy as np

from tests.dicoms import STORED, volume, write_series

FINDINGS = [
    "ACL", "MCL", "Medial Meniscus", "Lateral Meniscus", "Medial OA", "Lateral OA", "PF OA", "Effusion", "Synovitis",
    "Baker's", "Contusion", "Fracture",
]  # fmt: skip
SERIES = ["axial", "coronal_pd_fs", "coronal_t1", "sagittal_pd", "sagittal_pd_fs", "sagittal_t1"]  # as drafted
TIMING = {"t1": (600, 11), "pd": (2600, 28), "pd_fs": (3100, 37)}  # repetition and echo
REPORT = 'Technique: MRI of the knee; no contrast.\n\nFindings; "study {}", made up.\nMenisci: seen; bone: seen.\nEnd.'


def uid_of(number):
    return f"1.2.826.0.1.{number + 1}"


def series_of(number, absent=()):
    """Return the series of a study: most lack one of the six, and every seventh has them all."""
    return [name for place, name in enumerate(SERIES) if place != number % 7 and name not in absent]


def labels_of(number):
    """Return a study's cells. Every fourth has no labels, every third has hard ones, and the others probabilities."""
    if number % 4 == 3:
        return [""] * len(FINDINGS)
    random = np.random.default_rng(number)
    truth = _truth(number)
    if number % 3 == 0:
        return [str(int(present)) for present in truth]
    return [f"{abs(present - random.uniform(0.02, 0.3)):.3f}" for present in truth]


def write_challenge(root, numbers, *, name="train", absent=(), size=8):
    """Write the studies with these numbers. Only `train` has labels, and no study has the series `absent`."""
    studies, listed = [], []
    for number in numbers:
        for column in series_of(number, absent):
            listed.append(_write_series(root / f"{name}_series", number, column, size))
        studies.append([uid_of(number), REPORT.format(number), *labels_of(number)])
    if name == "train":
        _write_sheet(root / "train.csv", ["StudyInstanceUID", "Report", *FINDINGS], studies)
    else:
        _write_sheet(root / f"{name}.csv", ["StudyInstanceUID"], [study[:1] for study in studies])
    header = ["StudyInstanceUID", "SeriesInstanceUID", "Fluid_Sensitive", "Fat_Suppression", "Anatomical_Plane"]
    _write_sheet(root / f"{name}_series.csv", header, listed)
    return root


def _truth(number):
    return np.random.default_rng([1, number]).integers(2, size=len(FINDINGS))


def _write_series(folder, number, column, size):
    """Write one series of two slices, and return its row in the sheet of series."""
    plane, _, contrast = column.partition("_")
    contrast = contrast or "pd_fs"
    study, uid = uid_of(number), f"{uid_of(number)}.{SERIES.index(column) + 1}"
    repetition, echo = TIMING[contrast]
    tags = {"RepetitionTime": repetition + number % 50, "EchoTime": echo, "PatientID": f"K{number}"}
    # The third scanner's descriptions were lost, and only the sheet says that it suppressed fat.
    tags["SeriesDescription"] = [f"{contrast}_tse_{plane[:3]}", f"{plane[:3]} {contrast} FSE".upper(), ""][number % 3]
    if number % 5 < 2:
        tags["Laterality"] = "LR"[number % 2]

    shape = [size] * 3
    shape[["axial", "coronal", "sagittal"].index(plane)] = 2
    voxels = np.random.default_rng([2, number, SERIES.index(column)]).integers(200, size=shape)
    voxels[: size // 2, : size // 2, :] += 400 * _truth(number)[0] * (voxels[: size // 2, : size // 2, :] > 150)
    image = volume(voxels.astype(np.uint16))
    write_series(
        folder / study / uid, image, STORED[plane], suffix=".dcm", StudyInstanceUID=study, SeriesInstanceUID=uid, **tags
    )
    suppressed = int(contrast == "pd_fs")
    return [study, uid, suppressed, suppressed, plane.title()]


def _write_sheet(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
