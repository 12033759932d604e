"""Try a network on made-up images before any trial does: does it run, how large is it, and how fast?"""

import gc
import time
from dataclasses import dataclass, replace

import numpy as np
import torch

from kneetune.errors import UserError
from kneetune.kinds import FAMILIES
from kneetune.trainables.augment import CROPPING, crop_size
from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device
from kneetune.trainables.effects import Effect
from kneetune.trainables.forward import run_batch
from kneetune.trainables.gpu import CONTEXT
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Settings, settings_that_affect
from kneetune.trainables.tasks.training import Training

HEADROOM = 1.3  # times the GPU memory that training was seen to take, for evaluation and fragments
TIMED_PIXELS = 16 * 128 * 128  # on a CPU, a larger batch takes longer in proportion, so it need not be timed
ROUGH_PIXELS = 4 * 128 * 128


@dataclass(frozen=True)
class Workload:
    """A workload holds only what decides a trial's cost. Many trials share one, and it is probed once."""

    settings: Settings  # `augment_p` is 1 if the trial crops, and else 0
    outputs: int  # units in the network's last layer
    planes: int
    fewest: int  # images in a batch
    usual: int
    most: int
    family: str  # the name of the tasks' family

    @classmethod
    def of(cls, settings: Settings, outputs: int, planes: int, images: tuple[int, int, int], family: str) -> "Workload":
        """Return a recipe's workload. `images` is the fewest, the usual and the most that a batch holds."""
        kept = settings_that_affect(Effect.COST)
        if settings.slice_input == "stacked":  # the number of slices is then the number of channels
            kept |= {"slices", "centre_slices"}
        crops = settings.augment_p > 0 and settings.augmentation in CROPPING
        reduced = Settings(**settings.model_dump(include=kept), augmentation="full", augment_p=float(crops))
        return cls(reduced, outputs, planes, *images, family=family)

    @property
    def timed_settings(self) -> Settings:
        """The settings that decide the time that an image takes."""
        return self.settings.model_copy(update={"augment_p": 0.0})

    @property
    def training(self) -> Training:
        return FAMILIES[self.family].training

    @property
    def image_size(self) -> int:
        assert self.settings.image_size is not None, "the plan fills it in"
        return self.settings.image_size

    def smallest(self) -> "Workload":
        """Return this workload with only the batch that `footprint` tries, so that more trials share one result."""
        return replace(self, fewest=min(self.fewest, 2), usual=0, most=0)

    def build(self) -> Network:
        return self.training.network(self.settings, self.outputs, self.planes)

    def batch(self, images: int, size: int | None = None) -> Batch:
        """Return a batch of noise in which each image is a sample."""
        side = size or self.image_size
        shape = (images, self.settings.channels(self.planes), side, side)
        return Batch(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), [1] * images)


@dataclass(frozen=True)
class Footprint:
    """A footprint is a network's size in bytes, at float32."""

    weights: int
    activations_per_image: int


@dataclass(frozen=True)
class Pace:
    """A pace is what a workload was measured to take on one worker."""

    train: float  # seconds an image
    infer: float  # in the precision of training
    predict: float  # in float32
    gpu_share: float = 0  # of the card's memory that a worker needs at the largest batch

    def times(self, factor: float) -> "Pace":
        """Return the pace of work that takes so many times as long."""
        return Pace(self.train * factor, self.infer * factor, self.predict * factor, self.gpu_share)


def footprint(work: Workload) -> Footprint:
    """Run the smallest batch forward, and count the bytes that training keeps. Raise if the network cannot train."""
    images = work.smallest().fewest
    kept: dict[int, torch.Tensor] = {}  # for the backward pass, by address

    def keep(tensor: torch.Tensor) -> None:
        kept[tensor.data_ptr()] = tensor.detach()

    def run(network: Network, size: int) -> None:
        pixels = torch.from_numpy(work.batch(images, size).pixels)
        network.encode(network.prepare(pixels))

    try:
        network = work.build()
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
            run(network, work.image_size)
        if work.settings.augment_p:
            run(network, crop_size(work.image_size))
    except (RuntimeError, ValueError, AssertionError, TypeError) as error:
        raise _cannot_train(work, images, error) from error
    weights = {tensor.data_ptr(): tensor.nbytes for tensor in network.state_dict().values()}
    activations = sum(tensor.nbytes for address, tensor in kept.items() if address not in weights)
    return Footprint(sum(weights.values()), activations // images)


def pace(work: Workload, gpu: bool, rough: bool = False) -> Pace:
    """Time real steps, with every block training. On a CPU, a `rough` pace is from one small step."""
    device = Device.for_training(work.settings.precision, gpu)
    learner = Learner(work.build(), device)
    if device.kind == "cuda":
        _try_largest_batch(work, learner)
        images = work.usual
        steps = 10
    else:
        images = min(work.usual, max(2, (ROUGH_PIXELS if rough else TIMED_PIXELS) // work.image_size**2))
        steps = 1 if rough else 2

    # Kernels are chosen when a shape is first used, so the first run is not timed.
    _time_training(work, learner, images, steps=1)
    train = _time_training(work, learner, images, steps)
    gpu_share = peak_gpu_share() if device.kind == "cuda" else 0
    by_device = {}
    for inferring in dict.fromkeys([device, Device.find("float32", gpu)]):
        if device.kind == "cuda" or not rough:
            _time_inference(work, learner.network, images, inferring)
        by_device[inferring] = _time_inference(work, learner.network, images, inferring)
    return Pace(train, by_device[device], by_device[Device.find("float32", gpu)], gpu_share)


def _time_training(work: Workload, learner: Learner, images: int, steps: int) -> float:
    """Return the seconds that training takes for one image."""
    batch = work.batch(images)
    targets = work.training.made_up_targets(work.settings, work.outputs, images)
    started = time.perf_counter()
    train_one_epoch(learner, [(batch, targets)] * steps, work.training.loss, steps)
    return (time.perf_counter() - started) / (steps * images)


@torch.no_grad()
def _time_inference(work: Workload, network: Network, images: int, device: Device) -> float:
    """Return the seconds that prediction takes for one image."""
    batch = work.batch(images)
    started = time.perf_counter()
    run_batch(network.eval(), batch, device).cpu()  # the copy waits for the GPU
    return (time.perf_counter() - started) / images


def _try_largest_batch(work: Workload, learner: Learner) -> None:
    """Bring the GPU's memory to the peak that a trial would reach."""
    gc.collect()  # an earlier workload's graphs may still hold memory
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    try:
        _time_training(work, learner, work.most, steps=2)  # the optimizer's state exists from the second step
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"{work.training.network.title(work.settings)} does not fit a whole GPU with a batch of {work.most} images "
            f"of {work.image_size} px. Lower trial.batch_size, trial.image_size or trial.slices, or raise "
            "trial.sections."
        ) from error


def peak_gpu_share() -> float:
    """Count what is reserved, and not only what is in use: a graph keeps its working memory to itself."""
    _, total = torch.cuda.mem_get_info()
    return (HEADROOM * torch.cuda.max_memory_reserved() + CONTEXT) / total


def _cannot_train(work: Workload, images: int, cause: Exception) -> UserError:
    network = work.training.network
    inputs = f"{images} slice(s) of {work.image_size} px"
    if work.settings.augment_p:
        inputs += f", or on their {crop_size(work.image_size)} px crops"
    return UserError(
        f"trial.{network.size_key}: {network.title(work.settings)} cannot train on {inputs} ({cause}). "
        "Raise trial.image_size or trial.batch_size."
    )
