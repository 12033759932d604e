"""A manifest of phantoms with a label of every kind, and with series missing at random."""

import numpy as np
import pandas as pd

from kneetune.data.exams import PLANES

CLASSES = np.array(["intact", "partial tear", "=complete"])  # the last would be a formula in a spreadsheet
SIZE = 32


def write_labelled_phantoms(folder, count, missing=1 / 3, seed=0):
    """Return the manifest's path. Each label is the contrast of a band, which each plane shows with its own error."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(count):
        grade, tear, effusion = random.integers(1, 5), random.integers(3), random.integers(2)
        row = {"id": f"e{seed}-{number:04d}", "grade": grade, "tear": CLASSES[tear], "effusion": effusion}
        row["reported"] = round(float(np.clip(0.15 + 0.7 * effusion + random.normal(0, 0.05), 0.01, 0.99)), 2)
        kept = random.permutation(PLANES)[: max(1, random.binomial(len(PLANES), 1 - missing))]
        for plane in PLANES:
            row[plane] = f"{row['id']}-{plane}.npy" if plane in kept else ""
            if plane in kept:
                levels = np.array([(grade - 1) / 3, tear == 1, tear == 2, effusion]) + random.normal(0, 0.3, 4)
                np.save(folder / row[plane], _draw(levels, random))
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "exams.csv", index=False)
    return folder / "exams.csv"


def _draw(levels, random):
    """Each band has its own texture, so that a network with no sense of place can tell them apart."""
    rows, columns = np.indices((SIZE, SIZE))
    textures = [
        np.ones((SIZE, SIZE)),
        rows // 2 % 2 * 2 - 1,
        columns // 2 % 2 * 2 - 1,
        (rows // 2 + columns // 2) % 2 * 2 - 1,
    ]
    stack = random.normal(110, 5, (2, SIZE, SIZE))
    for band, (level, texture) in enumerate(zip(levels, textures, strict=True)):
        stack += 45 * max(level + 0.5, 0) * texture * (rows // 8 == band)
    stack[:, :, :2], stack[:, :, -2:] = 0, 255  # these fix the window
    return stack.clip(0, 255).astype(np.uint8)
