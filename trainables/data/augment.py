"""The augmentation policy of Azcona et al. 2020: four stages, each fired with probability `p`."""

import albumentations as A
import numpy as np

CROP = 150 / 256


def crop_size(image_size: int) -> int:
    return round(image_size * CROP)


class Policy:
    """Augments one exam with one draw, shared by its slices.

    Crops are not resized back, so the caller draws the crop stage itself and batches exams of like size.
    """

    def __init__(self, p: float, image_size: int) -> None:
        self.p = p
        side = crop_size(image_size)
        contrast = A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2)
        brightness = A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0)
        self.stages = [
            A.Compose([A.HorizontalFlip(p=1)], strict=True),
            _one_of(contrast, A.RandomGamma(), brightness),
            _one_of(A.CLAHE(clip_limit=2), A.Sharpen(), A.Emboss(), A.RandomBrightnessContrast()),
        ]
        self.crop = _one_of(A.CenterCrop(side, side), A.RandomCrop(side, side))

    def __call__(self, pixels: np.ndarray, crop: bool, seed: int) -> np.ndarray:
        """(slices, size, size) uint8 -> the same, or smaller if cropped."""
        random = np.random.default_rng(seed)
        fired = [stage for stage in self.stages if random.random() < self.p]
        images = pixels[..., None]
        for stage in [*fired, self.crop] if crop else fired:
            stage.set_random_seed(int(random.integers(2**32)))
            images = stage(images=images)["images"]
        return images.reshape(images.shape[:3])


def _one_of(*transforms: A.BasicTransform) -> A.Compose:
    for transform in transforms:
        transform.p = 1  # equal odds; the crops default to 1, the others to 0.5
    return A.Compose([A.OneOf(list(transforms), p=1)], strict=True)
