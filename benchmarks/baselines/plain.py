"""The papers' loop: float32, three channels, each exam read and augmented as it is asked for.

A job is a dict, as `benchmarks.jobs` writes it. Crops are drawn for a whole batch and not resized back, so that this
loop saves the same pixels as kneetune does.
"""

import random
from pathlib import Path

import albumentations as A
import numpy as np
import pandas as pd
import timm
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Exams(torch.utils.data.Dataset):
    def __init__(self, job, split, p=0.0):
        table = pd.read_csv(job["data"]).query("split == @split")
        self.files = [Path(job["data"]).parent / name for name in table[job["plane"]]]
        self.labels, self.p = table["label"].to_numpy(np.float32), p
        self.policy, self.crop = policy(job["trial"], p)

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.policy(images=np.load(self.files[index])[..., None])["images"], self.labels[index]

    def collate(self, items):
        stacks, labels = zip(*items, strict=True)
        if self.crop and random.random() < self.p:
            stacks = [self.crop(images=stack)["images"] for stack in stacks]
        images = (torch.from_numpy(np.stack(stacks)[..., 0]).float() / 255 - 0.449) / 0.226
        return torch.stack([images] * 3, dim=2), torch.tensor(labels)


def policy(trial, p):
    if trial.get("augmentation") == "geometric":
        shift = dict.fromkeys("xy", (-25 / 224, 25 / 224))
        return A.Compose([A.Affine(rotate=(-25, 25), translate_percent=shift, p=1), A.HorizontalFlip()], p=p), None
    side = round(trial["image_size"] * 150 / 256)
    tones = [A.RandomBrightnessContrast(0, 0.2), A.RandomGamma(), A.RandomBrightnessContrast(0.2, 0)]
    filters = [A.CLAHE(clip_limit=2), A.Sharpen(), A.Emboss(), A.RandomBrightnessContrast()]
    stages = A.Compose([A.HorizontalFlip(p=p), A.OneOf(tones, p=p), A.OneOf(filters, p=p)])
    return stages, A.Compose([A.OneOf([A.CenterCrop(side, side), A.RandomCrop(side, side)], p=1)])


class Network(nn.Module):
    def __init__(self, trial):
        super().__init__()
        weights = {"pretrained": True, "pretrained_cfg_overlay": {"file": trial["pretrained"]}}
        self.backbone = timm.create_model(trial["backbone"], num_classes=0, **weights if trial["pretrained"] else {})
        width = self.backbone.num_features
        self.head = nn.Linear(width, 1)
        if trial.get("head") == "mlp":
            hidden = nn.Linear(width, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()
            self.head = nn.Sequential(*hidden, nn.Dropout(0.1), nn.Linear(1024, 1))

    def forward(self, exams):
        return self.head(self.backbone(exams.flatten(0, 1))).view(len(exams), -1).amax(dim=1)


class Training:
    def __init__(self, job, p):
        self.job, trial = job, job["trial"]
        self.model = Network(trial).to(DEVICE)
        self.exams, self.frozen = Exams(job, "train", p), []
        self.tuning = Exams(job, "tuning")
        positives = self.exams.labels.sum()
        self.loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor((len(self.exams) - positives) / positives))
        kind = torch.optim.RMSprop if trial["optimizer"] == "rmsprop" else torch.optim.Adam
        self.optimizer = kind(self.model.parameters(), trial["lr"], weight_decay=trial["weight_decay"])
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.3, patience=3)

    def epoch(self):
        """Train, validate, and return the tuning AUC."""
        self.model.train()
        for module in self.frozen:
            module.eval()
        for images, labels in self._loader(self.exams, shuffle=True):
            self.optimizer.zero_grad()
            self.loss(self.logits(images), labels.to(DEVICE, non_blocking=True)).backward()
            self.optimizer.step()
        logits, labels = self.predict("tuning")
        self.plateau.step(self.loss(logits, labels))
        return roc_auc_score(labels, logits)

    @torch.no_grad()
    def predict(self, split):
        self.model.eval()
        exams = self.tuning if split == "tuning" else Exams(self.job, split)
        logits = [self.logits(images) for images, _ in self._loader(exams, shuffle=False)]
        return torch.cat(logits).cpu(), torch.from_numpy(exams.labels)

    def logits(self, images):
        return self.model(images.to(DEVICE))

    def _loader(self, exams, shuffle):
        """Without loader processes: on a CPU, training already uses every core."""
        return torch.utils.data.DataLoader(exams, self.job["trial"]["batch_size"], shuffle, collate_fn=exams.collate)
