"""How many trials run at once, and what each one gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import joblib
import psutil
import torch

from kneetune.errors import UserError
from kneetune.search.config.schema import Resources

PROCESS_MEMORY = 2**30  # bytes of a worker with torch loaded
USABLE_MEMORY = 0.75  # the share of a machine's that trials may take
MAX_GPU_THREADS = 4  # one thread feeds a GPU; more would only idle
MAX_PER_GPU = 8  # trials; beyond that they only queue for the card
GPU_STEPS = 10_000  # Ray counts a GPU in ten-thousandths


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    memory: float  # bytes; infinite where a node that is not yet launched does not say

    @classmethod
    def this(cls) -> "Machine":
        return cls(joblib.cpu_count(), torch.cuda.device_count(), psutil.virtual_memory().total)

    def room(self, cpus: int, gpus: float, memory: int) -> int:
        """Return how many trials it holds that each take so much. Lack of memory never keeps out the first."""
        limits = [self.cpus // cpus, max(1, USABLE_MEMORY * self.memory / (memory + PROCESS_MEMORY))]
        if gpus:
            limits.append(self.gpus * int(1 / gpus + 1e-9))
        return int(min(limits))


@dataclass(frozen=True)
class Share:
    """What each trial gets, and how many run at once."""

    cpus: int
    gpus: float
    slots: int  # trials at once
    memory: int = 0  # bytes of a trial's host memory

    @property
    def sharers(self) -> int:
        """How many trials run on one GPU at once."""
        return max(1, min(self.slots, int(1 / self.gpus + 1e-9))) if self.gpus else 1

    def room(self, machines: Sequence[Machine]) -> int:
        """Return how many such trials these machines hold."""
        return sum(machine.room(self.cpus, self.gpus, self.memory) for machine in machines)


def share_out(
    machines: Sequence[Machine], wanted: Resources, trials: int, memory: int, gpu_need: float = 1, waiting: int = 0
) -> Share:
    """Share machines among so many trials, keeping to whatever the user has set.

    `memory` is a trial's bytes if it trains on a CPU, and `gpu_need` the share of a card's memory that it takes.
    `waiting` is its bytes of host memory beside a GPU: its best weights, and the folds that wait for their turn.
    On CPUs, many one-thread trials beat few wide ones, so trials get more threads only where cores would be idle.
    """
    least_cpus = wanted.cpus or 1
    usable = _usable(machines, wanted)
    gpus = wanted.gpus or 0.0
    cards = sum(machine.gpus for machine in machines)
    if wanted.gpus is None and cards:
        gpus = _gpu_share(usable, least_cpus, math.ceil(trials / cards), gpu_need)
    host_memory = waiting if gpus else memory

    rooms = [machine.room(least_cpus, gpus, host_memory) for machine in usable]
    filled = min(1, trials / sum(rooms))  # the share of that room which the trials take
    spare_cpus = min(machine.cpus // math.ceil(room * filled) for machine, room in zip(usable, rooms, strict=True))
    if gpus:
        spare_cpus = min(spare_cpus, MAX_GPU_THREADS)
    return Share(cpus=wanted.cpus or spare_cpus, gpus=gpus, slots=min(sum(rooms), trials), memory=host_memory)


def _usable(machines: Sequence[Machine], wanted: Resources) -> list[Machine]:
    """Return the machines that can run a trial: those with GPUs, if any has one and GPUs are not turned off."""
    with_gpus = [machine for machine in machines if machine.gpus]
    if wanted.gpus and not with_gpus:
        raise UserError(f"resources.gpus: {wanted.gpus:g} a trial was asked for, but no GPU is found")
    candidates = with_gpus if with_gpus and wanted.gpus != 0 else machines
    least_cpus = wanted.cpus or 1
    most_cpus = max((machine.cpus for machine in candidates), default=0)
    if least_cpus > most_cpus:
        raise UserError(f"resources.cpus: {least_cpus} a trial was asked for, but the largest machine has {most_cpus}")
    return [machine for machine in candidates if machine.cpus >= least_cpus]


def _gpu_share(machines: Sequence[Machine], cpus: int, trials_a_card: int, gpu_need: float) -> float:
    """Return a trial's share of a card, which takes as many trials as its memory holds and its CPUs can feed."""
    by_memory = int(1 / max(gpu_need, 1 / MAX_PER_GPU))
    by_cpus = max(machine.cpus // cpus // machine.gpus for machine in machines)
    sharers = max(1, min(by_memory, by_cpus, trials_a_card))
    return math.floor(GPU_STEPS / sharers) / GPU_STEPS
