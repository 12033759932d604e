"""Each faster way to a result against PyTorch's plain one."""

import copy
import math

import numpy as np
import pytest
import timm
import torch

from kneetune.trainables import convolution, grouped, winograd
from kneetune.trainables.device import Convolutions, Device
from kneetune.trainables.models.backbones import Backbone

CPU = Device("cpu", torch.float32)


def assert_same_convolution(layer, maps, device, tolerance, convolve=None):
    """The result and every gradient, relative to their spread."""

    def results(layer, maps):
        result = layer(maps.requires_grad_())
        weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0))
        return result, *torch.autograd.grad((result * weights).sum(), [maps, *layer.parameters()])

    expected = results(copy.deepcopy(layer).double(), maps.double())
    with Convolutions(convolve) if convolve else device.autocast():
        found = results(device.place(layer), maps)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).abs().max() < tolerance * theirs.std()


@pytest.mark.parametrize("seed", range(30))
def test_winograd_equals_a_direct_convolution(seed, monkeypatch):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    monkeypatch.setattr(convolution, "WINOGRAD_PAYS", True)
    monkeypatch.setattr(convolution, "WINOGRAD_WORK", 0)
    monkeypatch.setattr(winograd, "CHUNK", 1)  # so that most batches are cut up
    images, rows, columns, inputs, outputs = random.integers([1, 1, 1, 32, 32], [12, 20, 20, 48, 48]).tolist()
    layer = torch.nn.Conv2d(inputs, outputs, 3, padding=1, bias=bool(seed % 2))
    assert_same_convolution(layer, torch.randn(images, inputs, rows, columns), CPU, 3e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-4), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize(
    ("kernel", "stride", "shape"), [(3, 1, (2, 5)), (3, 2, (1, 1)), (3, 2, (9, 6)), (5, 1, (3, 3))]
)
def test_a_small_maps_convolution_equals_a_direct_one(dtype, tolerance, kernel, stride, shape, monkeypatch):
    monkeypatch.setattr(convolution, "WINOGRAD_PAYS", False)
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 40, kernel, stride, kernel // 2)
    assert_same_convolution(layer, torch.randn(4, 128, *shape), Device("cpu", dtype), tolerance)


@pytest.mark.parametrize("with_winograd", [False, True])
def test_a_resnet_gives_timms_own_features(with_winograd, monkeypatch):
    monkeypatch.setattr(convolution, "WINOGRAD_PAYS", with_winograd)
    torch.manual_seed(0)
    ours, theirs = (
        Backbone("resnet18", 75),
        timm.create_model("resnet18", in_chans=1, num_classes=0, zero_init_last=False),
    )
    ours.net.load_state_dict(theirs.state_dict())
    images = torch.randn(4, 1, 75, 75)
    with CPU.autocast():
        found = CPU.place(ours)(images)
    torch.testing.assert_close(found, theirs(images), atol=5e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_the_other_ways_are_taken_only_during_a_forward_pass_on_a_cpu():
    layer, maps = CPU.place(torch.nn.Conv2d(128, 8, 3, 2, 1)), torch.randn(2, 128, 1, 1)

    def is_plain():
        return layer(maps).grad_fn.name() == "ConvolutionBackward0"

    with CPU.autocast():
        assert not is_plain()
    assert is_plain()
    with Device("cuda", torch.float32).autocast():
        assert is_plain()
    assert (type(layer), layer.stride) == (torch.nn.Conv2d, (2, 2))


@pytest.mark.parametrize("groups", [4, 8])
@pytest.mark.parametrize("images", [1, 16, 17, 61])
def test_blank_images_change_nothing_of_a_grouped_convolution(images, groups):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 8, 3, 2, 1, groups=groups)
    assert_same_convolution(layer, torch.randn(images, 8, 9, 7), CPU, 3e-4, grouped.convolve)


@pytest.mark.parametrize(("groups", "sizes"), [(8, {32, 64}), (1, set(range(17, 62)))])
def test_only_a_grouped_convolution_meets_fewer_sizes_of_batch(groups, sizes):
    layer = torch.nn.Conv2d(8, 8, 3, groups=groups)
    seen = set()

    def noting(maps, *rest):
        seen.add(len(maps))
        return torch.nn.functional.conv2d(maps, *rest)

    with Convolutions(noting), Convolutions(grouped.convolve):
        for images in range(17, 62):
            assert len(layer(torch.randn(images, 8, 4, 4))) == images
    assert seen == sizes


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(("kernel", "groups"), [(3, 1), (5, 48)])
def test_bfloat16_gradients_are_right_on_the_smallest_maps(size, kernel, groups):
    device, images = Device("cpu", torch.bfloat16), torch.randn(12, 48, size, size)
    layer = torch.nn.Conv2d(48, 48, kernel, 2, kernel // 2, groups=groups)
    (expected,) = torch.autograd.grad(layer(images).sum(), layer.weight)
    device.place(layer)
    for _ in range(3):
        torch.full(layer.weight.shape, math.nan)  # what freed memory then holds
        with device.autocast():
            (found,) = torch.autograd.grad(layer(images).sum(), layer.weight)
        torch.testing.assert_close(found, expected, atol=0.1, rtol=0.02)
