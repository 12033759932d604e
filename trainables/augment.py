"""The augmentation policies. Each is a few stages, and each stage fires with probability `p`."""

import threading
from collections.abc import Sequence
from typing import Any

import albumentations as A
import cv2
import numpy as np

CROP = 150 / 256  # the share of each side that a crop keeps
CROPPING = ("full", "reduced")  # the policies whose last stage is a crop
DEGREES = 25  # the largest rotation of the geometric policy
SHIFT = 25 / 224  # and its largest shift, as a share of the side
MILD_DEGREES = 10  # the same for the mild and affine policies, which also zoom
MILD_SHIFT = 0.06
MILD_ZOOM = 0.1

# `A.Compose` and `A.OneOf` could hold these, but to seed and check them takes longer than to augment a small image.
Choice = Sequence[A.BasicTransform]  # one of these transforms is applied, with equal odds
Stage = Sequence[Choice]  # these follow one another


def crop_size(image_size: int) -> int:
    return round(image_size * CROP)


class Policy(threading.local):
    """A policy augments a sample with one draw, which all its slices and its mask share.

    Crops are not resized back. So the caller draws the crop stage itself, with probability `crop_p`, and batches
    samples of like size. A transform holds its seed, so each thread that uses a policy gets transforms of its own.
    """

    def __init__(self, p: float, image_size: int, name: str = "full") -> None:
        self.p = p
        self.crop_p = p if name in CROPPING else 0
        self.stages = _stages(name)
        side = crop_size(image_size)
        self.crop: Stage = [[A.CenterCrop(side, side), A.RandomCrop(side, side)]]

    def __call__(self, pixels: np.ndarray, crop: bool, seed: int) -> np.ndarray:
        """Augment uint8 slices (slices, size, size). A crop makes them smaller."""
        return self._apply(crop, seed, images=pixels[..., None])["images"]

    def with_mask(self, pixels: np.ndarray, mask: np.ndarray, crop: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Augment slices with a mask (size, size). It is moved without interpolation, and what comes into view is 0."""
        result = self._apply(crop, seed, images=pixels[..., None], masks=mask[None, ..., None])
        return result["images"], result["masks"][0]

    def _apply(self, crop: bool, seed: int, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        """Augment arrays (count, size, size, 1), named as albumentations expects, and drop that last axis."""
        random = np.random.default_rng(seed)
        fired = [stage for stage in self.stages if random.random() < self.p]
        if crop:
            fired.append(self.crop)
        for stage in fired:
            for choice in stage:
                # Each has a seed of its own: with the same one, a flip would depend on the shift before it.
                arrays = _apply_one_of(choice, int(random.integers(2**32)), arrays)
        return {name: array.reshape(array.shape[:3]) for name, array in arrays.items()}


class _AffineBySlice(A.Affine):
    """This moves slices straight into one array. Its parent's checks and copies take longer than the moving does."""

    def apply_to_images(self, images: np.ndarray, **params: Any) -> np.ndarray:
        moved = np.empty(images.shape, images.dtype)
        matrix, size = params["matrix"][:2], (images.shape[2], images.shape[1])
        for image, place in zip(images, moved, strict=True):
            cv2.warpAffine(image, matrix, size, dst=place, flags=self.interpolation)  # what comes into view is 0
        return moved


class _Flip(A.HorizontalFlip):
    """This mirrors all the slices in one call. NumPy takes several times as long to copy bytes backwards."""

    def apply_to_images(self, images: np.ndarray, *_: Any, **params: Any) -> np.ndarray:
        return cv2.flip(images.reshape(-1, images.shape[2]), 1).reshape(images.shape)


def _apply_one_of(choice: Choice, seed: int, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    transform = choice[0]
    if len(choice) > 1:
        transform = choice[int(np.random.default_rng(seed).random() * len(choice))]
    transform.set_random_seed(seed)
    return transform(force_apply=True, **arrays)


def _stages(name: str) -> list[Stage]:
    """Return a policy's stages, except for its crop."""
    flip: Stage = [[_Flip()]]
    if name == "flip":
        return [flip]

    if name == "geometric":  # Bien et al. 2018
        shifts = {"x": (-SHIFT, SHIFT), "y": (-SHIFT, SHIFT)}
        move = _AffineBySlice(rotate=(-DEGREES, DEGREES), translate_percent=shifts)
        return [[[move], [_Flip(), A.NoOp()]]]

    if name in ("mild", "affine"):
        shifts = {"x": (-MILD_SHIFT, MILD_SHIFT), "y": (-MILD_SHIFT, MILD_SHIFT)}
        zoom = (1 - MILD_ZOOM, 1 + MILD_ZOOM)
        turn = (-MILD_DEGREES, MILD_DEGREES)
        move = _AffineBySlice(rotate=turn, translate_percent=shifts, scale=zoom, keep_ratio=True)
        if name == "affine":  # a flip would exchange labels such as medial and lateral, or anterior and posterior
            return [[[move]]]
        return [[[move], [_Flip(), A.NoOp()]]]

    contrast = A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2)
    if name == "reduced":  # Azcona et al. 2020, sections 4.2 to 4.4
        return [flip, [[contrast, A.RandomGamma()]], [[A.Sharpen(), A.Emboss()]]]

    # The full policy is from section 4.1 of the same paper.
    brightness = A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0)
    tones: Stage = [[contrast, A.RandomGamma(), brightness]]
    filters: Stage = [[A.CLAHE(clip_limit=2), A.Sharpen(), A.Emboss(), A.RandomBrightnessContrast()]]
    return [flip, tones, filters]
