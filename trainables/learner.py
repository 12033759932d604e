"""One network with all that trains it, on the device."""

import copy
from typing import Any

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from kneetune.trainables.device import Device
from kneetune.trainables.models.backbones import load_weights
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.models.unet import UNet
from kneetune.trainables.optimizers import make_optimizer
from kneetune.trainables.settings import Settings


def build_network(settings: Settings, outputs: int, planes: int) -> MRNet | UNet:
    """`outputs` counts a classifier's tasks, or a segmenter's labels and its background."""
    return UNet(settings, outputs) if settings.segments else MRNet(settings, outputs, planes)


class Learner:
    def __init__(self, settings: Settings, outputs: int, planes: int, weights: str | None, device: Device) -> None:
        self.settings, self.device = settings, device
        model = build_network(settings, outputs, planes)
        if weights and isinstance(model, MRNet):
            load_weights(model.backbone, weights)
        self.model = device.place(model)
        # On a CPU, the fused optimizers make a needless copy of every gradient that is not in the default layout.
        flat = {name: _flat(weight) for name, weight in model.named_parameters()}
        self._stepped = list(zip(model.parameters(), flat.values(), strict=True))
        self.optimizer = make_optimizer(flat, settings)
        self.scaler = device.scaler()
        self.tuning_losses: list[float] = []
        self.scored: nn.Module = copy.deepcopy(model) if settings.weight_averaging else model  # and exported
        self._averaged = [_floats(self.scored), _floats(model)]

    def begin_epoch(self, epoch: int) -> None:
        if isinstance(self.model, MRNet):
            self.model.unfreeze("B5" if epoch <= self.settings.frozen_epochs else self.settings.depth)
        self.model.train()

    def update(self, loss: torch.Tensor, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group.get("factor", 1)
        self.scaler.scale(loss).backward()
        for weight, flat in self._stepped:
            flat.grad, weight.grad = None if weight.grad is None else _flat(weight.grad), None
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def average(self, steps_done: int, steps_an_epoch: int) -> None:
        """Early on, the average spans the last tenth of the steps, so that the random start soon fades."""
        if self.scored is not self.model:
            span = min(self.settings.weight_averaging * steps_an_epoch, 1 + steps_done / 10)
            get_ema_multi_avg_fn(max(0, 1 - 1 / span))(*self._averaged, None)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in self._parts} | {"tuning_losses": self.tuning_losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for moments in state["optimizer"]["state"].values():  # 0.2.0 saved them in their weights' shapes
            moments.update({name: _flat(moment) for name, moment in moments.items() if moment.dim() > 1})
        for name in self._parts:
            getattr(self, name).load_state_dict(state[name])
        self.tuning_losses = list(state["tuning_losses"])

    @property
    def _parts(self) -> list[str]:
        return ["model", "optimizer", "scaler", *["scored"] * (self.scored is not self.model)]


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    """A dense tensor's memory, as one row."""
    return tensor.detach().as_strided([tensor.numel()], [1])


def _floats(model: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
