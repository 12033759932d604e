"""How many trials run at once, and what each one gets."""

from dataclasses import dataclass

import joblib
import psutil
import torch

from search.config.schema import Resources
from trainables.errors import UserError

PROCESS_MEMORY = 2**30  # a worker with torch loaded
MAX_GPU_THREADS = 4  # one thread feeds a GPU; more would only idle


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    memory: int  # bytes

    @classmethod
    def this(cls) -> "Machine":
        return cls(joblib.cpu_count(), torch.cuda.device_count(), psutil.virtual_memory().total)


@dataclass(frozen=True)
class Share:
    cpus: int
    gpus: float
    slots: int  # trials at once


def share_out(machine: Machine, wanted: Resources, trials: int, trial_memory: int) -> Share:
    """On CPUs, many one-thread trials beat few wide ones, so trials get more only where memory runs out first."""
    gpus = min(machine.gpus, 1) if wanted.gpus is None else wanted.gpus
    if gpus and not machine.gpus:
        raise UserError(f"resources.gpus: {gpus:g} a trial was asked for, but PyTorch finds no GPU here")
    if (wanted.cpus or 1) > machine.cpus:
        raise UserError(f"resources.cpus: {wanted.cpus} a trial was asked for, but there are {machine.cpus}")
    if gpus:
        room = machine.gpus * int(1 / gpus + 1e-9)
    else:
        room = max(1, int(0.75 * machine.memory) // (trial_memory + PROCESS_MEMORY))
    slots = min(room, trials, machine.cpus // (wanted.cpus or 1))
    cpus = wanted.cpus or min(machine.cpus // slots, MAX_GPU_THREADS if gpus else machine.cpus)
    return Share(cpus, gpus, slots)
