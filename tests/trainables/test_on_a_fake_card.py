"""The probe, a whole search and `doctor` take their branches for CUDA, on a card that is really the CPU."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import kneetune
from kneetune.cli.main import main
from kneetune.errors import UserError
from kneetune.runs.folder import RunFolder
from kneetune.search.execution import checkup
from kneetune.search.execution.resources import Machine
from kneetune.trainables import gpu, probe, throughput
from kneetune.trainables.learner import Learner
from kneetune.trainables.trying import small_workloads
from tests.support import ONE_TRIAL, search_without_ray
from tests.trainables.fake_card import MEMORY, RESERVED, OnTheHost, plug_in

CARDS = ["NVIDIA L4", "NVIDIA L4", "NVIDIA A100"]


@pytest.fixture
def cards(monkeypatch):
    state = plug_in(monkeypatch, CARDS)
    with OnTheHost():
        yield state


@pytest.fixture
def batch_sizes(monkeypatch):
    """The images of each step. More than 20 do not fit the card."""
    sizes, backward = [], Learner.backward

    def limited(learner, batch, *rest):
        sizes.append(len(batch.pixels))
        if len(batch.pixels) > 20:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return backward(learner, batch, *rest)

    monkeypatch.setattr(Learner, "backward", limited)
    return sizes


def test_the_probe_measures_memory_at_the_largest_batch_and_time_at_the_usual_one(cards, batch_sizes):
    found = probe.pace(replace(small_workloads()[0], fewest=2, usual=4, most=20), gpu=True)
    assert batch_sizes[:2] == [20, 20] and set(batch_sizes[2:]) == {4}
    assert found.gpu_share == (probe.HEADROOM * RESERVED + gpu.CONTEXT) / MEMORY
    assert min(found.train, found.infer, found.predict) > 0


def test_a_network_that_does_not_fit_a_whole_card_is_refused(cards, batch_sizes):
    with pytest.raises(UserError, match="does not fit a whole GPU with a batch of 21 images"):
        probe.pace(replace(small_workloads()[0], most=21), gpu=True)


def test_a_search_trains_within_its_share_and_its_export_predicts_on_the_card(cards, phantoms, tmp_path, capsys):
    search_without_ray(phantoms, tmp_path, *ONE_TRIAL, "trial.epochs=2", "resources.gpus=0.5", "budget=1h")
    assert "Device  NVIDIA L4, in bfloat16" in capsys.readouterr().out
    assert {record.device for record in RunFolder(tmp_path).records()} == {"cuda, bfloat16"}
    assert set(cards.caps) == {0.5 - gpu.CONTEXT / MEMORY}
    assert kneetune.load(tmp_path).predict(phantoms / "valid")["acl"].between(0, 1).all()


def test_the_doctor_tries_one_card_of_each_kind_and_says_how_busy_it_was(cards, monkeypatch, capsys):
    def threads(count, _, begin, arguments):
        """They stand in for the processes, so that the card reaches them."""
        return ThreadPoolExecutor(count, "", lambda: (OnTheHost().__enter__(), begin(*arguments)))

    monkeypatch.setattr(checkup, "ProcessPoolExecutor", threads)
    monkeypatch.setattr(Machine, "this", lambda: Machine(cpus=len(CARDS), gpus=len(CARDS), memory=MEMORY))
    monkeypatch.setattr(checkup, "small_workloads", lambda: small_workloads()[:1])
    monkeypatch.setattr(throughput, "EPOCH_EXAMS", {"cuda": 3})
    monkeypatch.setattr(throughput, "SECONDS", 1)
    monkeypatch.setattr(throughput, "SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr(gpu, "busy_share", {"GPU-0": 0.6, "GPU-2": 0.3}.get)
    assert main(["doctor", "backbone=test_resnet", "image_size=32", "slices=2"]) == 0
    found = re.findall(r": (NVIDIA \w+), in bfloat16.*?the card was busy (\d+)%", capsys.readouterr().out, re.DOTALL)
    assert sorted(found) == [("NVIDIA A100", "30"), ("NVIDIA L4", "60")]
