"""The full augmentation grid on real data: 21 values of p on three planes of AdrenalMNIST3D."""

import json
import os
import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).resolve().parents[1] / "search" / "run.py"
OUT = Path("runs/acceptance-adrenal")
# Chosen on exams of the train and tuning splits. The gland fills only the middle of its 64³ volume.
RECIPE = """
    trial.centre_slices=30 trial.slices=6 trial.centre_crop=0.6 trial.image_size=32 trial.pooling=feature_max
    trial.epochs=6 trial.batch_size=16 trial.lr=5e-4 trial.weight_decay=0 trial.schedule=cosine trial.warmup_steps=40
    asha.first_rung=1 asha.factor=3
"""


def main():
    data = Path(os.environ.get("KNEETUNE_TEST_DATA", "")) / "adrenalmnist3d_64.npz"
    if not data.is_file():
        sys.exit("Set KNEETUNE_TEST_DATA to a folder that holds adrenalmnist3d_64.npz.")
    subprocess.run(
        [sys.executable, RUN, "space=augmentation", f"data={data}", f"out={OUT}", *RECIPE.split()], check=True
    )
    summary = json.loads((OUT / "summary.json").read_text())
    test, effort = summary["tasks"]["label"]["test"], summary["search"]
    share = effort["epochs_run"] / effort["epochs_without_stopping"]
    checks = {
        f"63 trials: {sum(effort['trials'].values())}": sum(effort["trials"].values()) == 63,
        f"at least 250 test exams: {test['exams']}": test["exams"] >= 250,
        f"test AUC at least 0.85: {test['auc']:.3f}": test["auc"] >= 0.85,
        f"at most half of the grid's epochs: {share:.0%}": share <= 0.5,
    }
    for check, passed in checks.items():
        print(f"{'ok' if passed else 'FAILED':8}{check}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
