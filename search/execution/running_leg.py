"""A leg as its worker trains it, in the driver's process or on Ray."""

from kneetune.runs.checkpoints import Saved
from kneetune.search.scheduling.course import Leg
from kneetune.trainables.device import Device
from kneetune.trainables.gpu import limit_memory
from kneetune.trainables.results import EpochResult
from kneetune.trainables.trial import Trial


class RunningLeg:
    def __init__(self, leg: Leg, gpus: float) -> None:
        """Build the trial within this share of a GPU, and bring it to its checkpoint if it has one."""
        self.leg = leg
        device = Device.for_training(leg.spec.settings.precision, gpu=gpus > 0)
        if device.kind == "cuda":  # Ray's shares cap nothing
            limit_memory(gpus)
        self.trial = Trial(leg.spec, device)
        self.diverged = False
        if leg.checkpoint:
            with leg.checkpoint.opened() as folder:
                self.trial.load(folder)

    def train_epoch(self) -> EpochResult:
        result = self.trial.step()
        self.diverged = result.figures.diverged
        return result

    def save(self) -> Saved | None:
        """Write a checkpoint straight to where it will stay. A trial that has diverged has nothing worth keeping."""
        if self.diverged:
            return None
        return self.leg.destination.write(self.trial.epoch, self.trial.save)
