"""Baseline C: Ray Tune with Optuna and ASHA on radiographs, as a practised user writes it.

python -m benchmarks.baselines.optuna_tune EXAMS.csv HOLDOUT.csv SECONDS SEED OUT

It searches the `joint` space of kneetune 0.3.0, starting from that space's default, and has mixed precision where the
hardware does, channels-last weights, fused optimizers, reused actors, and images in memory. Its trials have the 10
epochs that kneetune 0.3.0 fitted to this job. It borrows Ray's start from kneetune, and its choice of precision
and of ways to convolve on a CPU, so that those account for no part of a difference.

`result.json` has the hold-out AUC of each checkpoint that led on the tuning split, with the second at which it did.
Scoring the hold-out is not part of that time.
"""

import json
import math
import sys
import time
from pathlib import Path

import albumentations as A
import cv2
import joblib
import numpy as np
import pandas as pd
import psutil
import timm
import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from benchmarks.baselines.plain import DEVICE, policy
from kneetune.search.execution.cluster.embedded import embedded_ray
from kneetune.search.execution.resources import Machine
from kneetune.trainables.device import Device

EPOCHS, FIRST_RUNG, BATCH, WARMUP = 10, 3, 16, 50
FROZEN = {  # the prefixes of the weights of the first block, and of the second
    "resnet": [("conv1", "bn1", "layer1"), ("layer2",)],
    "efficientnet": [("conv_stem", "bn1", "blocks.0"), ("blocks.1", "blocks.2")],
}
DEFAULT = {
    "backbone": "resnet18.tv_in1k", "optimizer": "adamw", "adamw_lr": 6e-4, "adamw_decay": 0.05, "image_size": 128,
    "head_lr_factor": 3, "augmentation": "geometric", "augment_p": 0.8, "frozen": 0, "averaging": True,
}  # fmt: skip


def space(trial):
    trial.suggest_categorical("backbone", ["resnet18.tv_in1k", "resnet34.tv_in1k", "efficientnet_b0.ra_in1k"])
    if trial.suggest_categorical("optimizer", ["adamw", "sgd"]) == "adamw":
        trial.suggest_float("adamw_lr", 1e-4, 3e-3, log=True)
        trial.suggest_float("adamw_decay", 1e-3, 0.3, log=True)
    else:
        trial.suggest_float("sgd_lr", 1e-3, 5e-2, log=True)
        trial.suggest_float("sgd_decay", 1e-5, 1e-3, log=True)
    trial.suggest_categorical("image_size", [128, 192])
    trial.suggest_categorical("head_lr_factor", [1, 3, 10])
    trial.suggest_categorical("augmentation", ["geometric", "full"])
    trial.suggest_float("augment_p", 0.3, 1)
    trial.suggest_categorical("frozen", [0, 1, 2])
    trial.suggest_categorical("averaging", [True, False])


def read(file, size, split=None):
    table = pd.read_csv(file)
    table = table[table["split"] == split] if split else table
    images = [cv2.imread(str(Path(file).parent / name), cv2.IMREAD_GRAYSCALE) for name in table["coronal"]]
    return np.stack([cv2.resize(image, (size, size)) for image in images]), table["oa"].to_numpy(np.float32)


def network(config, pretrained):
    model = timm.create_model(config["backbone"], pretrained=pretrained, num_classes=1)
    return model.to(DEVICE, memory_format=torch.channels_last)


def logits(model, images):
    pixels = (torch.from_numpy(images).to(DEVICE)[:, None].float() / 255 - 0.449) / 0.226
    with Device.find().autocast():
        return model(pixels.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)).float()[:, 0]


@torch.no_grad()
def auc(model, images, labels):
    model.eval()
    batches = np.array_split(images, math.ceil(len(images) / 64))
    scores = [logits(model, batch) + logits(model, batch[..., ::-1].copy()) for batch in batches]
    return roc_auc_score(labels, torch.cat(scores).nan_to_num().cpu())


def optimizer_of(model, config):
    head = list(model.get_classifier().parameters())
    body = [weight for weight in model.parameters() if weight.requires_grad and all(weight is not h for h in head)]
    name = config["optimizer"]
    rate, decay = config[f"{name}_lr"], config[f"{name}_decay"]
    groups = [{"params": body}, {"params": head, "lr": rate * config["head_lr_factor"]}]
    if name == "sgd":
        return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=decay, fused=True)
    return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)


def train(config, data, seed, out):
    from ray import tune

    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    (images, labels), tuning = (read(data, config["image_size"], split) for split in ("train", "tuning"))
    stages, crop = policy(config, config["augment_p"])
    model = network(config, pretrained=True)
    blocks = next(blocks for family, blocks in FROZEN.items() if config["backbone"].startswith(family))
    prefixes = sum(blocks[: config["frozen"]], ())
    frozen = [module.requires_grad_(False) for name, module in model.named_modules() if name in prefixes]

    steps = len(images) // BATCH
    optimizer = optimizer_of(model, config)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: warm_cosine(step, steps * EPOCHS))
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / steps), use_buffers=True)
    scored = average.module if config["averaging"] else model
    positive_weight = torch.tensor(1 / labels.mean() - 1, device=DEVICE)
    for epoch in range(EPOCHS):
        model.train()
        for module in frozen:
            module.eval()
        for rows in np.array_split(random.permutation(len(images)), steps):
            transform = A.Sequential([stages, crop], p=1) if crop and random.random() < config["augment_p"] else stages
            batch = np.stack([transform(image=image)["image"] for image in images[rows]])
            wanted = torch.from_numpy(labels[rows]).to(DEVICE)
            optimizer.zero_grad()
            loss = functional.binary_cross_entropy_with_logits(logits(model, batch), wanted, pos_weight=positive_weight)
            loss.backward()
            optimizer.step()
            schedule.step()
            if config["averaging"]:
                average.update_parameters(model)
        file = out / f"{tune.get_context().get_trial_id()}-{epoch}.pt"
        score = auc(scored, *tuning)
        torch.save(scored.state_dict(), file)
        with (out / "epochs.jsonl").open("a") as log:  # Tune's own logs are off in the Ray that kneetune starts
            print(json.dumps({"auc": score, "file": str(file), "at": time.time(), "config": config}), file=log)
        tune.report({"auc": score})


def warm_cosine(step, steps):
    return (step + 1) / WARMUP if step < WARMUP else (1 + math.cos(math.pi * (step - WARMUP) / (steps - WARMUP))) / 2


def search(data, seconds, seed, out):
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    trainable = tune.with_parameters(train, data=data, seed=seed, out=out)
    config = tune.TuneConfig(
        metric="auc",
        mode="max",
        search_alg=OptunaSearch(space, metric="auc", mode="max", points_to_evaluate=[DEFAULT], seed=seed),
        scheduler=tune.schedulers.ASHAScheduler(max_t=EPOCHS, grace_period=FIRST_RUNG, reduction_factor=3),
        num_samples=-1,
        time_budget_s=seconds,
        reuse_actors=True,
    )
    resources = {"cpu": 1, "gpu": int(DEVICE == "cuda")}
    run = tune.RunConfig(storage_path=str(out), verbose=0)
    return tune.Tuner(tune.with_resources(trainable, resources), tune_config=config, run_config=run).fit()


def main(data, holdout, seconds, seed, out):
    started = psutil.Process().create_time()
    with embedded_ray(Machine.this()):
        results = search(data, seconds, seed, out)
    assert not results.errors, results.errors
    epochs = [json.loads(line) for line in (out / "epochs.jsonl").read_text().splitlines()]

    torch.set_num_threads(joblib.cpu_count())
    best, leaders = 0, []
    for row in epochs:
        if row["auc"] > best:
            best, config = row["auc"], row["config"]
            model = network(config, pretrained=False)
            model.load_state_dict(torch.load(row["file"]))
            leaders.append({"seconds": row["at"] - started, "auc": auc(model, *read(holdout, config["image_size"]))})
    for file in out.glob("*.pt"):
        file.unlink()
    (out / "result.json").write_text(json.dumps({"trials": len(results), "epochs": len(epochs), "points": leaders}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]).absolute())
