"""Where a network runs, and in which precision. All that differs between a CPU and CUDA is decided here."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from kneetune.trainables import convolution, grouped
from kneetune.trainables.fused_step import FlatFusedSteps
from kneetune.trainables.gpu import require_usable

M_TRIM_THRESHOLD = -1  # options of glibc's `mallopt`
M_MMAP_MAX = -4


@dataclass(frozen=True)
class Device:
    """A device is a CPU or a GPU, together with the type that it computes in. Weights always stay float32."""

    kind: str  # "cpu" or "cuda"
    dtype: torch.dtype

    @classmethod
    def find(cls, precision: str = "auto", gpu: bool = True) -> "Device":
        """Return the best device that this process has, for a value of `trial.precision`."""
        kind = "cuda" if gpu and torch.cuda.is_available() else "cpu"
        if precision == "float32":
            return cls(kind, torch.float32)
        if kind == "cuda":
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(kind, torch.bfloat16 if has_bfloat16 else torch.float16)
        # Without these instructions bfloat16 is emulated, and slower than float32.
        return cls(kind, torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32)

    @classmethod
    def for_training(cls, precision: str, gpu: bool) -> "Device":
        """Do what `find` does, but raise where a night's work would quietly go to the CPU for want of a driver."""
        if gpu:
            require_usable()
        return cls.find(precision, gpu)

    def __str__(self) -> str:
        return f"{self.kind}, {str(self.dtype).removeprefix('torch.')}"

    @property
    def title(self) -> str:
        """The card's own name, or "CPU", with the precision."""
        hardware = torch.cuda.get_device_name() if self.kind == "cuda" else "CPU"
        return f"{hardware}, in {str(self.dtype).removeprefix('torch.')}"

    @property
    def replays(self) -> bool:
        """Whether training steps are recorded as CUDA graphs."""
        return self.kind == "cuda"

    @property
    def batch_threads(self) -> int:
        """How many threads prepare batches ahead. On a CPU none do, since training itself uses every core."""
        return torch.get_num_threads() if self.kind == "cuda" else 0

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run a forward pass in this device's precision, and with its own ways to convolve."""
        # cuDNN rounds float32 to TF32 by default, which would make predictions differ from a CPU's.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.deterministic = True  # so that a resumed trial goes on as an uninterrupted one does
        mixed = self.dtype != torch.float32
        precision = torch.autocast(self.kind, self.dtype if mixed else None, enabled=mixed)
        with precision, Convolutions(convolution.convolve if self.kind == "cpu" else grouped.convolve):
            yield

    def stepping(self) -> AbstractContextManager[object]:
        """Return the context for an optimizer's step."""
        return FlatFusedSteps() if self.kind == "cpu" else nullcontext()

    def scaler(self) -> torch.amp.GradScaler:
        """Return the loss scaler that float16 needs. Under any other type it does nothing."""
        return torch.amp.GradScaler(self.kind, enabled=self.dtype == torch.float16)

    def place[Module: torch.nn.Module](self, network: Module) -> Module:
        """Move a network to this device, in place."""
        return network.to(self.kind, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def send(self, array: np.ndarray) -> torch.Tensor:
        """Copy an array to the device without waiting for it, so that the next batch is augmented meanwhile."""
        tensor = torch.from_numpy(array)
        if self.kind == "cuda":
            return tensor.pin_memory().to("cuda", non_blocking=True)
        return tensor


def describe_device(precision: str, gpu: bool) -> str:
    """Name the hardware and the precision that a trial would have here. No kernel is run on a card that works."""
    if gpu and not torch.cuda.is_available():
        require_usable()
    return Device.find(precision, gpu).title


class Convolutions(TorchFunctionMode):
    """While this mode is on, the thread's calls of `conv2d` go to another function that gives the same result."""

    def __init__(self, convolve: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.convolve = convolve

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        function = self.convolve if func is functional.conv2d else func
        return function(*args, **(kwargs or {}))


def to_cpu(state: Any) -> Any:
    """Return a copy of nested dicts and lists, with their tensors in host memory."""
    if isinstance(state, torch.Tensor):
        return state.detach().to("cpu", copy=True)
    if isinstance(state, dict):
        return {key: to_cpu(value) for key, value in state.items()}
    if isinstance(state, list):
        return [to_cpu(value) for value in state]
    return state


def configure_process(threads: int) -> None:
    """Match this process's threads to the CPUs that it was given."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(0)  # slices are too small to share out
    keep_freed_memory()


def keep_freed_memory() -> None:
    """Have glibc reuse freed memory. By default it maps each large activation afresh, page by page, at every step."""
    library, _ = platform.libc_ver()
    if library == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
