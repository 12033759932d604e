"""Try a network on made-up images before any trial does: does it run, how large is it, and how fast?"""

import time
from dataclasses import dataclass

import numpy as np
import torch

from kneetune.errors import UserError
from kneetune.trainables.augment import CROPPING, crop_size
from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device
from kneetune.trainables.learner import Learner, build_network
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.binary.task import weighted_loss
from kneetune.trainables.tasks.segmentation.losses import segmentation_loss

COSTLY = {"network", "backbone", "head", "image_size", "unet_depth", "unet_width", "precision", "slice_input"}
HEADROOM, CUDA_CONTEXT = 1.3, 2**30  # for evaluation and fragments; bytes that a process takes on its own
TIMED_PIXELS = 16 * 128 * 128  # on a CPU, a larger batch takes longer in proportion, so it need not be timed


@dataclass(frozen=True)
class Workload:
    """What decides a trial's cost. Many trials share one, and it is probed once."""

    settings: Settings
    outputs: int
    planes: int
    fewest: int  # images in a batch
    usual: int
    most: int

    @classmethod
    def of(cls, settings: Settings, outputs: int, planes: int, images: tuple[int, int, int]) -> "Workload":
        kept = COSTLY | ({"slices", "centre_slices"} if settings.slice_input == "stacked" else set())
        cropping = settings.augment_p > 0 and settings.augmentation in CROPPING
        return cls(Settings(**settings.model_dump(include=kept), augment_p=float(cropping)), outputs, planes, *images)

    @property
    def network(self) -> Settings:
        """What decides the time an image takes."""
        return self.settings.model_copy(update={"augment_p": 0.0})

    def batch(self, images: int, size: int | None = None) -> Batch:
        side = size or self.settings.image_size or 0
        shape = (images, self.settings.channels(self.planes), side, side)
        return Batch(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), [1] * images)


@dataclass(frozen=True)
class Footprint:
    """In bytes, at float32."""

    weights: int
    activations_per_image: int


@dataclass(frozen=True)
class Pace:
    train: float  # seconds an image
    infer: float
    gpu_share: float  # of the card's memory that a worker needs at the largest batch; 0 on a CPU


def footprint(work: Workload) -> Footprint:
    saved: dict[int, torch.Tensor] = {}
    settings, images = work.settings, min(work.fewest, 2)
    size = settings.image_size or 0

    def note(tensor: torch.Tensor) -> None:
        saved[tensor.data_ptr()] = tensor.detach()

    try:
        model = build_network(settings, work.outputs, work.planes)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda nothing: nothing):
            model(torch.from_numpy(work.batch(images).pixels), [images])
        if settings.augment_p:
            model(torch.from_numpy(work.batch(images, crop_size(size)).pixels), [images])
    except (RuntimeError, ValueError, AssertionError, TypeError) as error:
        name = "trial.unet_depth: the U-Net" if settings.segments else f"trial.backbone: '{settings.backbone}'"
        crops = f", or on their {crop_size(size)} px crops" * bool(settings.augment_p)
        raise UserError(
            f"{name} cannot train on {images} slice(s) of {size} px{crops} ({error}). "
            "Raise trial.image_size or trial.batch_size."
        ) from error
    weights = {tensor.data_ptr(): tensor.nbytes for tensor in model.state_dict().values()}
    activations = sum(tensor.nbytes for address, tensor in saved.items() if address not in weights)
    return Footprint(sum(weights.values()), activations // images)


def pace(work: Workload, gpu: bool) -> Pace:
    """Time real steps with every block training."""
    settings, device = work.settings, Device.find(work.settings.precision, gpu)
    on_gpu, size = device.kind == "cuda", settings.image_size or 1
    learner = Learner(settings, work.outputs, work.planes, None, device)

    def train(images: int, steps: int) -> float:
        batch, started = work.batch(images), time.perf_counter()
        if settings.segments:
            masks = np.zeros((images, size, size), np.uint8)
            train_one_epoch(learner, [(batch, masks)] * steps, lambda *pair: segmentation_loss(settings, *pair), steps)
        else:
            train_one_epoch(
                learner, [(batch, np.ones((images, 2, work.outputs), np.float32))] * steps, weighted_loss, 1
            )
        return (time.perf_counter() - started) / (steps * images)

    @torch.no_grad()
    def infer(images: int) -> float:
        batch, started = work.batch(images), time.perf_counter()
        with device.autocast():
            learner.model.eval()(device.send(batch.pixels), batch.counts).cpu()
        return (time.perf_counter() - started) / images

    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
        try:
            train(work.most, 2)  # the optimizer's state exists from the second step
        except torch.OutOfMemoryError as error:
            name = "the U-Net" if settings.segments else f"'{settings.backbone}'"
            raise UserError(
                f"{name} does not fit a whole GPU with a batch of {work.most} images of {size} px. "
                "Lower trial.batch_size, trial.image_size or trial.slices, or raise trial.sections."
            ) from error
    images = work.usual if on_gpu else min(work.usual, max(2, TIMED_PIXELS // size**2))
    train(images, 1), infer(images)  # kernels are chosen at a shape's first use
    seconds = train(images, 10 if on_gpu else 2), infer(images)
    if not on_gpu:
        return Pace(*seconds, 0)
    return Pace(*seconds, (HEADROOM * torch.cuda.max_memory_allocated() + CUDA_CONTEXT) / torch.cuda.mem_get_info()[1])
