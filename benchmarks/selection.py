"""`kneetune select` on a run of MRNet's full size: 189 finished trials of 20 epochs, and 226 tuning exams."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import expit

from tests.made_up import MadeUpRun, noise

EXAMS = 2 * 226  # half are test exams
PREVALENCE = {"abnormal": 0.81, "acl": 0.18, "meniscus": 0.35}


def main():
    random = np.random.default_rng(0)
    labels = {task: (random.random(EXAMS) < share).astype(float) for task, share in PREVALENCE.items()}

    def outputs(spec, epoch):
        return expit(labels[spec.cell.task] + noise(spec, epoch, EXAMS))

    with tempfile.TemporaryDirectory() as folder:
        planes, values = ["axial", "coronal", "sagittal"], [step / 20 for step in range(21)]
        run = MadeUpRun(Path(folder), labels, planes, "augment_p", values, outputs, epochs=20).finish()
        times = []
        for _ in range(3):
            started = time.perf_counter()
            subprocess.run([Path(sys.executable).with_name("kneetune"), "select", run], check=True, capture_output=True)
            times.append(time.perf_counter() - started)
    print(f"select, 189 trials × 20 epochs, 1,000 resamples, whole process: {np.median(times):.1f} s (median of 3)")


if __name__ == "__main__":
    main()
