"""Whether this process's GPU works, and how much of its memory the process may take."""

import os
import subprocess
from functools import cache

import torch

from kneetune.errors import UserError

CONTEXT = 2**30  # bytes of a card that a process takes beside its tensors, for CUDA's own code and data


class UnusableGpu(UserError):
    """The machine has a card that this build of PyTorch cannot run on."""


@cache  # a card that fails after it has worked is `is_broken`
def require_usable() -> None:
    """Raise if there is a card and nothing runs on it. Under too old a driver, PyTorch still counts the cards."""
    if torch.cuda.device_count() == 0:
        _refuse_unseen_card()
        return
    error = _trouble()
    if error is None:
        return
    if is_out_of_memory(error):  # which may pass
        raise error
    cause = " ".join(str(error).split())[:200]
    raise UnusableGpu(
        f"the GPU ({_card_and_driver()}) cannot run torch {torch.__version__} ({cause}). Update the driver, or install "
        "the build of this release of torch and torchvision that pytorch.org gives for an older CUDA, such as cu126. "
        "resources.gpus=0 trains on the CPU."
    )


def _refuse_unseen_card() -> None:
    """Raise if the driver knows of a card that PyTorch does not count, unless the environment has hidden it."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    is_hidden = visible in ("", "-1") or (visible is not None and torch.version.cuda is not None)
    if not is_hidden and _ask_driver("name"):
        raise UnusableGpu(
            f"torch {torch.__version__} does not see the GPU ({_card_and_driver()}). Install a build of torch and "
            "torchvision for CUDA. resources.gpus=0 trains on the CPU."
        )


def current_card() -> str:
    """Return the driver's id of the card that this thread uses."""
    return f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"


def busy_share(card: str) -> float | None:
    """Return the share of the last moment in which a card ran a kernel, if its driver says so."""
    percent = _ask_driver("utilization.gpu", f"--id={card}")
    return int(percent) / 100 if percent.isdigit() else None


def is_broken() -> bool:
    """Tell whether an earlier error has ended this process's use of CUDA, as a faulty kernel or faulty memory does."""
    if not torch.cuda.is_initialized():
        return False
    error = _trouble()
    return error is not None and not is_out_of_memory(error)


def is_out_of_memory(error: Exception) -> bool:
    # PyTorch's allocator has a class for it, but CUDA and its libraries only a message.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or "ALLOC_FAILED" in str(error)


def limit_memory(share: float) -> None:
    """Hold this process to a share of its card, so that the trial that outgrows it fails, and not its neighbour."""
    torch.cuda.empty_cache()
    _, total = torch.cuda.mem_get_info()
    for_tensors = 1.0 if share >= 1 else max(share - CONTEXT / total, share / 2)
    torch.cuda.set_per_process_memory_fraction(for_tensors)


def _trouble() -> Exception | None:
    """Run one small kernel, and return the error if that fails."""
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        return error
    return None


def _card_and_driver() -> str:
    card, _, driver = _ask_driver("name,driver_version").rpartition(", ")
    return f"{card}, driver {driver}" if card else "nvidia-smi does not name it"


def _ask_driver(fields: str, *options: str) -> str:
    """Return nvidia-smi's line for the first card, or nothing if it fails."""
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits", *options]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    return answer.partition("\n")[0].strip()
