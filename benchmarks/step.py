"""One training step on MRNet-sized exams: kneetune's loop against a plain float32, three-channel one. No Ray.

Each side runs in a process of its own, in turns, so that neither inherits the other's allocator settings.
"""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import joblib
import numpy as np
import timm
import torch

from trainables.classification import weighted_loss
from trainables.data.batches import Batch
from trainables.device import Device, configure_process
from trainables.learner import Learner
from trainables.loop import train_one_epoch
from trainables.settings import Settings

SLICES = (24, 30, 36, 27, 33)  # MRNet's mean is about 30
SIZE = 256
ROUNDS = 3


def plain_epoch():
    device = Device.find().kind
    model = timm.create_model("resnet18", num_classes=1).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, weight_decay=0.1)

    def epoch(exams):
        for exam in exams:
            images = (torch.from_numpy(exam).to(device).float() / 255 - 0.449) / 0.226
            logit = model(torch.stack([images] * 3, dim=1)).max()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logit, torch.ones((), device=device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()

    return epoch


def kneetune_epoch(precision):
    configure_process(joblib.cpu_count())
    device = Device.find(precision)
    learner = Learner(Settings(image_size=SIZE), 1, 1, None, device)

    def epoch(exams):
        batches = ((Batch.of([exam[:, None]]), np.ones((1, 2, 1), np.float32)) for exam in exams)
        train_one_epoch(learner, batches, weighted_loss, len(exams))

    return epoch


def seconds_a_step(side):
    torch.set_num_threads(joblib.cpu_count())
    epoch = plain_epoch() if side == "plain" else kneetune_epoch(side)
    exams = [np.random.default_rng(0).integers(256, size=(count, SIZE, SIZE), dtype=np.uint8) for count in SLICES]
    epoch(exams)  # every shape once, to warm up
    exams *= 20 if torch.cuda.is_available() else 1
    started = time.perf_counter()
    epoch(exams)
    return (time.perf_counter() - started) / len(exams)


def main():
    sides = {"plain": "plain float32, three channels", "auto": f"kneetune ({Device.find()})"}
    if Device.find() != Device.find("float32"):
        sides["float32"] = "kneetune, mixed precision off"
    times = {side: [] for side in sides}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for _ in range(ROUNDS):
            for side in sides:
                times[side].append(pool.submit(seconds_a_step, side).result())
    print(f"ResNet18, {np.mean(SLICES):.0f} slices of {SIZE} px, {joblib.cpu_count()} cores, median of {ROUNDS}")
    for side, name in sides.items():
        median = statistics.median(times[side])
        print(f"  {name:34}{median:7.3f} s a step  {statistics.median(times['plain']) / median:.2f}×")


if __name__ == "__main__":
    main()
