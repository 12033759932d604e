"""A fused optimizer's step on a CPU, without a needless copy of every gradient.

PyTorch's CPU kernels walk each tensor in memory order, but first copy any gradient that is not contiguous, as
channels-last ones are not. Given the same memory as one row, they copy nothing and compute the same numbers.
This holds only inside `Device.stepping()` on a CPU, so the optimizer and its state stay PyTorch's own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

KERNELS = ("_fused_adam_", "_fused_adamw_", "_fused_sgd_")  # should PyTorch rename one, it is merely slower again


class FlatFusedSteps(TorchFunctionMode):
    """While this mode is on, a fused kernel gets its lists of weights, gradients and moments as rows."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if getattr(func, "__name__", "") in KERNELS:
            args = [[as_row(tensor) for tensor in tensors] for tensors in args]
        return func(*args, **(kwargs or {}))


def as_row(tensor: torch.Tensor) -> torch.Tensor:
    """Return a view of a dense tensor's values, in the order that they have in memory."""
    return tensor.as_strided([tensor.numel()], [1]) if tensor.dim() > 1 else tensor
