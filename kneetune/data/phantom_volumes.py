"""The demo data for segmenters is knee-like volumes with masks, in the nnU-Net layout. They prove no accuracy."""

import json
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from kneetune.cache import cached
from kneetune.data.exams import DEMO_MARKER, Grid
from kneetune.data.formats import scans

VERSION = 1
LABELS = {"background": 0, "femur": 1, "femoral_cartilage": 2, "tibia": 3, "tibial_cartilage": 4}
GREYS = np.array([90, 40, 220, 55, 190])  # by label
FIELD = 96  # millimetres a side


def demo_volumes() -> Path:
    """Return the demo's folder in the cache."""

    def build(root: Path) -> None:
        write_volumes(root, count=40, slices=12, size=32)
        (root / DEMO_MARKER).write_text("Generated phantoms. Scores on them prove no accuracy.\n")

    return cached(f"demo/volumes-{VERSION}", build)


def write_volumes(root: Path, count: int, slices: int, size: int) -> None:
    """Write a data set of sagittal slices: columns run to the back, rows down and slices to the left."""
    random = np.random.default_rng(0)
    spacing = (FIELD / size, FIELD / size, 0.6 * FIELD / slices)
    grid = Grid(geometry=((0, 0, 0), spacing, (0, 0, 1, 1, 0, 0, 0, -1, 0)))
    for folder in ("imagesTr", "labelsTr"):
        (root / folder).mkdir(parents=True)
    for number in range(count):
        mask = draw_mask((slices, size, size), random)
        blurred = gaussian_filter(GREYS[mask] * random.uniform(0.8, 1.1), sigma=(0.3, 0.7, 0.7))
        image = blurred + 16 * random.standard_normal(mask.shape)
        scans.write(root / "imagesTr" / f"knee{number:03d}_0000.nii.gz", np.abs(image).astype(np.int16), grid)
        scans.write(root / "labelsTr" / f"knee{number:03d}.nii.gz", mask, grid)
    described = {"channel_names": {"0": "dess"}, "labels": LABELS, "file_ending": ".nii.gz", "numTraining": count}
    (root / "dataset.json").write_text(json.dumps(described, indent=1))


def draw_mask(shape: tuple[int, int, int], random: np.random.Generator) -> np.ndarray:
    """Draw two rounded bone ends that face each other, each under a cap of cartilage."""
    axes = [np.linspace(-reach, reach, n, dtype=np.float32) for reach, n in zip((0.6, 1, 1), shape, strict=True)]
    pose = Rotation.from_rotvec(random.uniform(-0.15, 0.15, 3)).as_matrix() * random.uniform(0.9, 1.1)
    grids = np.meshgrid(*axes, indexing="ij", sparse=True)
    # The coordinates of every voxel, in the turned and scaled knee.
    across, down, back = (a * grids[0] + b * grids[1] + c * grids[2] for a, b, c in pose.tolist())
    down = down + random.uniform(-0.1, 0.1)
    mask = np.zeros(shape, np.uint8)
    # Each is a bone's label, its cartilage's, the distance from the joint along the bone, and the bone's width.
    femur = (LABELS["femur"], LABELS["femoral_cartilage"], -down, 0.55)
    tibia = (LABELS["tibia"], LABELS["tibial_cartilage"], down, 0.65)
    for bone, cartilage, away, width in (femur, tibia):
        radius = np.sqrt((across / 0.75) ** 2 + (back / width) ** 2 + (np.minimum(away - 0.6, 0) / 0.45) ** 2)
        mask[(radius < random.uniform(1.22, 1.3)) & (away < 0.4)] = cartilage
        mask[radius < 1] = bone
    return mask
