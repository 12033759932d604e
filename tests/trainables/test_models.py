import math

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from kneetune.errors import UserError
from kneetune.trainables.models.backbones import Backbone, load_weights, store_weights
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.optimizers import learning_rate
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.binary.task import weighted_loss, weighted_targets
from tests.support import ONE_TRIAL, python, specs_for


@pytest.mark.parametrize("pooling", ["logit_max", "feature_max", "attention"])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet", "test_vit", "vgg11", "alexnet"])
def test_an_exams_result_does_not_depend_on_its_batch(backbone, pooling):
    model = MRNet(Settings(backbone=backbone, pooling=pooling, image_size=32), outputs=2).eval()
    exams = [torch.randint(256, (count, 1, 32, 32), dtype=torch.uint8) for count in (1, 4, 2)]
    with torch.no_grad():
        alone = torch.cat([model(exam, [len(exam)]) for exam in exams])
        torch.testing.assert_close(model(torch.cat(exams), [1, 4, 2]), alone, atol=1e-5, rtol=1e-4)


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
from kneetune.errors import UserError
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
    targets = torch.from_numpy(weighted_targets(labels, np.arange(5)))
    assert targets[:, 1, 0].tolist() == [3, 1, 1, 1, 0, 3]
    assert float(weighted_loss(torch.zeros(6, 1), targets)) == pytest.approx(9 * math.log(2) / 6)


def test_warm_up_and_cosine_match_their_closed_forms():
    settings = Settings(lr=0.03, schedule="cosine", warmup_steps=5, epochs=3)
    rates = [learning_rate(settings, 10, [1.0] * epoch, step) for epoch in range(3) for step in range(10)]
    expected = [0.03 * (i + 1) / 5 for i in range(5)] + [0.015 * (1 + math.cos(math.pi * i / 25)) for i in range(25)]
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_plateau_matches_pytorch(seed):
    settings, losses = Settings(lr=1.0), np.random.default_rng(seed).random(25).tolist()
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=1.0)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=3, factor=0.3)
    for epoch, loss in enumerate(losses, start=1):
        plateau.step(loss)
        assert learning_rate(settings, 10, losses[:epoch], 0) == pytest.approx(optimizer.param_groups[0]["lr"])
