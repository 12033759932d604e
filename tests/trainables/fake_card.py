"""A card that is really the CPU, so that the code takes all of its branches for CUDA, with real numbers."""

from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode

from kneetune.trainables import gpu
from tests.trainables.fake_graphs import record_on_the_cpu

MEMORY = 16 * 2**30
RESERVED = 2 * 2**30  # at the peak of any training


class OnTheHost(TorchFunctionMode):
    """While this mode is on, what the thread sends to CUDA stays where it is."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.Tensor.pin_memory:
            return arguments[0]
        return function(*map(_host, arguments), **{name: _host(value) for name, value in (options or {}).items()})


def _host(value):
    return "cpu" if isinstance(value, str) and value == "cuda" else value


def plug_in(monkeypatch, names):
    """Give the machine cards of these names. Return their state: the `current` one, and the memory `caps` set."""
    state = SimpleNamespace(current=0, caps=[])
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: len(names),
        "is_bf16_supported": lambda *_, **__: True,
        "set_device": lambda card: setattr(state, "current", card),
        "current_device": lambda: state.current,
        "get_device_name": lambda card=None: names[state.current if card is None else card],
        "get_device_properties": lambda card: SimpleNamespace(uuid=card),
        "mem_get_info": lambda: (MEMORY, MEMORY),
        "max_memory_reserved": lambda: RESERVED,
        "reset_peak_memory_stats": lambda: None,
        "set_per_process_memory_fraction": state.caps.append,
        "is_current_stream_capturing": lambda: False,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)  # optimizers ask it
    monkeypatch.setattr(gpu, "require_usable", gpu.require_usable.__wrapped__)
    monkeypatch.setattr("kneetune.trainables.device.require_usable", gpu.require_usable)
    record_on_the_cpu(monkeypatch)
    return state
