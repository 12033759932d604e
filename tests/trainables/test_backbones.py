import math

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from kneetune.errors import DamagedFile, UserError
from kneetune.trainables.device import Device
from kneetune.trainables.models.backbones import Backbone, load_weights, store_weights
from kneetune.trainables.models.blank import BlankWeights
from kneetune.trainables.tasks.classification.heads import Heads
from kneetune.trainables.tasks.classification.loss import weighted_loss
from kneetune.trainables.trial import Trial
from tests.support import ONE_TRIAL, ONE_UNET, UNET, python, specs_for


def test_a_one_channel_stem_equals_a_repeated_image_under_the_supplied_weights(tmp_path):
    colour = timm.create_model("test_resnet").eval()
    save_file(colour.state_dict(), tmp_path / "model.safetensors")
    grey, images = Backbone("test_resnet", 32).eval(), torch.randn(2, 1, 32, 32)
    load_weights(grey, store_weights("test_resnet", 32, 1, tmp_path / "model.safetensors"))
    expected = colour.forward_head(colour.forward_features(images.repeat(1, 3, 1, 1)), pre_logits=True)
    torch.testing.assert_close(grey(images), expected, atol=1e-5, rtol=1e-4)


def test_weights_of_another_model_are_refused(tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "vit.safetensors")
    with pytest.raises(UserError, match="does not hold 'test_resnet' weights"):
        store_weights("test_resnet", 32, 1, tmp_path / "vit.safetensors")


def test_weights_that_cannot_be_had_are_an_error_that_says_how_to_supply_them(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    code = """
from kneetune.errors import DamagedFile, UserError
from kneetune.trainables.trial import Trial
from kneetune.trainables.device import Device
from kneetune.trainables.models.backbones import store_weights
try:
    store_weights("test_resnet", 32, 1, None)
except UserError as error:
    print(error)
"""
    assert "weights.test_resnet=FILE" in python(code)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trial.backbone=resnet_18"], "Did you mean 'resnet18'"),
        (["trial.backbone=resnet18.tv"], "has no weights 'tv'"),
        (["trial.backbone=hf-hub:timm/resnet18"], "has no model"),
        (["trial.pretrained=missing.pt"], "missing.pt is no file"),
        (["trial.slices=1", "trial.batch_size=1"], "Raise trial.image_size or trial.batch_size"),
    ],
)
def test_a_recipe_that_cannot_run_is_refused_before_training(phantoms, arguments, cause):
    with pytest.raises(UserError, match=cause):
        specs_for(phantoms, *ONE_TRIAL, *arguments)


def test_positives_are_weighted_by_the_training_rows_and_missing_labels_not_at_all():
    labels = np.array([[1], [0], [0], [0], [np.nan], [1]], np.float32)
    targets = torch.from_numpy(Heads(["acl"], {}).loss_targets(labels, np.arange(5)))
    assert targets[:, 1, 0].tolist() == [3, 1, 1, 1, 0, 3]
    assert float(weighted_loss(torch.zeros(6, 1), targets)) == pytest.approx(9 * math.log(2) / 6)


@pytest.mark.parametrize("entry", ["weights", "masks"])
def test_a_trial_names_a_damaged_cache_entry_instead_of_training_on_it(entry, phantoms, volumes, tmp_path, monkeypatch):
    monkeypatch.setenv("KNEETUNE_CACHE", str(tmp_path / "cache"))
    if entry == "weights":
        save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "start.safetensors")
        (spec,) = specs_for(phantoms, *ONE_TRIAL, f"trial.pretrained={tmp_path / 'start.safetensors'}")
        file = tmp_path / "cache" / spec.weights
    else:
        (spec,) = specs_for(volumes, *UNET, *ONE_UNET, "planes=[sagittal]")
        file = tmp_path / "cache" / spec.masks / "0.npz"
    file.write_bytes(file.read_bytes()[:-100] + b"x" * 100)
    with pytest.raises(DamagedFile, match=getattr(spec, entry)):
        Trial(spec, Device.find("float32", gpu=False)).step()


def test_a_convnext_takes_images_that_are_smaller_than_its_stride():
    backbone = Backbone("test_convnext", image_size=28)
    assert backbone(torch.zeros(2, 1, 16, 16)).shape == (2, backbone.width)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "alexnet"])
def test_a_blank_backbone_draws_nothing_and_gives_the_outputs_of_the_weights_that_it_loads(name):
    trained, images = Backbone(name, 64).eval(), torch.rand(2, 1, 64, 64)
    before = torch.get_rng_state()
    with BlankWeights():
        blank = Backbone(name, 64).eval()
    assert torch.equal(torch.get_rng_state(), before)
    blank.load_state_dict(trained.state_dict())
    assert torch.equal(blank(images), trained(images))
