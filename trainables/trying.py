"""Short trainings on noise, which show whether a device computes what a CPU does in float32."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from kneetune.kinds import FAMILIES
from kneetune.trainables.device import Device, to_cpu
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.probe import Workload
from kneetune.trainables.results import STATE
from kneetune.trainables.settings import Settings

STEPS = 8
IMAGES = 12  # in a batch. That is no power of two, so a grouped convolution on a GPU has its batch filled
SMALL: dict[str, Any] = {"backbone": "test_resnet", "unet_depth": 3, "unet_width": 8, "image_size": 64}
RATES = {"adamw": 1e-4, "adam": 1e-4, "rmsprop": 1e-4, "sgd": 1e-3}
OTHER_BACKBONES = ("test_efficientnet", "test_convnext", "test_vit")  # tiny ones, with the layers of the portfolio's

# Half precision blurs small gradients, and the float16 scaler may skip the first steps. A fault goes far beyond that.
LOSS_TOLERANCE = 0.05  # of the CPU's loss
LEAST_AGREEMENT = 0.5
DISTANCES = (0.3, 2)


@dataclass(frozen=True)
class Comparison:
    """This holds how a training on a device has differed from the same on a CPU in float32."""

    loss_gap: float  # as a share of the CPU's mean loss
    agreement: float  # the cosine between the two changes of the weights
    distance: float  # the length of the device's change, as a multiple of the CPU's

    @property
    def is_sound(self) -> bool:
        shortest, longest = DISTANCES
        moves_alike = self.agreement >= LEAST_AGREEMENT and shortest <= self.distance <= longest
        return moves_alike and self.loss_gap <= LOSS_TOLERANCE


def small_workloads() -> list[Workload]:
    """Return each family's network under each optimizer, and then the other kinds of backbone under one."""
    recipes = [(family, {"optimizer": name}) for family in FAMILIES.values() for name in RATES]
    for family in FAMILIES.values():
        if Settings.model_validate({"network": family.network}).applies("backbone"):
            recipes += [(family, {"optimizer": "adamw", "backbone": name}) for name in OTHER_BACKBONES]
    workloads = []
    for family, recipe in recipes:
        fixed = {"network": family.network, "lr": RATES[recipe["optimizer"]], "schedule": "constant"}
        settings = Settings.model_validate(SMALL | fixed | recipe)
        workloads.append(Workload(settings, 2, 1, IMAGES, IMAGES, IMAGES, family.name))
    return workloads


def compare_with_cpu(work: Workload, device: Device) -> Comparison:
    """Train the same start on the same batch, on the device and on a CPU."""
    losses, changes = [], []
    for own in (Device("cpu", torch.float32), device):
        learner = _new_learner(work, own)
        before = _weights(learner)
        losses.append(_train(work, learner))
        changes.append(_weights(learner) - before)
    expected, found = changes
    return Comparison(
        loss_gap=abs(losses[1] / losses[0] - 1) if math.isfinite(losses[1]) else math.inf,
        agreement=float(torch.cosine_similarity(expected, found, dim=0)),
        distance=float(found.norm() / expected.norm()),
    )


class Interruption:
    """This is a short training that is saved halfway."""

    def __init__(self, work: Workload, device: Device) -> None:
        self.work = work
        self.learner = _new_learner(work, device)
        _train(work, self.learner)

    def save(self, folder: Path) -> None:
        torch.save(to_cpu(self.learner.state_dict()), folder / STATE)

    def resumes_exactly(self, folder: Path) -> bool:
        """Train on, both here and from what was saved in this folder, and tell whether the weights are the same."""
        resumed = _new_learner(self.work, self.learner.device)
        resumed.load_state_dict(torch.load(folder / STATE, weights_only=True))
        for learner in (self.learner, resumed):
            _train(self.work, learner)
        return torch.equal(_weights(self.learner), _weights(resumed))


def _new_learner(work: Workload, device: Device) -> Learner:
    torch.manual_seed(0)
    return Learner(work.build(), device)


def _train(work: Workload, learner: Learner) -> float:
    targets = work.training.made_up_targets(work.settings, work.outputs, IMAGES)
    return train_one_epoch(learner, [(work.batch(IMAGES), targets)] * STEPS, work.training.loss, STEPS)


def _weights(learner: Learner) -> torch.Tensor:
    return torch.cat([weight.detach().cpu().flatten() for weight in learner.network.parameters()])
