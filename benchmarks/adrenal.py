"""The full augmentation grid on real data: 21 values of p on three planes of AdrenalMNIST3D."""

import json
import os
import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).resolve().parents[1] / "search" / "run.py"
OUT = Path("runs/acceptance-adrenal")
# The gland fills only the middle of its 64³ volume. A small pretrained network leaves time for folds, which the
# declared tuning split (22 positives) is too small to choose without.
RECIPE = """
    trial.backbone=test_resnet.r160_in1k trial.pooling=feature_max
    trial.centre_slices=40 trial.slices=5 trial.centre_crop=0.75 trial.image_size=48
    trial.epochs=6 trial.batch_size=16 trial.lr=1e-2 trial.weight_decay=0 trial.schedule=cosine trial.warmup_steps=40
    folds=4 asha.first_rung=1 asha.factor=3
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
