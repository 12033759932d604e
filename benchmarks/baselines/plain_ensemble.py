"""A plain ensemble for a MedMNIST file of volumes: one untuned ResNet18 a plane, joined by a logistic regression.

python -m benchmarks.baselines.plain_ensemble FILE.npz SEED OUT.json

Each network takes the largest of each feature over 8 interpolated slices of 48 px. It trains for 4 epochs of 16 exams
a step, under AdamW with one cycle to 3e-4. The regression is fitted on the file's `val` split, and scored on `test`.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from benchmarks.baselines.plain import DEVICE
from kneetune.trainables.device import Device

SLICES, SIZE, BATCH, EPOCHS, RATE = 8, 48, 16, 4, 3e-4


def stacks(volumes, axis):
    volumes = torch.from_numpy(volumes).movedim(1 + axis, 1)[:, None].float() / 255
    return (functional.adaptive_avg_pool3d(volumes, (SLICES, SIZE, SIZE))[:, 0] - 0.449) / 0.226


def logits(model, exams):
    with Device.find().autocast():
        features = model.forward_head(model.forward_features(exams.flatten(0, 1)[:, None].to(DEVICE)), pre_logits=True)
    return model.fc(features.float().unflatten(0, exams.shape[:2]).amax(dim=1))[:, 0]


def trained(exams, labels):
    model = timm.create_model("resnet18.tv_in1k", pretrained=True, in_chans=1, num_classes=1)
    model.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, EPOCHS * math.ceil(len(exams) / BATCH))
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(exams)).split(BATCH):
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(logits(model, exams[rows]), labels[rows].to(DEVICE)).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def main(file, seed, out):
    torch.manual_seed(seed)
    data = dict(np.load(file))
    labels = {split: data[f"{split}_labels"][:, 0] for split in ("train", "val", "test")}
    outputs = {"val": [], "test": []}
    for axis in range(3):
        model = trained(stacks(data["train_images"], axis), torch.from_numpy(labels["train"]).float())
        with torch.no_grad():
            for split, by_plane in outputs.items():
                batches = stacks(data[f"{split}_images"], axis).split(BATCH)
                by_plane.append(torch.cat([logits(model, batch) for batch in batches]).cpu().numpy())
    joiner = LogisticRegression().fit(np.transpose(outputs["val"]), labels["val"])
    test = joiner.decision_function(np.transpose(outputs["test"]))
    planes = [roc_auc_score(labels["test"], plane) for plane in outputs["test"]]
    out.write_text(json.dumps({"auc": roc_auc_score(labels["test"], test), "planes": planes}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
