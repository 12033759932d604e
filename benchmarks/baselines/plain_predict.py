"""Prediction as a plain timm loop: a ResNet18 for each plane, in float32 on three channels, one exam at a time.

python -m benchmarks.baselines.plain_predict EXAMS.csv

Its weights are random, which makes no difference to its speed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch

PLANES = ("axial", "coronal", "sagittal")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@torch.no_grad()
def main(file):
    networks = {plane: timm.create_model("resnet18", num_classes=1).to(DEVICE).eval() for plane in PLANES}
    for exam in pd.read_csv(file).to_dict("records"):
        for plane, network in networks.items():
            slices = torch.from_numpy(np.load(file.parent / exam[plane])).to(DEVICE)
            images = (slices.float() / 255 - 0.449) / 0.226
            print(exam["id"], plane, network(torch.stack([images] * 3, dim=1)).max().sigmoid().item())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
