"""CUDA graphs on a CPU. As on a card, a recording changes nothing, and a replay uses only the memory it recorded."""

from contextlib import nullcontext
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kneetune.trainables import graphs
from kneetune.trainables.device import Device


class FakeGraph(TorchDispatchMode):
    """It notes each kernel with its very tensors. Kernels do run while it records, and are undone afterwards."""

    def capture_begin(self, pool):
        self.calls, self.seen, self.before = [], set(), []
        self.random_state = torch.get_rng_state()
        self.__enter__()

    def __torch_dispatch__(self, kernel, types, arguments=(), options=None):
        if kernel is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("called a synchronizing CUDA operation")
        for tensor in tensors_in([arguments, options]):
            if tensor.untyped_storage().data_ptr() not in self.seen:
                self.seen.add(tensor.untyped_storage().data_ptr())
                self.before.append((tensor.untyped_storage(), tensor.untyped_storage().clone()))
        result = kernel(*arguments, **options or {})
        if not kernel.is_view and torch.Tag.inplace_view not in kernel.tags:
            self.calls.append((kernel, arguments, options or {}, result))
        return result

    def capture_end(self):
        self.__exit__(None, None, None)
        for memory, content in self.before:
            memory.copy_(content)
        torch.set_rng_state(self.random_state)

    @torch.no_grad()
    def replay(self):
        for kernel, arguments, options, result in self.calls:
            for recorded, new in zip(tensors_in(result), tensors_in(kernel(*arguments, **options)), strict=True):
                recorded.data.copy_(new)

    def pool(self):
        return None


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def replay_on_the_cpu(monkeypatch):
    """Have a CPU trial take a GPU's ways: recorded steps, and batches that threads prepare ahead."""
    monkeypatch.setattr(Device, "replays", True)
    monkeypatch.setattr(Device, "batch_threads", 2)
    record_on_the_cpu(monkeypatch)


def record_on_the_cpu(monkeypatch):
    monkeypatch.setattr(graphs, "_recording_stream", mock.Mock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", FakeGraph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    for name in ("current_stream", "set_sync_debug_mode"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock())
