"""Changes to Tune's controller that it has no setting for. They rest on the pinned version's private names."""

from typing import Any

from ray.tune.progress_reporter import TrialProgressCallback

REMEMBERED = 16  # ended legs; Tune wants some to be left at its end


def drop_bookkeeping(controller: Any) -> None:
    """No snapshot of the experiment after each checkpoint, and no silent reporter that keeps every result."""
    controller._checkpoint_manager._sync_every_n_trial_checkpoints = None
    callbacks = controller._callbacks._callbacks
    callbacks[:] = [callback for callback in callbacks if not isinstance(callback, TrialProgressCallback)]


def forget_ended_legs(controller: Any) -> None:
    """Tune would hold every one in memory, go through them at each step, and write them all out at the end."""
    ended = controller._stopped_trials
    if len(ended) > 2 * REMEMBERED:
        old = set([trial for trial in controller._trials if trial in ended][:-REMEMBERED])
        controller._trials[:] = [trial for trial in controller._trials if trial not in old]
        ended -= old
        controller._trials_to_cache -= old
        for trial in old:
            controller._trial_metadata.pop(trial.trial_id, None)


class IdleWorkers:
    """Tune keeps one idle worker. The others would start afresh, imports and all, after each wait at a rung."""

    def __init__(self) -> None:
        self.kept, self.resources = 0, None

    def keep(self, controller: Any, count: int) -> None:
        if count != self.kept and controller._trials:
            self.resources = self.resources or controller._trials[0].placement_group_factory
            controller._actor_cache.increase_max(self.resources, count - self.kept)
            self.kept = count
