"""Preprocessing, the cache, augmentation and batching."""

import shutil

import numpy as np
import pytest

from kneetune.data.exams import Stack
from kneetune.data.framing import Framing
from kneetune.data.preprocess import prepare, ranged_slices, slice_count, slice_weights, window
from kneetune.data.readers import read_exams
from kneetune.data.splits import TEST
from kneetune.data.views import Views, load_targets
from kneetune.trainables.augment import Policy
from kneetune.trainables.samples import layout
from kneetune.trainables.settings import Settings
from kneetune.trainables.training_set import ExamTargets, TrainingSet
from tests.support import ONE_TRIAL, specs_for, write_stack

NOISE = np.random.default_rng(0).integers(20, 200, size=(6, 32, 32), dtype=np.uint8)


def test_interpolation_matches_the_papers_example():
    np.testing.assert_allclose(slice_weights(5, 4)[0], [0.8, 0.2, 0, 0, 0])
    for source, target in [(61, 15), (17, 15), (3, 8)]:
        np.testing.assert_allclose(slice_weights(source, target).sum(axis=1), 1, rtol=1e-5)


def test_intensities_do_not_depend_on_the_stored_range_or_on_a_hot_voxel():
    hot = NOISE.astype(np.float32) * 1e4 - 5
    hot[0, 0, 0] = 1e12
    for stored in (NOISE.astype(np.uint16) * 200, hot):
        assert np.abs(window(stored).astype(int) - window(NOISE)).ravel()[1:].max() <= 1


def test_a_small_shape_on_a_flat_background_survives():
    voxels = np.zeros((20, 64, 64), np.uint8)
    voxels[10, 30:32, 30:32] = 7
    np.testing.assert_array_equal(window(voxels), (voxels > 0) * 255)


def test_slices_keep_their_physical_proportions():
    pixels = prepare(Stack(NOISE, spacing=(3.0, 1.0, 0.5)), Framing(image_size=16))
    assert np.flatnonzero(pixels.any(axis=(0, 1))).tolist() == list(range(4, 12))


def test_centre_slices_and_crop():
    pixels = prepare(Stack(NOISE), Framing(image_size=16, centre_slices=2, centre_crop=0.5))
    np.testing.assert_array_equal(pixels, window(NOISE[2:4, 8:24, 8:24].copy()))


@pytest.mark.parametrize("stored", [1, 3, 6])
@pytest.mark.parametrize(
    "framing",
    [{"centre_slices": 4}, {"centre_slices": 4, "pad_slices": True}, {"slice_ranges": "1-1+4-6/6"}, {"slices": 5}],
)
def test_the_planned_slice_count_is_the_prepared_one(stored, framing):
    framing = Framing(image_size=16, **framing)
    assert len(prepare(Stack(NOISE[:stored]), framing)) == slice_count(stored, framing)


def test_thin_exams_are_padded_with_black_on_both_sides():
    pixels = prepare(Stack(NOISE[:2]), Framing(image_size=32, centre_slices=5, pad_slices=True))
    assert pixels.any(axis=(1, 2)).tolist() == [False, True, True, False, False]


def test_slice_ranges_are_the_papers_and_scale_to_other_counts():
    assert ranged_slices(160, "31-70+91-110/160") == [*range(30, 70), *range(90, 110)]
    assert ranged_slices(16, "31-70+91-110/160") == [3, 4, 5, 6, 9, 10]


@pytest.mark.parametrize(
    ("counts", "settings", "expected"),
    [
        ([3], {}, [[[0], [1], [2]]]),
        ([2, 2], {"slice_input": "adjacent"}, [[[0, 0, 1], [0, 1, 1], [2, 2, 3], [2, 3, 3]]]),
        ([5], {"sections": 2}, [[[0], [2], [4]], [[1], [3]]]),
        ([2], {"sections": 4}, [[[0]], [[1]]]),
        ([2], {"sample": "slice", "slice_input": "adjacent"}, [[[0, 0, 1]], [[0, 1, 1]]]),
        ([2, 2], {"slice_input": "stacked"}, [[[0, 1, 2, 3]]]),
    ],
)
def test_how_slices_become_samples(counts, settings, expected):
    assert [sample.tolist() for sample in layout(counts, Settings(**settings))] == expected


def test_the_cache_keeps_each_exams_slices_and_follows_content_not_location(phantoms, tmp_path):
    (spec,) = specs_for(phantoms, *ONE_TRIAL)
    views = Views(spec.views)
    for row, exam in enumerate(read_exams(phantoms).rows):
        np.testing.assert_array_equal(views[row][0], prepare(exam.images["axial"].load(), spec.settings))
    moved = shutil.copytree(phantoms, tmp_path / "moved")
    assert specs_for(moved, *ONE_TRIAL)[0].views == spec.views
    write_stack(moved / "train" / "axial" / "0003.npy")
    assert specs_for(moved, *ONE_TRIAL)[0].views != spec.views


def test_trials_cannot_read_test_labels(phantoms):
    labels, fold = load_targets(specs_for(phantoms, *ONE_TRIAL)[0].targets)
    np.testing.assert_array_equal(np.isnan(labels[:, 0]), fold == TEST)


@pytest.mark.parametrize(("name", "crop"), [("full", False), ("full", True), ("reduced", True), ("geometric", False)])
def test_one_draw_is_shared_by_an_exams_slices(name, crop):
    exam, policy = np.repeat(NOISE[:1], 5, axis=0), Policy(1, 32, name)
    results = [policy(exam, crop, seed) for seed in range(60)]
    assert all((result == result[0]).all() for result in results)
    assert {result.shape for result in results} == {(5, 19, 19) if crop else (5, 32, 32)}
    assert len({result.tobytes() for result in results}) > 50


def test_the_geometric_policy_shifts_and_flips_independently():
    spots = np.zeros((2, 224, 224), np.uint8)
    spots[0, 110:114, 110:114] = spots[1, 110:114, 150:154] = 255
    policy = Policy(1, 224, "geometric")
    middle, side = np.array([[image.nonzero()[1].mean() for image in policy(spots, False, s)] for s in range(400)]).T
    outcomes = np.bincount(2 * (middle > 111.5) + (side < middle), minlength=4)
    np.testing.assert_allclose(outcomes / 400, 0.25, atol=0.07)


@pytest.mark.parametrize(("name", "flipped_share"), [("mild", 0.5), ("affine", 0)])
def test_the_mild_policies_move_an_image_a_little_and_only_one_flips_it(name, flipped_share):
    spot = np.zeros((1, 100, 100), np.uint8)
    spot[0, 48:52, 78:82] = 255
    policy = Policy(1, 100, name)
    columns = np.array([policy(spot, False, seed)[0].nonzero()[1].mean() for seed in range(200)]) - 49.5
    assert np.mean(columns < 0) == pytest.approx(flipped_share, abs=0.1)
    assert 19 < np.abs(columns).min() < 26 and 34 < np.abs(columns).max() < 41


@pytest.mark.parametrize("augmentation", ["full", "geometric"])
def test_batches_that_threads_prepare_ahead_are_the_same(augmentation):
    rows, settings = np.arange(300), Settings(augmentation=augmentation, augment_p=0.7, image_size=32, batch_size=4)
    training_set = TrainingSet([[NOISE]] * 300, rows, settings, ExamTargets(rows))
    plain, ahead = ([(b.pixels, rows) for b, rows in training_set.epoch(1, threads)] for threads in (0, 4))
    np.testing.assert_equal(ahead, plain)


def epoch(p, seed, exams=200, batch_size=8):
    rows, settings = np.arange(exams), Settings(augment_p=p, image_size=32, batch_size=batch_size)
    batches = TrainingSet([[NOISE[:2]]] * exams, rows, settings, ExamTargets(rows)).epoch(seed)
    return [(row, batch.pixels[2 * i : 2 * i + 2, 0]) for batch, rows in batches for i, row in enumerate(rows)]


def test_augmentation_differs_between_epochs_and_repeats_for_a_seed():
    first, again, second = (dict(epoch(1, seed)) for seed in (1, 1, 2))
    assert all(np.array_equal(first[row], again[row]) for row in first)
    assert sum(np.array_equal(first[row], second[row]) for row in first) < 3


@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_each_of_four_stages_fires_with_probability_p_and_every_exam_is_seen_once(p):
    seen = epoch(p, seed=0, exams=600)
    assert sorted(row for row, _ in seen) == list(range(600))
    assert np.mean([pixels.shape[1] < 32 for _, pixels in seen]) == pytest.approx(p, abs=0.05)
    assert np.mean([np.array_equal(pixels, NOISE[:2]) for _, pixels in seen]) == pytest.approx((1 - p) ** 4, abs=0.05)
