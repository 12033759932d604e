"""The U-Net, its losses and its metrics."""

import itertools
from typing import get_args
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import ndimage

from kneetune.trainables.augment import Policy
from kneetune.trainables.device import Device
from kneetune.trainables.models.unet import UNet, fitted_depth
from kneetune.trainables.settings import Activation, Settings
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.segmentation import metrics
from kneetune.trainables.tasks.segmentation.losses import boundary_weights, probabilities, segmentation_loss
from kneetune.trainables.tasks.segmentation.metrics import compare, mean_score
from kneetune.trainables.tasks.segmentation.targets import LABEL_BITS, encode
from kneetune.trainables.trial import Trial
from tests.support import ONE_UNET, UNET, specs_for

# MONAI marks two classes that are not used here with a decorator that torch 2.16 lacks.
with mock.patch("torch.jit.interface", lambda marked: marked, create=True):
    from monai.losses import DiceLoss
    from monai.metrics import compute_average_surface_distance, compute_dice, compute_hausdorff_distance

SPACING = (3.0, 0.5, 0.7)
LOSSES = ["cross_entropy", "dice", "focal", "dice_cross_entropy"]
LAST = ["none", "relu", "sigmoid", "softmax"]


def unet(**settings):
    return Settings(network="unet", **settings)


def volume(*boxes, shape=(8, 20, 20)):
    classes = np.zeros(shape, np.uint8)
    for label, box in enumerate(boxes, start=1):
        classes[box] = label
    return classes


def test_the_papers_network_has_23_million_weights():
    with torch.device("meta"):
        assert sum(p.numel() for p in UNet(unet(), 5).parameters()) == pytest.approx(23e6, rel=0.02)
    assert [fitted_depth(7, size) for size in (384, 256, 56, 16)] == [7, 7, 4, 3]


@pytest.mark.parametrize("shape", [(16, 16), (35, 50), (5, 9)])
def test_any_slice_size_works(shape):
    model = UNet(unet(unet_depth=3, unet_width=2), 3)
    assert model(torch.zeros(2, 1, 1, *shape), torch.ones(2, 1, dtype=torch.bool)).shape == (2, 3, *shape)


@pytest.fixture
def case():
    coded = torch.from_numpy(encode(volume(np.s_[:, 2:9, 2:9], np.s_[:, 12:, 10:], shape=(2, 20, 20))))
    return torch.randn(2, 3, 20, 20, generator=torch.Generator().manual_seed(0)), coded, (coded % 2**LABEL_BITS).long()


def test_every_pair_of_loss_and_activation_differs_and_is_least_at_the_mask(case):
    start, coded, labels = case
    values = set()
    for loss, activation, boundary in itertools.product(LOSSES, LAST, (False, True)):
        settings = unet(loss=loss, activation=activation, boundary=boundary)
        values.add(round(float(segmentation_loss(settings, start, coded)), 5))
        z = (0.1 * start + 0.5).requires_grad_()
        optimizer = torch.optim.Adam([z], 0.05)
        for _ in range(40):
            optimizer.zero_grad()
            segmentation_loss(settings, z, coded).backward()
            optimizer.step()
        assert torch.equal(probabilities(z, settings).argmax(dim=1), labels), settings
        assert segmentation_loss(settings, 1e4 * start, coded).isfinite()
    assert len(values) == 32


def test_under_softmax_the_losses_are_the_libraries(case):
    z, coded, labels = case
    expected = torch.nn.functional.cross_entropy(z, labels)
    torch.testing.assert_close(segmentation_loss(unet(), z, coded), expected)
    dice = DiceLoss(softmax=True, to_onehot_y=True, squared_pred=True, batch=True, smooth_nr=1, smooth_dr=1)
    torch.testing.assert_close(segmentation_loss(unet(loss="dice"), z, coded), dice(z, labels[:, None]))


def test_boundary_weights_follow_their_formula_and_the_augmentation():
    classes = volume(np.s_[:, :, 12:], shape=(1, 32, 32))
    coded = encode(classes)
    distance = np.minimum(np.r_[11:-1:-1, 0:20], 7)
    np.testing.assert_allclose(
        boundary_weights(torch.from_numpy(coded))[0, 5], 1 + 4 * np.exp(-(distance**2) / 8), 1e-5
    )
    for name, seed in itertools.product(("flip", "geometric", "affine"), range(5)):
        image, moved = Policy(1, 32, name).with_mask(classes * 255, coded[0], False, seed)
        assert np.mean((image[0] > 127) == (moved % 2**LABEL_BITS > 0)) > 0.97
        assert set(np.unique(moved)) <= {0, *np.unique(coded)}


def test_distances_of_hand_computed_shapes():
    # Two sheets, two slices of 3 mm apart; and two voxels, 3 rows and 4 columns apart.
    first, second = volume(np.s_[1, :9, :9], np.s_[7, 12, 12]), volume(np.s_[3, :9, :9], np.s_[7, 15, 16])
    apart = np.hypot(3 * 0.5, 4 * 0.7)
    np.testing.assert_allclose(compare(first, second, 2, SPACING), [[0, 0], [6, apart], [6, apart]], rtol=1e-6)
    # A line of 10 voxels against its first 6: four of 16 distances are not 0, but 0.7 to 2.8 mm.
    dice, assd, hd95 = compare(volume(np.s_[2, 2, :10]), volume(np.s_[2, 2, :6]), 1, SPACING)[:, 0]
    assert (dice, assd, hd95) == pytest.approx((12 / 16, 7.0 / 16, 2.1 + 0.55 * 0.7))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("method", ["tree", "map"])
@pytest.mark.parametrize("seed", range(3))
def test_the_metrics_are_monais(seed, method, monkeypatch):
    for cost in ("TREE_POINT", "FAR_POINT"):
        monkeypatch.setattr(metrics, cost, 0 if method == "tree" else 10**6)
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 3, 10, 30, 26)), (0, 0, 1, 3, 3))
    first, second = fields.argmax(axis=1).astype(np.uint8)
    pair = [torch.from_numpy(np.stack([one == label for label in range(3)])[None]) for one in (first, second)]
    expected = [
        compute_dice(*pair, include_background=False),
        compute_average_surface_distance(*pair, symmetric=True, spacing=SPACING),
        compute_hausdorff_distance(*pair, percentile=95, spacing=SPACING),
    ]
    np.testing.assert_allclose(compare(first, second, 2, SPACING), torch.cat(expected), rtol=1e-4)


def test_an_absent_label_is_left_out_and_a_missed_or_invented_one_scores_worst():
    truth, diagonal = volume(np.s_[2:4, 2:6, 2:6]), np.linalg.norm([24, 10, 14])
    empty = compare(np.zeros_like(truth), truth, 2, SPACING)
    np.testing.assert_allclose(empty, [[0, np.nan], [diagonal, np.nan], [diagonal, np.nan]])
    np.testing.assert_allclose(compare(2 * truth, truth, 2, SPACING), [[0, 0], [diagonal] * 2, [diagonal] * 2])
    assert mean_score(np.array([[1, np.nan], [0.5, 0.25]])) == pytest.approx((0.75 + 0.25) / 2)


def test_every_setting_changes_a_segmenters_training(volumes, monkeypatch):
    monkeypatch.setattr(TrialSpec, "seed_for", lambda *_, **__: 0)
    changes = [
        *(f"activation={name}" for name in get_args(Activation)), *(f"loss={name}" for name in LOSSES[1:]),
        "boundary=false", "hidden_activation=leaky_relu", "slice_input=adjacent", "unet_depth=3", "unet_width=6",
        "augmentation=full", "field_mm=120", "weight_averaging=1",
    ]  # fmt: skip
    losses = set()
    for change in changes:
        (spec,) = specs_for(volumes, *UNET, *ONE_UNET, "planes=[sagittal]", f"trial.{change}")
        losses.add(Trial(spec, Device.find("float32", gpu=False)).step().figures.tuning_loss)
    assert len(losses) == len(changes)
