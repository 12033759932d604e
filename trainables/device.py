"""Where and in which precision a network runs."""

import ctypes
import platform
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
import torch

from kneetune.trainables.convolution import adapt_convolutions

Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu" or "cuda"
    dtype: torch.dtype

    @classmethod
    def find(cls, precision: str = "auto", gpu: bool = True) -> "Device":
        kind = "cuda" if gpu and torch.cuda.is_available() else "cpu"
        if precision == "float32":
            return cls(kind, torch.float32)
        if kind == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(kind, torch.bfloat16 if native else torch.float16)
        # Without these instructions bfloat16 is emulated, and slower than float32.
        return cls(kind, torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32)

    def __str__(self) -> str:
        return f"{self.kind}, {str(self.dtype).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        # cuDNN rounds float32 to TF32 by default, which would make predictions differ from a CPU's.
        torch.backends.cudnn.allow_tf32 = False
        mixed = self.dtype != torch.float32
        return torch.autocast(self.kind, self.dtype if mixed else None, enabled=mixed)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.kind, enabled=self.dtype == torch.float16)

    def place(self, model: Module) -> Module:
        if self.kind == "cpu":
            adapt_convolutions(model)
        return model.to(self.kind, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def send(self, array: np.ndarray) -> torch.Tensor:
        """Copy to the device without waiting for it, so that the next batch is augmented meanwhile."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to("cuda", non_blocking=True) if self.kind == "cuda" else tensor


def to_cpu(state: Any) -> Any:
    """A copy of nested state with its tensors in host memory."""
    if isinstance(state, torch.Tensor):
        return state.detach().to("cpu", copy=True)
    if isinstance(state, dict):
        return {key: to_cpu(value) for key, value in state.items()}
    return [to_cpu(value) for value in state] if isinstance(state, list) else state


def configure_process(threads: int) -> None:
    """Match this process's threads to the CPUs it was given."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(0)  # slices are too small to share out
    keep_freed_memory()


def keep_freed_memory() -> None:
    """By default glibc maps each large activation, faults it in page by page and unmaps it, at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
