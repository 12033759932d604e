"""Before training: time the networks, share out the workers, and fit the plan to its budget."""

import time
from dataclasses import dataclass, replace
from typing import Any

from kneetune.data.splits import DEFAULT_FOLDS
from kneetune.report.console import say
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Share, share_out
from kneetune.search.planning.cohort import load_cohort
from kneetune.search.planning.cost import Clock, timed_workloads
from kneetune.search.planning.fitting import USEFUL_EPOCHS, Fitting, has_room_to_search, shrinks_images, unhurried
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import Plan
from kneetune.search.planning.portfolio import model_of, without_backbones
from kneetune.trainables.probe import Pace, Workload, pace
from kneetune.trainables.settings import Settings

Fitted = dict[str, dict[str, Any]]  # as `Plan.fitted`

STARTING_SECONDS = 20  # for Ray and its workers
CROWDING = 1.15  # trials that share a CPU's caches and memory take this much longer than the one that was timed alone
CLOSING_SECONDS = 5  # for selection, the export and the report
FEWER_FOLDS = 3  # where five would leave too little time for each
ROUNDS = 3  # of fitting a plan, and then timing the networks that it has chosen


@dataclass(frozen=True)
class Sized:
    plan: Plan
    share: Share
    clock: Clock | None  # None where nothing depends on the time
    is_cramped: bool = False  # whether the budget has left the trials too small or short to be worth extending


def size_up(plan: Plan, workers: Workers, deadline: float, settled: Fitted | None) -> Sized:
    """Return the plan as it will run. `settled` is what an earlier start has fitted, which then stays.

    A backbone of a space with a portfolio is left out if its weights cannot be had, unless it is the last.
    """
    sizer = _Sizer(workers, deadline)
    while True:
        sized = sizer.size(plan, settled)
        searched = plan.config.vary.get("backbone", [])
        is_ours_to_choose = plan.has_portfolio and "vary.backbone" not in plan.config.typed_keys
        missing = Inputs(sized.plan).missing_weights() if is_ours_to_choose and not plan.config.dry_run else {}
        is_given = {backbone: model_of(backbone) in plan.config.weights for backbone in missing}
        dropped = [backbone for backbone in missing if backbone in searched and not is_given[backbone]]
        if not dropped or len(dropped) == len(searched):
            return sized
        for backbone in dropped:
            key = f"weights.{model_of(backbone)}"
            say(f"{backbone} is left out, as its weights cannot be had. {key}=FILE gives a copy of them.")
        plan = replace(plan, config=without_backbones(plan.config, dropped))


class _Sizer:
    def __init__(self, workers: Workers, deadline: float) -> None:
        self.workers = workers
        self.deadline = deadline
        self.paces: dict[Settings, tuple[Pace, int]] = {}  # each with the threads that it was timed on
        self.exact: set[tuple[Settings, int, int]] = set()  # the threads, or a GPU's batch, of those that are not rough

    def size(self, plan: Plan, settled: Fitted | None) -> Sized:
        """Plan for a search on all the workers. If there is no time for one, give a few trainings all of them."""
        config = plan.config
        largest = replace(plan, fitted=unhurried(plan) if settled is None else settled)
        if not (config.budget or config.dry_run or self._packs_gpus(plan)):
            whole = replace(largest, scope="space")
            return Sized(whole, self._share(whole, whole.count), None)

        self._time(largest, largest.workloads, plan.count, rough=bool(config.budget))
        fitted, is_reduced = self._fit(plan, settled, plan.count)
        if not is_reduced and has_room_to_search(self._clock(fitted, plan.count), self._seconds):
            whole = replace(fitted, scope="space")
            if plan.has_portfolio and self._packs_gpus(whole):
                self._time(whole, whole.workloads, whole.count, rough=True)
            return self._sized(whole, whole.count, is_reduced=False)

        trainings = self._few_trainings(plan, with_refits=plan.refits > 0)
        fitted, is_reduced = self._fit_exactly(plan, settled, trainings, unless_shrunk=plan.refits > 0)
        if plan.refits and shrinks_images(fitted):  # that costs more than a refit gains
            trainings = self._few_trainings(plan, with_refits=False)
            fitted, is_reduced = self._fit_exactly(plan, settled, trainings)
        if is_reduced and config.folds is None and plan.cohort.splits.folds == DEFAULT_FOLDS and not config.base:
            cohort = load_cohort(config.model_copy(update={"folds": FEWER_FOLDS}))
            fitted, _ = self._fit_exactly(replace(plan, cohort=cohort, known_shapes={}), settled, trainings)
        return self._sized(fitted, trainings, is_reduced)

    @property
    def _seconds(self) -> float:
        """The time that is left for training and scoring."""
        return self.deadline - time.monotonic() - STARTING_SECONDS - CLOSING_SECONDS

    def _fit(self, plan: Plan, settled: Fitted | None, trials: int) -> tuple[Plan, bool]:
        """Return the plan for its default configs alone, and whether they have lost more than epochs."""
        if settled is not None:
            return replace(plan, fitted=settled, scope="default"), False
        if not (plan.config.budget and plan.config.fit_budget):
            return replace(plan, fitted=unhurried(plan), scope="default"), False
        fits = Fitting(self._clock(plan, trials), self._seconds).cells()
        fitted = {cell.name: fit.changes for cell, fit in fits.items() if fit.changes}
        return replace(plan, fitted=fitted, scope="default"), any(fit.is_reduced for fit in fits.values())

    def _fit_exactly(
        self, plan: Plan, settled: Fitted | None, trials: int, unless_shrunk: bool = False
    ) -> tuple[Plan, bool]:
        """Fit the plan until its default configs have been timed as they will train, or are seen to be shrunk."""
        for _ in range(ROUNDS):
            fitted, is_reduced = self._fit(plan, settled, trials)
            if unless_shrunk and shrinks_images(fitted):
                break
            defaults = [part.shapes.workload(part.default) for part in fitted.cells.values()]
            if self._seconds <= 0 or not self._time(fitted, defaults, trials, rough=False):
                return fitted, is_reduced
        return self._fit(plan, settled, trials)

    def _few_trainings(self, plan: Plan, with_refits: bool) -> int:
        """Count the trials to run at once where time is short: each cell's default and a refit, or one a GPU."""
        cards = sum(machine.gpus for machine in self.workers.machines())
        return min(plan.count, max(len(plan.cells) * (2 if with_refits else 1), cards))

    def _packs_gpus(self, plan: Plan) -> bool:
        has_gpus = self._share(plan, plan.count).gpus > 0
        return has_gpus and plan.config.resources.gpus is None and self.workers.at_once(plan.count) > 1

    def _share(self, plan: Plan, trials: int) -> Share:
        size = plan.largest_trial
        used = [self.paces[w.timed_settings][0] for w in plan.workloads if w.timed_settings in self.paces]
        gpu_need = max((found.gpu_share for found in used), default=0) or 1
        machines, at_once = self.workers.machines(), self.workers.at_once(trials)
        return share_out(machines, plan.config.resources, at_once, size.memory, gpu_need, waiting=size.checkpoint)

    def _time(self, plan: Plan, workloads: list[Workload], trials: int, rough: bool) -> bool:
        """Time those of the workloads that need it, on one of so many workers. Return whether any did."""
        share = self._share(plan, trials)
        on_gpu, threads = share.gpus > 0, 0 if share.gpus else share.cpus
        needed = {}
        for work in timed_workloads(workloads):
            conditions = work.timed_settings, threads, work.most if on_gpu else 0
            is_known = work.timed_settings in self.paces if rough else conditions in self.exact
            if not is_known:
                needed[conditions] = work
        if not needed:
            return False
        if not self.paces:
            say("Timing a few steps of each network.")
        jobs = [(work, on_gpu, rough) for work in needed.values()]
        for work, found in zip(needed.values(), self.workers.map(pace, jobs, replace(share, slots=1)), strict=True):
            self.paces[work.timed_settings] = found, threads
        if on_gpu or not rough:
            self.exact.update(needed)
        return True

    def _clock(self, plan: Plan, trials: int) -> Clock:
        """On a CPU, a pace that was timed on other threads is taken to go with their number."""
        share = self._share(plan, trials)
        crowding = CROWDING if share.slots > 1 else 1
        paces = {}
        for key, (found, threads) in self.paces.items():
            paces[key] = found.times(crowding * threads / share.cpus) if threads else found
        return Clock(plan, paces, share.slots, share.sharers)

    def _sized(self, plan: Plan, trials: int, is_reduced: bool) -> Sized:
        is_short = any(own.get("epochs", USEFUL_EPOCHS) < USEFUL_EPOCHS for own in plan.fitted.values())
        return Sized(plan, self._share(plan, trials), self._clock(plan, trials), is_cramped=is_reduced or is_short)
