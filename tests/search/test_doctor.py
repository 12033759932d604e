"""`kneetune doctor` passes a sound machine, and notices each way in which a device can train wrongly."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import torch

from kneetune.cli.main import main
from kneetune.search.execution import checkup
from kneetune.trainables.device import Device
from kneetune.trainables.learner import Learner
from kneetune.trainables.trying import Interruption, compare_with_cpu, small_workloads

SMALL = ["backbone=test_resnet", "image_size=32", "slices=2"]
BRAIN, HALF = Device("cpu", torch.bfloat16), Device("cpu", torch.float16)


def test_a_sound_machine_passes_and_nothing_is_left_in_the_storage(tmp_path, capsys):
    assert main(["doctor", f"storage={tmp_path / 'new'}", *SMALL]) == 0
    output = capsys.readouterr().out
    assert "new did not exist, and has been made" in output
    for optimizer in ("adam", "adamw", "sgd", "rmsprop"):
        assert re.search(rf"ok +'test_resnet' under {optimizer} .*ok +the U-Net under {optimizer} ", output, re.DOTALL)
    assert f"written to {tmp_path}/new/, and resumed exactly" in output
    assert float(re.search(r"speed, alone +(\S+) exams a second", output)[1]) > 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("device", [BRAIN, HALF], ids=str)
def test_half_precision_is_no_fault(device):
    found = compare_with_cpu(small_workloads()[0], device)
    assert found.is_sound and found.agreement < 1


@pytest.mark.parametrize("fault", ["no step", "uphill", "garbage", "not a number"])
def test_a_device_that_trains_wrongly_is_noticed(fault, monkeypatch):
    update, faulty = Learner.update, Device("cpu", torch.float32)

    def spoilt(learner, rate):
        for weight in learner.network.parameters() if learner.device is faulty else []:
            noise = torch.randn_like(weight)
            wrong = {"no step": 0 * noise, "uphill": -weight.grad, "garbage": noise, "not a number": noise * torch.nan}
            weight.grad.copy_(wrong[fault])
        update(learner, rate)

    monkeypatch.setattr(Learner, "update", spoilt)
    assert not compare_with_cpu(small_workloads()[0], faulty).is_sound


def test_a_checkpoint_that_loses_the_optimizers_state_is_noticed(tmp_path, monkeypatch):
    training = Interruption(small_workloads()[0], Device.find(gpu=False))
    training.save(tmp_path)
    monkeypatch.setattr("kneetune.trainables.learner.load_optimizer_state", lambda *_: None)
    assert not training.resumes_exactly(tmp_path)


def test_an_error_in_one_check_is_named_and_the_others_still_run(monkeypatch, capsys):
    def compare(work, device):
        if work.settings.optimizer == "sgd":
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return compare_with_cpu(work, device)

    # One thread stands in for the processes, so that the fault reaches it.
    monkeypatch.setattr(checkup, "ProcessPoolExecutor", lambda _, __, *start: ThreadPoolExecutor(1, "", *start))
    monkeypatch.setattr(checkup, "small_workloads", lambda: small_workloads()[2:4])
    monkeypatch.setattr(checkup, "compare_with_cpu", compare)
    assert main(["doctor", *SMALL]) == 1
    output = capsys.readouterr().out
    assert re.search(r"FAILED +'test_resnet' under sgd +RuntimeError: CUDA error: an illegal", output)
    assert re.search(r"ok +checkpoint", output) and "1 check FAILED" in output and "exams a second" not in output


def test_a_check_that_hangs_is_ended_and_fails_with_those_behind_it(monkeypatch):
    monkeypatch.setattr(checkup, "STEP_SECONDS", 0.2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        outcomes = [pool.submit(time.sleep, 3600), pool.submit(time.sleep, 0)]
        hung, behind = (checkup._finding(pool, "a check", outcome) for outcome in outcomes)
    assert "gave no answer" in hung.text and not hung.is_sound and not behind.is_sound


def test_bad_keys_are_refused_before_any_training(tmp_path, capsys):
    (tmp_path / "file").touch()
    for key, complaint in [
        ("backbone=resnet81", "error: backbone: timm has no model"),
        (f"storage={tmp_path / 'file'}", "cannot be used: it is a file"),
        ("slices=0", "slices"),
    ]:
        assert main(["doctor", key]) == 2
        output = capsys.readouterr()
        assert complaint in output.err and not output.out
