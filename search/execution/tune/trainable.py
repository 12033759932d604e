"""The thin Ray Tune wrapper round a trial."""

import traceback
from pathlib import Path
from typing import Any

import torch
from ray import tune

from kneetune.search.execution.in_process import resume
from kneetune.trainables.device import configure_process
from kneetune.trainables.trial import Trial


class Worker(tune.Trainable):
    """Runs one leg after another in the same process. Its config is `leg`, `threads`, `gpus` and `storage`."""

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        configure_process(config["threads"])
        self.leg, self.gpus, self.storage = config["leg"], config["gpus"], config["storage"]
        self.trial: Trial | None = None
        return True

    def step(self) -> dict[str, Any]:
        # An exception would recur, so it is reported as a result. Only a lost worker's leg is tried again.
        try:
            self.trial = self.trial or self._begin()
            result = self.trial.step()
        except Exception as error:
            traceback.print_exc()
            self.trial = None
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
            # PyTorch's allocator has a class for it, but CUDA and its libraries only a message.
            lacking = isinstance(error, torch.OutOfMemoryError) or "out of memory" in cause or "ALLOC_FAILED" in cause
            return {"failure": cause, "out_of_memory": lacking}
        figures = result.figures
        print(f"{self.leg.name}: epoch {figures.epoch}, loss {figures.train_loss:.4f}, score {figures.score:.4f}")
        return {"epoch": result, "should_checkpoint": result.save_due}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        if self.trial:
            self.trial.save(Path(checkpoint_dir))

    def _begin(self) -> Trial:
        for entry in self.leg.spec.entries if self.storage else ():
            self.storage.fetch(entry)
        if self.gpus and torch.cuda.is_available():
            # Ray's fractions cap nothing. With a cap, the trial that outgrows its share fails, and not its neighbour.
            torch.cuda.empty_cache()
            torch.cuda.set_per_process_memory_fraction(float(self.gpus))
        return resume(self.leg, self.gpus > 0)
