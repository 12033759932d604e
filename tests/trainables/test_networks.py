"""What every network offers: `prepare`, `encode` and `pool`, on float tensors with a mask for padding."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from kneetune.kinds import FAMILIES
from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device
from kneetune.trainables.forward import run_batch
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.models.unet import UNet
from kneetune.trainables.probe import Workload, footprint, pace
from kneetune.trainables.settings import Settings

CPU = Device("cpu", torch.float32)
POOLINGS = ["logit_max", "feature_max", "attention"]
VIT = "vit_base_patch16_224.augreg2_in21k_ft_in1k"


def classifier(backbone="test_resnet", **settings):
    torch.manual_seed(0)
    return MRNet(Settings(backbone=backbone, image_size=32, **settings), outputs=2)


def unet():
    torch.manual_seed(0)
    return UNet(Settings(network="unet", unet_depth=3, unet_width=2), outputs=3)


def samples(*counts, size=32):
    random = np.random.default_rng(0)
    return [random.integers(256, size=(count, 1, size, size), dtype=np.uint8) for count in counts]


def padded(exams):
    """The padding is white, so that it would show."""
    pixels = pad_sequence([torch.from_numpy(exam).float() for exam in exams], batch_first=True, padding_value=255)
    return pixels, torch.arange(pixels.shape[1]) < torch.tensor([[len(exam)] for exam in exams])


@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet", "test_vit", "vgg11", "alexnet"])
@torch.no_grad()
def test_an_exams_result_depends_neither_on_its_batch_nor_on_padding(backbone):
    network, exams = classifier(backbone, pooling="attention").eval(), samples(1, 4, 2)
    for network.pooling in POOLINGS:
        alone = torch.cat([run_batch(network, Batch.of([exam]), CPU) for exam in exams])
        torch.testing.assert_close(run_batch(network, Batch.of(exams), CPU), alone, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(network(*padded(exams)), alone, atol=1e-5, rtol=1e-4)


def test_training_runs_no_padding_through_the_backbone_or_its_batchnorm():
    packed, masked, exams, seen = classifier(), classifier(), samples(1, 4, 2), []
    alone = copy.deepcopy(packed.backbone)
    alone(packed.prepare(torch.from_numpy(np.concatenate(exams))))
    for network in (packed, masked):
        network.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    torch.testing.assert_close(run_batch(packed, Batch.of(exams), CPU), masked(*padded(exams)), atol=1e-4, rtol=0)
    assert seen == [7, 7]
    for network in (packed, masked):
        torch.testing.assert_close(network.backbone.state_dict(), alone.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_classifier_can_be_differentiated_by_its_pixels_and_padding_has_no_gradient(pooling):
    pixels, mask = padded(samples(1, 3))
    (gradient,) = torch.autograd.grad(classifier(pooling=pooling).eval()(pixels.requires_grad_(), mask).sum(), pixels)
    by_image = gradient.abs().sum(dim=(2, 3, 4))
    assert by_image.isfinite().all()
    assert (by_image.sum(dim=1) > 0).all()
    assert not by_image[~mask].any()


@pytest.mark.parametrize("name", [*POOLINGS, "unet"])
def test_a_network_that_ran_on_a_cpu_exports_as_plain_operations_for_any_batch(name):
    network = CPU.place(unet() if name == "unet" else classifier(pooling=name)).eval()
    counts = [(1, 1), (1, 1, 1)] if name == "unet" else [(2, 3), (4, 1, 2)]
    traced, other = (samples(*images, size=30) for images in counts)
    with torch.no_grad():
        expected = run_batch(network, Batch.of(other), CPU)
    free = dict.fromkeys([0] if name == "unet" else [0, 1], torch.export.Dim.DYNAMIC)
    program = torch.export.export(network, padded(traced), dynamic_shapes=(free, free))
    torch.testing.assert_close(program.module()(*padded(other)), expected, atol=1e-4, rtol=0)
    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in network.modules())
    assert sum(node.target == torch.ops.aten.conv2d.default for node in program.graph.nodes) == convolutions


@pytest.mark.parametrize(
    ("settings", "mean", "deviation"),
    [
        ({"backbone": VIT}, 0.5, 0.5),
        ({"backbone": "resnet18.tv_in1k"}, 0.449, 0.226),
        ({"backbone": "alexnet"}, 0.449, 0.226),
        ({"backbone": VIT, "pixel_mean": 0.449, "pixel_deviation": 0.226}, 0.449, 0.226),
        ({"backbone": VIT, "pixel_mean": 0.0}, 0, 0.5),
    ],
)
def test_a_backbone_gets_its_own_mean_and_deviation_unless_the_settings_give_them(settings, mean, deviation):
    with torch.device("meta"):
        network = classifier(**settings)
    black_and_white = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1)
    expected = [(0 - mean) / deviation, (1 - mean) / deviation]
    assert network.prepare(black_and_white).flatten().tolist() == pytest.approx(expected)


def test_the_unet_keeps_imagenets_mean_and_deviation():
    assert float(unet().prepare(torch.full((1, 1, 1, 1), 255.0))) == pytest.approx((1 - 0.449) / 0.226)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_every_family_can_be_probed(family):
    settings = Settings(network=family.network, backbone="test_resnet", unet_depth=2, unet_width=2, image_size=32)
    work = Workload.of(settings, outputs=2, planes=1, images=(3, 4, 5), family=family.name)
    size, speed = footprint(work), pace(work, gpu=False)
    assert size.weights > sum(weight.nbytes for weight in work.build().parameters())
    assert min(size.activations_per_image, speed.train, speed.infer) > 0
