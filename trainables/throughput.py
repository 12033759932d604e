"""How many exams a second one process trains on, with their augmentation, and how busy that keeps its card."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from kneetune.kinds import family_trained_by
from kneetune.trainables import gpu
from kneetune.trainables.device import Device
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.probe import peak_gpu_share
from kneetune.trainables.settings import Settings
from kneetune.trainables.training_set import ExamTargets, TrainingSet

SECONDS = 4  # of timed epochs
EPOCH_EXAMS = {"cpu": 1, "cuda": 100}  # by the kind of device, so that an epoch lasts about a second
SAMPLE_SECONDS = 0.3  # between two questions to the driver


@dataclass(frozen=True)
class Throughput:
    exams_a_second: float
    busy: float | None  # the share of the time in which the card ran any process's kernel; None without one
    gpu_share: float  # of the card's memory that this process needs


def noise_exams(settings: Settings, exams: int) -> TrainingSet:
    """Return a training set of so many exams, which all show the same noise, of the settings' slices and size."""
    assert settings.slices and settings.image_size
    shape = (settings.slices, settings.image_size, settings.image_size)
    stack = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    targets = family_trained_by(settings.network).training.made_up_targets(settings, 1, exams)
    return TrainingSet([[stack]] * exams, np.arange(exams), settings, ExamTargets(targets))


def throughput(settings: Settings, device: Device, when_ready: Callable[[], object]) -> Throughput:
    """Train for some seconds. `when_ready` is called after the first epoch, which is not timed."""
    training = family_trained_by(settings.network).training
    learner = Learner(training.network(settings, 1), device)
    exams = noise_exams(settings, EPOCH_EXAMS[device.kind])

    def train(epoch: int) -> None:
        train_one_epoch(learner, exams.epoch(epoch, device.batch_threads), training.loss, exams.steps)

    train(0)
    when_ready()
    with _watching_the_card(device) as busy:
        epochs, started = 0, time.perf_counter()
        while time.perf_counter() < started + SECONDS:
            epochs += 1
            train(epochs)
        seconds = time.perf_counter() - started
    gpu_share = peak_gpu_share() if device.kind == "cuda" else 0
    return Throughput(epochs * exams.steps / seconds, statistics.mean(busy) if busy else None, gpu_share)


@contextmanager
def _watching_the_card(device: Device) -> Iterator[list[float]]:
    """Yield a list that fills with the driver's readings of how busy the card is."""
    readings: list[float] = []
    ended = threading.Event()

    def watch(card: str) -> None:
        while not ended.wait(SAMPLE_SECONDS):
            reading = gpu.busy_share(card)
            if reading is not None:
                readings.append(reading)

    if device.kind == "cuda":
        threading.Thread(target=watch, args=[gpu.current_card()], daemon=True).start()
    try:
        yield readings
    finally:
        ended.set()
