"""Baseline A: one full trial after another, on all cores, keeping each one's best epoch.

python -m benchmarks.baselines.serial JOB.json OUT
"""

import json
import sys
import time
from pathlib import Path

import torch

from benchmarks.baselines.plain import Training


def freeze(training, depth):
    """Of a DenseNet, B1 is the stem with the first dense block, and B5 the head."""
    layers = list(training.model.backbone.features)
    training.frozen = layers[: (0, 5, 7, 9, len(layers))[int(depth[1]) - 1]]
    training.model.requires_grad_(True)
    for layer in training.frozen:
        layer.requires_grad_(False)


def train(job, values, out):
    trial = job["trial"] | values
    training, best = Training(job, trial["augment_p"]), -1
    for epoch in range(trial["epochs"]):
        if "depth" in job["vary"]:
            freeze(training, "B5" if epoch < trial["frozen_share"] * trial["epochs"] else trial["depth"])
        if (auc := training.epoch()) > best:
            best = auc
            torch.save(training.model.state_dict(), out / "best.pt")


def main(job, out):
    """A grid of `augment_p` is cut to its ends and middle: a trial's time falls in a line as more batches are crops."""
    (name, grid), times = next(iter(job["vary"].items())), []
    for value in [grid[0], grid[len(grid) // 2], grid[-1]] if name == "augment_p" else grid:
        started = time.perf_counter()
        train(job, {name: value}, out)
        times.append(time.perf_counter() - started)
    skipped = len(grid) - len(times)
    result = {"epochs": len(grid) * job["trial"]["epochs"], "extrapolated": skipped * sum(times) / len(times)}
    (out / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
