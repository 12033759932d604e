"""How many trials run at once, and what each one gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import joblib
import psutil
import torch

from kneetune.errors import UserError
from kneetune.search.config.schema import Resources

PROCESS_MEMORY = 2**30  # a worker with torch loaded
MAX_GPU_THREADS = 4  # one thread feeds a GPU; more would only idle
MAX_PER_GPU = 8  # trials; beyond that they only queue for the card


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    memory: float  # bytes; infinite where a node that is not yet launched does not say

    @classmethod
    def this(cls) -> "Machine":
        return cls(joblib.cpu_count(), torch.cuda.device_count(), psutil.virtual_memory().total)


@dataclass(frozen=True)
class Share:
    cpus: int
    gpus: float
    slots: int  # trials at once
    memory: int = 0  # bytes of a trial's host memory

    def room(self, machines: Sequence[Machine]) -> int:
        """How many such trials these machines hold."""
        return sum(min(m.cpus // self.cpus, _room(m, self.gpus, self.memory)) for m in machines)


def share_out(machines: Sequence[Machine], wanted: Resources, trials: int, memory: int, gpu_need: float = 1) -> Share:
    """On CPUs, many one-thread trials beat few wide ones, so trials get more only where memory runs out first.

    `gpu_need` is the share of a card's memory that a trial takes.
    """
    cards, least = sum(machine.gpus for machine in machines), wanted.cpus or 1
    if wanted.gpus and not cards:
        raise UserError(f"resources.gpus: {wanted.gpus:g} a trial was asked for, but no GPU is found")
    usable = [machine for machine in machines if machine.gpus or wanted.gpus == 0 or not cards]
    if least > (most := max((machine.cpus for machine in usable), default=0)):
        raise UserError(f"resources.cpus: {least} a trial was asked for, but the largest machine has {most}")
    usable = [machine for machine in usable if machine.cpus >= least]
    gpus = wanted.gpus or 0.0
    if wanted.gpus is None and cards:
        fed = max(machine.cpus // least // machine.gpus for machine in usable)
        each = max(1, min(int(1 / max(gpu_need, 1 / MAX_PER_GPU)), fed, math.ceil(trials / cards)))
        gpus = math.floor(10_000 / each) / 10_000  # Ray counts in ten-thousandths
    memory = memory * (not gpus)
    rooms = [min(machine.cpus // least, _room(machine, gpus, memory)) for machine in usable]
    used = [math.ceil(room * min(1, trials / sum(rooms))) for room in rooms]
    spare = min(machine.cpus // count for machine, count in zip(usable, used, strict=True))
    return Share(wanted.cpus or min(spare, MAX_GPU_THREADS if gpus else spare), gpus, min(sum(rooms), trials), memory)


def _room(machine: Machine, gpus: float, memory: int) -> int:
    room = max(1, int(min(0.75 * machine.memory / (memory + PROCESS_MEMORY), machine.cpus)))
    return min(room, machine.gpus * int(1 / gpus + 1e-9)) if gpus else room
