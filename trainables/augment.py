"""The papers' augmentation policies. Each is a few stages, and each stage fires with probability `p`."""

import albumentations as A
import numpy as np

CROP = 150 / 256  # the share of each side that a crop keeps
CROPPING = ("full", "reduced")  # the policies whose last stage is a crop
DEGREES = 25  # the largest rotation of the geometric policy
SHIFT = 25 / 224  # and its largest shift, as a share of the side


def crop_size(image_size: int) -> int:
    return round(image_size * CROP)


class Policy:
    """A policy augments a sample with one draw, which all its slices and its mask share.

    Crops are not resized back. So the caller draws the crop stage itself, with probability `crop_p`, and batches
    samples of like size.
    """

    def __init__(self, p: float, image_size: int, name: str = "full") -> None:
        self.p = p
        self.crop_p = p if name in CROPPING else 0
        self.stages = _stages(name)
        side = crop_size(image_size)
        self.crop = _one_of(A.CenterCrop(side, side), A.RandomCrop(side, side))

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
            stage.set_random_seed(int(random.integers(2**32)))
            arrays = stage(**arrays)
        return {name: array.reshape(array.shape[:3]) for name, array in arrays.items()}


def _stages(name: str) -> list[A.Compose]:
    """Return a policy's stages, except for its crop."""
    flip = A.Compose([A.HorizontalFlip(p=1)], strict=True)
    if name == "flip":
        return [flip]

    if name == "geometric":  # Bien et al. 2018
        shifts = {"x": (-SHIFT, SHIFT), "y": (-SHIFT, SHIFT)}
        move = A.Affine(rotate=(-DEGREES, DEGREES), translate_percent=shifts, p=1)
        return [A.Compose([move, A.HorizontalFlip(p=0.5)], strict=True)]

    contrast = A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2)
    if name == "reduced":  # Azcona et al. 2020, sections 4.2 to 4.4
        return [flip, _one_of(contrast, A.RandomGamma()), _one_of(A.Sharpen(), A.Emboss())]

    # The full policy is from section 4.1 of the same paper.
    brightness = A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0)
    return [
        flip,
        _one_of(contrast, A.RandomGamma(), brightness),
        _one_of(A.CLAHE(clip_limit=2), A.Sharpen(), A.Emboss(), A.RandomBrightnessContrast()),
    ]


def _one_of(*transforms: A.BasicTransform) -> A.Compose:
    """Return a stage that applies one of these transforms, with equal odds."""
    for transform in transforms:
        transform.p = 1  # `OneOf` takes these as odds, and their defaults differ
    return A.Compose([A.OneOf(list(transforms), p=1)], strict=True)
