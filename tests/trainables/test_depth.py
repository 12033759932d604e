"""Fine-tuning depth: which blocks train, and what the frozen ones keep."""

import re

import numpy as np
import pytest
import torch
import torchvision

from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device, to_cpu
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.models.backbones import Backbone, load_weights, store_weights
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.classification.training import LabelTraining

DEPTHS = ["B1-B5", "B2-B5", "B3-B5", "B4-B5", "B5"]
# Written out from each model's own layer names: B1, B2, B3 and B4.
BLOCKS = {
    "densenet121": ["conv0|norm0|denseblock1|transition1", "denseblock2|transition2", "denseblock3|transition3",
                    "denseblock4|norm5"],
    "resnet18": ["conv1|bn1|layer1", "layer2", "layer3", "layer4"],
    "vit_tiny_patch16_224": [r"cls_token|pos_embed|patch_embed|blocks\.[012]", r"blocks\.[345]", r"blocks\.[678]",
                             r"blocks\.(9|10|11)|norm"],
    "alexnet": ["0|3", "6", "8", "10"],
}  # fmt: skip


def changed_by_an_epoch(learner):
    before = to_cpu(learner.network.state_dict())
    pixels = np.random.default_rng(0).integers(256, size=(4, 1, 32, 32), dtype=np.uint8)
    train_one_epoch(learner, [(Batch(pixels, [2, 2]), np.ones((2, 2, 1), np.float32))], LabelTraining().loss, 1)
    learner.tuning_losses.append(1.0)
    return {name for name, value in learner.network.state_dict().items() if not torch.equal(value, before[name])}


def learner_for(backbone, **settings):
    recipe = Settings(backbone=backbone, image_size=32, optimizer="adam", lr=0.01, weight_decay=0.1, **settings)
    learner = Learner(MRNet(recipe, outputs=1), Device.find("float32", gpu=False))
    with torch.no_grad():  # a weight that starts at 0 may have no gradient yet, and no decay
        for parameter in learner.network.parameters():
            parameter += 0.01
    return learner


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("backbone", BLOCKS)
def test_exactly_the_intended_blocks_change_with_their_batchnorm_statistics(backbone, depth):
    learner = learner_for(backbone, depth=depth)
    layers = "|".join(BLOCKS[backbone][DEPTHS.index(depth) :]) or "nothing"
    trained = rf"head\.|backbone\.net\.(features\.)?({layers})(\.|$)"
    assert changed_by_an_epoch(learner) == {name for name in learner.network.state_dict() if re.match(trained, name)}


def test_the_first_stage_trains_the_head_alone_and_frozen_blocks_build_no_graph():
    learner, graphs = learner_for("resnet18", depth="B4-B5", epochs=2, frozen_share=0.5), []
    for layer in (learner.network.backbone.net.layer3, learner.network.backbone.net.layer4):
        layer.register_forward_hook(lambda module, inputs, output: graphs.append(output.requires_grad))
    assert changed_by_an_epoch(learner) == {"head.weight", "head.bias"}
    assert "backbone.net.layer4.0.conv1.weight" in changed_by_an_epoch(learner)
    assert graphs == [False, False, False, True]


@pytest.mark.parametrize("name", ["efficientnet_b0", "vgg11", "test_convnext"])
def test_blocks_share_out_every_weight_of_other_backbones(name):
    backbone = Backbone(name, 32)
    blocks = backbone.blocks()
    assert all(blocks)
    assert sorted(id(p) for block in blocks for p in block) == sorted(map(id, backbone.parameters()))


def test_alexnet_starts_from_torchvisions_file(tmp_path):
    colour, images = torchvision.models.alexnet(), torch.randn(2, 1, 64, 64)
    torch.save({f"features.{key}": value for key, value in colour.features.state_dict().items()}, tmp_path / "a.pth")
    grey = Backbone("alexnet", 64)
    load_weights(grey, store_weights("alexnet", 64, 1, tmp_path / "a.pth"))
    torch.testing.assert_close(grey(images), colour.features(images.repeat(1, 3, 1, 1)).mean(dim=(2, 3)))
