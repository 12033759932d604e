"""A challenge's DICOM export of 4,400 exams, with 12 soft findings and 6 series with gaps, from `check` to a plan.

The plan must have 6 cells, and four times the exams may take at most six times as long to check. The series are tiny.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import KNEETUNE, whole_process
from tests.challenge import FINDINGS, SERIES, write_challenge

EXAMS = 4400
MOST_SLOWDOWN = 6  # for four times the exams; a quadratic step would give 16


def check(folder, exams):
    """Write an export and check it. Return the draft, and the seconds that `check` took."""
    root = write_challenge(folder / f"export-{exams}", range(exams))
    out = folder / f"check-{exams}"
    ran = whole_process([KNEETUNE, "check", f"data={root}", f"out={out}"])
    print(f"{exams} exams were checked in {ran.seconds:.0f} s with {ran.gigabytes:.1f} GB", flush=True)
    return out / "manifest.csv", ran.seconds


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["KNEETUNE_CACHE"] = str(folder / "cache")
        _, seconds_for_a_quarter = check(folder, EXAMS // 4)
        manifest, seconds = check(folder, EXAMS)
        draft = pd.read_csv(manifest)
        keys = ["space=joint", f"data={manifest}", f"out={folder / 'run'}", "cluster=none", "dry_run=true"]
        plan = "".join(line for _, line in whole_process([KNEETUNE, "search", *keys]).lines)
    print(plan)

    expected_columns = ["id", "patient", "side", *SERIES, *map(str.lower, FINDINGS), "note"]
    outcomes = {
        "the draft has every exam, series and finding": len(draft) == EXAMS and list(draft) == expected_columns,
        "the plan has a cell for each series": re.search(rf"\b{len(SERIES)} cells", plan),
        "checking grows linearly": seconds < MOST_SLOWDOWN * seconds_for_a_quarter,
    }
    for claim, holds in outcomes.items():
        print(f"{'ok' if holds else 'FAILED'}: {claim}")
    sys.exit(not all(outcomes.values()))


if __name__ == "__main__":
    main()
