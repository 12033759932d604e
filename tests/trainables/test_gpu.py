"""What is said and done about a GPU, with stand-ins for the card. `test_cuda.py` needs a real one."""

import os
import re

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from kneetune.cli.main import main
from kneetune.trainables import gpu
from kneetune.trainables.device import Device, describe_device
from kneetune.trainables.forward import run_batch
from kneetune.trainables.trying import small_workloads
from tests.support import ONE_TRIAL, search_without_ray

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040)."


@pytest.fixture
def failing_card(monkeypatch, tmp_path):
    """A card that is counted, and on which the first kernel raises what the test puts in the list."""
    errors, ones = [], torch.ones

    def ones_or_error(*arguments, device=None, **options):
        if device == "cuda":
            raise errors[0]
        return ones(*arguments, device=device, **options)

    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 550.54.15'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", ones_or_error)
    gpu.require_usable.cache_clear()
    return errors


def test_a_card_under_too_old_a_driver_ends_the_search_and_is_named(failing_card, phantoms, tmp_path):
    failing_card.append(RuntimeError(OLD_DRIVER))
    with pytest.raises(gpu.UnusableGpu, match=r"Tesla T4, driver 550\.54\.15.*too old.*cu126.*resources\.gpus=0"):
        search_without_ray(phantoms, tmp_path / "run", *ONE_TRIAL, "resources.gpus=1")
    assert search_without_ray(phantoms, tmp_path / "run", *ONE_TRIAL)["search"]["trials"] == {"finished": 1}


def test_the_doctor_names_a_card_that_cannot_be_used_or_is_not_seen(failing_card, monkeypatch, capsys):
    failing_card.append(RuntimeError(OLD_DRIVER))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert main(["doctor"]) == 1
    assert re.search(r"FAILED.*Tesla T4, driver 550\.54\.15.*too old", capsys.readouterr().out)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert main(["doctor"]) == 1
    assert re.search(r"FAILED.*does not see the GPU \(Tesla T4", capsys.readouterr().out)


def test_the_plan_and_the_report_name_the_device_and_the_precision(phantoms, tmp_path, capsys):
    search_without_ray(phantoms, tmp_path, *ONE_TRIAL, "trial.precision=float32")
    assert "\nDevice  CPU, in float32\n" in capsys.readouterr().out
    assert "(device and precision: cpu, float32)" in (tmp_path / "report.html").read_text()


def test_a_full_card_is_not_called_unusable(failing_card):
    failing_card.append(RuntimeError("CUDA error: out of memory"))
    with pytest.raises(RuntimeError, match="out of memory"):
        Device.for_training("auto", gpu=True)


@pytest.mark.parametrize("sharers", [2, 4, 8])
def test_the_trials_on_a_card_fit_it_together_with_their_contexts(sharers, monkeypatch):
    total, caps = 16 * 2**30, []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (total, total))
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", caps.append)
    gpu.limit_memory(1 / sharers)
    assert sharers * (caps[0] * total + gpu.CONTEXT) == pytest.approx(total)


@pytest.mark.parametrize("work", [small_workloads()[place] for place in (0, 4, 8)], ids=["resnet", "unet", "grouped"])
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_a_forward_pass_and_its_loss_keep_every_tensor_on_the_card(work, monkeypatch):
    """These tensors have no values, but claim to be on CUDA. As real ones do, they refuse to meet one of the host's."""
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    device = Device("cuda", torch.float16)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        with torch.device("cuda"):
            network = work.build()
        outputs = run_batch(network, work.batch(12), device, mirrored=True)
        targets = device.send(work.training.made_up_targets(work.settings, work.outputs, 12))
        loss = work.training.loss(work.settings, outputs, targets)
    assert (outputs.shape[:2], outputs.dtype, loss.device.type) == ((12, work.outputs), torch.float32, "cuda")


@pytest.mark.parametrize(("has_bfloat16", "title"), [(True, "NVIDIA L4, in bfloat16"), (False, "Tesla T4, in float16")])
def test_a_card_computes_in_the_half_precision_that_it_has(has_bfloat16, title, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: title.partition(",")[0])
    assert describe_device("auto", gpu=True) == title
    assert describe_device("float32", gpu=True).endswith("in float32")
    assert describe_device("float32", gpu=False) == "CPU, in float32"


@pytest.mark.parametrize(("answer", "share"), [("87", 0.87), ("[N/A]", None)])
def test_the_driver_says_how_busy_a_card_is(failing_card, tmp_path, answer, share):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ntest $3 = --id=GPU-1234 && echo '{answer}'\n")
    assert gpu.busy_share("GPU-1234") == share
    assert gpu.busy_share("GPU-5678") is None
