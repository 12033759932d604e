"""The forward and backward pass of a training step on a GPU, recorded once for each shape and then replayed.

Python takes longer to launch a step's hundreds of kernels than a large card takes to run them. A CUDA graph launches
them all with one call. They are the same kernels, so the numbers are the same too.
"""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from torch import nn

Pass = Callable[..., torch.Tensor]  # takes tensors, leaves gradients on the weights, and returns the detached loss


@dataclass(frozen=True)
class Recording:
    """A recording is one shape's graph, with the memory that it reads its inputs from and writes its loss to."""

    graph: torch.cuda.CUDAGraph
    inputs: list[torch.Tensor]
    loss: torch.Tensor


class Graphs:
    """These are the graphs of one network, for as long as the same weights of it train.

    They share their working memory and their gradients, so that many shapes need little more than the largest does.
    """

    def __init__(self, network: nn.Module) -> None:
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.recordings: dict[tuple[torch.Size, ...], Recording] = {}
        self.given_up = False
        self._gradients: list[torch.Tensor] = []
        self._input_memory: dict[int, torch.Tensor] = {}  # by the input's position

    def run(self, work: Pass, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """Do what `work(*inputs)` does. The shapes of the inputs must decide all that it launches."""
        if self.given_up:
            return work(*inputs)
        if not self._gradients:
            return self._warm_up(work, inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self.recordings:
            try:
                self.recordings[shapes] = self._record(work, inputs)
            except RuntimeError:  # it waits for the GPU, or needs more memory. Recording has run nothing yet
                self.give_up()
        if self.given_up:
            return work(*inputs)

        recording = self.recordings[shapes]
        for place, tensor in zip(recording.inputs, inputs, strict=True):
            place.copy_(tensor)
        recording.graph.replay()
        for weight, gradient in zip(self.weights, self._gradients, strict=True):
            weight.grad = gradient
        return recording.loss

    def give_up(self) -> None:
        """Free the graphs' memory, and run every further step in the plain way."""
        self.given_up = True
        self.recordings.clear()
        self._gradients.clear()
        self._input_memory.clear()

    def _warm_up(self, work: Pass, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """Run the first step in the plain way, since CUDA's libraries cannot start up during a recording."""
        with _on_recording_stream():
            loss = work(*inputs)
        self.weights = [weight for weight in self.weights if weight.grad is not None]
        self._gradients = [torch.empty_like(weight) for weight in self.weights]
        return loss

    def _record(self, work: Pass, inputs: Sequence[torch.Tensor]) -> Recording:
        places = [self._place_for(position, tensor) for position, tensor in enumerate(inputs)]
        kept_loss = torch.empty((), device=inputs[0].device)
        earlier = next(iter(self.recordings.values()), None)
        if earlier is None:
            torch.cuda.empty_cache()  # a graph cannot use the memory that the first step has left
        graph = torch.cuda.CUDAGraph()
        with _on_recording_stream(), _undisturbed():
            graph.capture_begin(pool=earlier.graph.pool() if earlier else None)
            try:
                kept_loss.copy_(work(*places))
                torch._foreach_copy_(self._gradients, [weight.grad for weight in self.weights])  # type: ignore[misc]
            finally:
                for weight in self.weights:
                    weight.grad = None
                graph.capture_end()
        return Recording(graph, places, kept_loss)

    def _place_for(self, position: int, tensor: torch.Tensor) -> torch.Tensor:
        """Return lasting memory for an input. Smaller shapes share that of a larger one."""
        memory = self._input_memory.get(position)
        if memory is None or len(memory) < tensor.numel():
            memory = self._input_memory[position] = tensor.new_empty(2 * tensor.numel())
        return memory[: tensor.numel()].view(tensor.shape)


@cache
def _recording_stream() -> torch.cuda.Stream:
    """Return this process's stream for recording, which CUDA does not allow on the default one."""
    return torch.cuda.Stream()


@contextmanager
def _on_recording_stream() -> Iterator[None]:
    usual, stream = torch.cuda.current_stream(), _recording_stream()
    stream.wait_stream(usual)
    with torch.cuda.stream(stream):
        yield
    usual.wait_stream(stream)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep out the two things that would leave a recording, and with it the process's use of CUDA, broken.

    A wait for the GPU raises before it reaches CUDA, and the garbage collector frees no earlier graph meanwhile.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
        if was_collecting:
            gc.enable()
