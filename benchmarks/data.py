"""Preparing and reopening generated data of MRNet's full size, and ten times as many smaller exams.

It needs about 20 GB in the temporary folder. Each timing is a fresh process, without its imports.
"""

import importlib
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import apart, measured
from kneetune.data.exams import PLANES
from kneetune.data.framing import Framing
from kneetune.data.views import Views, store_view
from kneetune.search.config.schema import Config
from kneetune.search.planning.cohort import load_cohort

SETS = [(1250, 256), (1250, 64), (12500, 64)]  # exams, and pixels a side


def generate(root, exams, size, slices=None):
    random = np.random.default_rng(0)
    noise = random.integers(200, size=(61, size, size), dtype=np.uint8)
    for split, numbers in (("train", range(exams * 9 // 10)), ("valid", range(exams * 9 // 10, exams))):
        for plane in PLANES:
            (root / split / plane).mkdir(parents=True)
            for number in numbers:
                noise[0, 0] = random.integers(200, size=size)  # no two stacks alike
                count = slices or round(random.triangular(17, 20, 61))
                np.save(root / split / plane / f"{number:05d}.npy", noise[:count])
        (root / f"{split}-acl.csv").write_text("".join(f"{number:05d},{number % 5 == 0:d}\n" for number in numbers))
    os.sync()


def open_data(root, size):
    """Check, split, cache and map every plane."""
    # A search imports this late, and imports are not timed.
    importlib.import_module("kneetune.kinds.classification.cohort")

    def work():
        cohort = load_cohort(Config(data=str(root)))
        Views([store_view(cohort.exams, cohort.survey[plane], plane, Framing(image_size=size)) for plane in PLANES])

    return measured(work)


def main():
    for exams, size in SETS:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder) / "data"
            generate(root, exams, size)
            os.environ["KNEETUNE_CACHE"] = str(Path(folder) / "cache")
            (first, memory), (again, _) = (apart(open_data, root, size) for _ in range(2))
            stored = sum(file.stat().st_size for file in root.rglob("*.npy"))
        print(
            f"{exams:6} exams × 3 planes, {size:3} px, {stored / 1e9:.1f} GB: prepared in {first:.1f} s "
            f"with {memory * 1000:.0f} MB of private memory; reopened in {again:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
