"""The thin Ray Tune wrapper round a trial."""

import traceback
from pathlib import Path
from typing import Any

from ray import tune

from trainables.device import Device, configure_process
from trainables.trial import Trial


class Worker(tune.Trainable):
    """Runs one leg after another in the same process. Its config is `leg`, `threads` and `gpu`."""

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        configure_process(config["threads"])
        self.leg = config["leg"]
        self.device = Device.find(self.leg.spec.settings.precision, config["gpu"])
        self.trial: Trial | None = None
        return True

    def step(self) -> dict[str, Any]:
        # An exception would recur, so it is reported as a result. Only a lost worker's leg is tried again.
        try:
            if self.trial is None:
                self.trial = Trial(self.leg.spec, self.device)
                if self.leg.checkpoint:
                    self.trial.load(self.leg.checkpoint)
            result = self.trial.step()
        except Exception as error:
            traceback.print_exc()
            self.trial = None
            return {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"}
        return {"epoch": result, "should_checkpoint": result.save_due}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        if self.trial:
            self.trial.save(Path(checkpoint_dir))
