"""A trial's best weights in one file, as `<member>.<parameter>`."""

from collections import defaultdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

Weights = dict[str, torch.Tensor]


def save_members(members: list[Weights], path: Path) -> None:
    tensors = {f"{i}.{name}": value.contiguous() for i, member in enumerate(members) for name, value in member.items()}
    save_file(tensors, path)


def load_members(path: Path) -> list[Weights]:
    members: dict[int, Weights] = defaultdict(dict)
    for key, value in load_file(path).items():
        number, _, name = key.partition(".")
        members[int(number)][name] = value
    return [members[number] for number in sorted(members)]
