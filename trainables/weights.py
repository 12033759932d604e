"""The file of a trial's best weights. It names each tensor `<replica>.<parameter>`, with replicas counted from 0."""

from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from kneetune.errors import DamagedFile

Weights = dict[str, torch.Tensor]
RETRAIN = "restore it from a copy, or delete its trial's folder and run the search again"


def save_replicas(replicas: list[Weights], path: Path) -> None:
    tensors: Weights = {}
    for number, weights in enumerate(replicas):
        tensors |= {f"{number}.{name}": tensor.contiguous() for name, tensor in weights.items()}
    save_file(tensors, path)


def load_replicas(path: Path) -> list[Weights]:
    """Return the weights of each replica. The tensors map the file, so copy those that must outlive it."""
    replicas: dict[int, Weights] = defaultdict(dict)
    try:
        for key, tensor in load_file(path).items():
            number, _, name = key.partition(".")
            replicas[int(number)][name] = tensor
    except (OSError, SafetensorError, ValueError) as error:
        raise DamagedFile(path, RETRAIN) from error
    return [replicas[number] for number in sorted(replicas)]
