"""The papers' augmentation policies. Each is a few stages, and each stage fires with probability `p`."""

import albumentations as A
import numpy as np

CROP = 150 / 256
CROPPING = ("full", "reduced")
DEGREES, SHIFT = 25, 25 / 224


def crop_size(image_size: int) -> int:
    return round(image_size * CROP)


class Policy:
    """Augments one sample with one draw, shared by its slices and its mask.

    Crops are not resized back, so the caller draws the crop stage itself and batches samples of like size.
    """

    def __init__(self, p: float, image_size: int, name: str = "full") -> None:
        self.p, self.crop_p = p, p * (name in CROPPING)
        self.stages = _stages(name)
        side = crop_size(image_size)
        self.crop = _one_of(A.CenterCrop(side, side), A.RandomCrop(side, side))

    def __call__(self, pixels: np.ndarray, crop: bool, seed: int) -> np.ndarray:
        """(slices, size, size) uint8 -> the same, or smaller if cropped."""
        return self._apply(crop, seed, images=pixels[..., None])["images"]

    def with_mask(self, pixels: np.ndarray, mask: np.ndarray, crop: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The mask is (size, size). It is moved without interpolation, and what comes into view is 0."""
        result = self._apply(crop, seed, images=pixels[..., None], masks=mask[None, ..., None])
        return result["images"], result["masks"][0]

    def _apply(self, crop: bool, seed: int, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        random = np.random.default_rng(seed)
        fired = [stage for stage in self.stages if random.random() < self.p]
        for stage in [*fired, self.crop] if crop else fired:
            stage.set_random_seed(int(random.integers(2**32)))
            arrays = stage(**arrays)
        return {name: array.reshape(array.shape[:3]) for name, array in arrays.items()}


def _stages(name: str) -> list[A.Compose]:
    flip = A.Compose([A.HorizontalFlip(p=1)], strict=True)
    if name == "flip":
        return [flip]
    if name == "geometric":  # Bien et al. 2018
        shift = dict.fromkeys("xy", (-SHIFT, SHIFT))
        moves = [A.Affine(rotate=(-DEGREES, DEGREES), translate_percent=shift, p=1), A.HorizontalFlip(p=0.5)]
        return [A.Compose(moves, strict=True)]
    contrast = A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2)
    if name == "reduced":  # Azcona et al. 2020, sections 4.2 to 4.4
        return [flip, _one_of(contrast, A.RandomGamma()), _one_of(A.Sharpen(), A.Emboss())]
    brightness = A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0)
    return [
        flip,
        _one_of(contrast, A.RandomGamma(), brightness),
        _one_of(A.CLAHE(clip_limit=2), A.Sharpen(), A.Emboss(), A.RandomBrightnessContrast()),
    ]


def _one_of(*transforms: A.BasicTransform) -> A.Compose:
    for transform in transforms:
        transform.p = 1  # equal odds; the crops default to 1, the others to 0.5
    return A.Compose([A.OneOf(list(transforms), p=1)], strict=True)
