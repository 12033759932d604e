"""One network on the device, with all that trains it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device
from kneetune.trainables.forward import run_pixels
from kneetune.trainables.graphs import Graphs
from kneetune.trainables.models.network import Network
from kneetune.trainables.optimizers import load_optimizer_state, make_optimizer, optimizer_state, set_rate
from kneetune.trainables.settings import Settings
from kneetune.trainables.weights import Weights

Loss = Callable[[Settings, torch.Tensor, torch.Tensor], torch.Tensor]  # of a batch's outputs and targets


class Learner:
    """A learner holds a network, its optimizer, its moving average, and the tuning losses that set its rate."""

    def __init__(self, network: Network, device: Device) -> None:
        self.settings = network.settings
        self.device = device
        self.network = device.place(network)
        self.optimizer = make_optimizer(network, self.settings)
        self.scaler = device.scaler()
        self.tuning_losses: list[float] = []  # one for each finished epoch
        # The network that is scored and exported: a moving average of the one that trains, or else that one itself.
        self.scored = copy.deepcopy(network) if self.settings.weight_averaging else network
        self._trained_tensors = _float_tensors(network)
        self._scored_tensors = _float_tensors(self.scored)
        self.graphs: Graphs | None = None  # on a GPU
        self._trains: list[bool] = []  # for each weight, as it was when the graphs were begun

    def begin_epoch(self) -> None:
        """Get ready for the next epoch, in which other weights may train."""
        self.network.begin_epoch(len(self.tuning_losses) + 1)
        trains = [weight.requires_grad for weight in self.network.parameters()]
        if self.device.replays and trains != self._trains:
            self.graphs = Graphs(self.network)
            self._trains = trains

    def backward(self, batch: Batch, targets: np.ndarray, loss_of: Loss) -> torch.Tensor:
        """Leave the gradient of a batch's loss on the weights. Return that loss, which holds until the next call."""

        def work(pixels: torch.Tensor, wanted: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
            loss = loss_of(self.settings, run_pixels(self.network, pixels, batch.counts, self.device), wanted)
            loss.backward(scale)
            return loss.detach()

        scale = self.scaler.scale(torch.ones((), device=self.device.kind))
        inputs = [self.device.send(batch.pixels), self.device.send(targets), scale]
        if self.graphs and len(set(batch.counts)) > 1:  # so uneven a batch is seldom seen again
            self.graphs.give_up()
        return self.graphs.run(work, inputs) if self.graphs else work(*inputs)

    def update(self, rate: float) -> None:
        """Take one step down the gradient that `backward` has left."""
        set_rate(self.optimizer, rate)
        with self.device.stepping():
            self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def update_average(self, steps_done: int, steps_an_epoch: int) -> None:
        """Move the average towards the weights. Early on it spans a tenth of the steps, so the start soon fades."""
        if self.settings.weight_averaging:
            span = min(self.settings.weight_averaging * steps_an_epoch, 1 + steps_done / 10)
            move = get_ema_multi_avg_fn(decay=max(0, 1 - 1 / span))
            move(self._scored_tensors, self._trained_tensors, None)

    def state_dict(self) -> dict[str, Any]:
        """Return all that training needs to go on. The tensors are not copies."""
        state = {
            "model": self.network.state_dict(),
            "optimizer": optimizer_state(self.optimizer),
            "scaler": self.scaler.state_dict(),
            "tuning_losses": self.tuning_losses,
        }
        if self.settings.weight_averaging:
            state["scored"] = self.scored.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["model"])
        if self.settings.weight_averaging:
            self.scored.load_state_dict(state["scored"])
        load_optimizer_state(self.optimizer, state["optimizer"])
        self.scaler = self.device.scaler()
        if state["scaler"]:  # it is empty if the device that saved it did not train in float16
            self.scaler.load_state_dict(state["scaler"])
        self.tuning_losses = list(state["tuning_losses"])


def scored_weights(state: dict[str, Any]) -> Weights:
    """Return the weights that are scored and exported, out of a learner's state."""
    return state.get("scored", state["model"])


def _float_tensors(network: nn.Module) -> list[torch.Tensor]:
    """Return a network's weights and BatchNorm statistics, without its counters."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
